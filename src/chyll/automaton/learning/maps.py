"""Maps: systems with no flow, in which each sample gives the next."""

from dataclasses import replace

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.flow import Flow
from chyll.automaton.learning.modes.assembly import sampling_of
from chyll.automaton.learning.regression import affine_basis, fit_map, with_ones
from chyll.automaton.modes import Edge, Mode
from chyll.core.batching import in_batches
from chyll.core.geometry import Guard
from chyll.core.maps import KernelMap, single
from chyll.core.simulator import FAR
from chyll.data.samples import Samples

_LEAPS = 0.7  # in deviations: the usual step, above which samples trace no curve
_EXAMPLES = 3000
_CLOSER = 0.3  # the share of an affine map's miss that may be left. A flow could do that one's work


def learn_map(samples: Samples, held_out: Samples, rng: np.random.Generator) -> Automaton | None:
    """One mode that stands still, and an edge that is taken at every sample."""
    points, changes = _steps(samples, rng)
    if samples.rated or len(points) < 20 or np.mean(changes**2) < _LEAPS**2:
        return None
    reset, (trials, wanted) = fit_map(points, changes), _steps(held_out, rng)
    flat = with_ones(trials) @ np.linalg.lstsq(with_ones(points), changes)[0]
    guesses = in_batches(KernelMap.__call__, reset, trials), flat
    curved, affine = (np.linalg.norm(guess - wanted, axis=1).sum() for guess in guesses)
    if not curved < _CLOSER * affine:
        return None
    width = points.shape[1]
    always = Guard(affine_basis(points).to_map(np.eye(width + 1)[:, -1:]), single([FAR]))
    still = Flow(single(np.zeros((width + 1, width))), None, single(samples.bounds))
    edge = Edge(0, 0, always, reset, single(points[:1]), sampled=True)
    # What was measured as noise is the map's own roughness. Its misses show the real one.
    step, noise = single(samples.usual_step), np.median(np.abs(guesses[0] - wanted), axis=0)
    samples = replace(samples, noise=noise)
    return Automaton((Mode("map", still),), (edge,), (), step, sampling_of(samples))


def is_map(automaton: Automaton) -> bool:
    flow, *others = (mode.flow for mode in automaton.modes)
    still = not (others or np.asarray(flow.linear).any() or flow.terms or flow.correction)
    return still and any(edge.sampled for edge in automaton.edges)


def _steps(samples: Samples, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Whatever they were flagged as, unless rows are missing from them."""
    rows = np.flatnonzero(np.abs(samples.dt / samples.usual_step - 1) < 0.5)
    rows = rng.permutation(rows)[:_EXAMPLES]
    return samples.points(rows), samples.x[rows + 1] - samples.x[rows]
