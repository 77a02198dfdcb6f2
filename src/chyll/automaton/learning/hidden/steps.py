"""The order of the work: affine models, the search, the choice on folds, and the last fit."""

from dataclasses import dataclass, replace

import numpy as np

from chyll.automaton.learning.hidden.affine import affine_fits
from chyll.automaton.learning.hidden.assembly import assembled
from chyll.automaton.learning.hidden.descent import GLANCE, LOOK, Fit, descended, judged
from chyll.automaton.learning.hidden.folds import carried, cross_validated
from chyll.automaton.learning.hidden.growth import timed
from chyll.automaton.learning.hidden.pieces import Pieces, cut_pieces, fitting_stride
from chyll.automaton.learning.hidden.search import Search
from chyll.automaton.learning.hidden.seeds import free_mass
from chyll.automaton.piecewise import Piecewise
from chyll.core.training.effort import Effort
from chyll.data.samples import Samples

MANY_RUNS = 5

_SEARCHED, _COMPARED, _POLISHED = 1200, 4000, 30_000  # rows, at the default effort
_MORE = 3  # times the rows that are searched, if the runs are many
_WIDTH = 3  # of the beam
_FINALISTS = 5
_GOOD, _POOR = 2 * np.log([0.15, 0.5])  # losses
_SHORT = 40  # rows
_RECALL = 0.2  # of the time in which the readings move by a deviation
_LATER = 16  # times that, once the form is known and slow drift is what is left
_FAR_BEHIND = 2.5  # times the rival's miss
_UNSEEN = 1.5  # a power: the form was chosen with the folds in sight, and new rows fare worse
_TIE = 0.06  # by so much a fit must beat the one before it on the folds


@dataclass(frozen=True)
class Wanted:
    """The numbers of `hidden` states, of which a state that stands for a rate is one.

    A forecast knows `history` rows, and a `rival` misses by so many deviations. The inputs may act
    after the `suspected` delays. The user's zero is read as `zeros`.
    """

    hidden: range
    history: int
    rival: float
    suspected: tuple[int, ...]
    zeros: np.ndarray


@dataclass(frozen=True, eq=False)
class Chosen:
    """The `fit` should miss new rows by `optimism` times as much as the others.

    Its pieces are no longer than the `longest`, in samples.
    """

    fit: Fit
    optimism: float
    longest: int | None

    def on(self, samples: Samples, effort: Effort) -> Piecewise:
        """With its values fitted to these samples, at their full rate."""
        rows, delay = round(_POLISHED * effort.level), max(self.fit.draft.delays, default=0)
        record = cut_pieces(samples, 1, rows, self.longest, delay)
        (fit,) = carried([self.fit], replace(record, recall=self.fit.record.recall), 2 * GLANCE)
        return assembled(fit, samples)


def choose_hidden(samples: Samples, wanted: Wanted, effort: Effort) -> Chosen | None:
    """None if no stretch of the record is long enough, or the search falls far behind the rival."""
    rows, rng = round(_SEARCHED * effort.level**0.5), effort.stream("hidden")
    if not (stride := fitting_stride(samples, rows)):
        return None
    # A past of a few thinned rows shows a rate for each column, and nothing slower.
    seen = max(samples.recorded * max(wanted.history // stride, 1), wanted.hidden[0])
    hidden = range(wanted.hidden[0], min(wanted.hidden[-1], seen) + 1)

    delay = max(wanted.suspected, default=0)
    # Two or three short runs would show too little of the system, and more run side by side.
    if np.sum(samples.dt == 0) >= MANY_RUNS:
        rows *= _MORE

    def start(longest: int | None) -> tuple[list[Fit], int | None]:
        record = cut_pieces(samples, stride, rows, longest, delay).delayed(wanted.suspected)
        if _integrates(record):
            record = replace(record, recall=_RECALL * _time_scale(record))
        return affine_fits(record, hidden, wanted.zeros, rng), longest

    affine, longest = start(None)
    short = max(_SHORT * stride, 2 * wanted.history)
    # A motion that is unstable, or keeps its own time, can be followed only a short way.
    if min(fit.loss for fit in affine) > _POOR and affine[0].record.y.shape[1] * stride > 2 * short:
        affine, longest = start(short)
    record, width = affine[0].record, max(round(_WIDTH * effort.level**0.5), 1)
    rival = 2 * np.log(_FAR_BEHIND * wanted.rival + 1e-12)
    search = Search(record, hidden[-1], width, rival, effort.monitor.stop)
    finalists = search.champions(affine)[-_FINALISTS:]
    if finalists[-1].loss > rival:
        return None
    # A form that only suits the coarse steps fails on finer ones.
    stride = fitting_stride(samples, _COMPARED)
    wide = replace(
        cut_pieces(samples, stride, _COMPARED, longest, delay), recall=_LATER * record.recall
    )
    if wide.y.size > record.y.size or record.recall:
        finalists = carried(finalists, wide, 2 * GLANCE)
    misses = cross_validated(finalists, max(wanted.history // stride, 4))
    best = np.argmin(np.log(misses).mean(axis=1) + _TIE * np.arange(len(misses)))
    optimism = np.exp(_UNSEEN * (np.log(misses[best]).mean() - finalists[best].loss / 2))
    fit = finalists[best]
    if record.stride > 1 and any(fit.draft.delays):
        fine = replace(cut_pieces(samples, 1, _COMPARED, longest, delay), recall=wide.recall)
        fit = timed(*carried([fit], fine, GLANCE))
    return Chosen(fit, max(float(optimism), 1), longest)


def _integrates(record: Pieces) -> bool:
    """Whether a free mass follows the readings well. Its disturbances then add up."""
    return bool(descended(judged([free_mass(record)], record), LOOK)[0].loss < _GOOD)


def _time_scale(record: Pieces) -> float:
    both = record.weights[:, 1:] * record.weights[:, :-1]
    moves = np.sum(np.diff(record.y, axis=1) ** 2 * both) / (both.sum() + 1e-9)
    return record.dt / np.sqrt(moves + 1e-12)
