"""A model's predictions of a data set, each computed once however many plots show it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.ndimage import binary_dilation

from chyll.analysis.labels import run_title, with_unit
from chyll.analysis.overlap import count_trained_on
from chyll.analysis.pieces import choose_pieces, spread
from chyll.analysis.trust import Growth, error_growth
from chyll.data.arrays import as_dataset, with_columns
from chyll.data.jumps import mark_runs, spans
from chyll.data.naming import default_names
from chyll.data.noise import noise_deviations
from chyll.data.origins import run_labels
from chyll.data.trajectory import Dataset, Trajectory
from chyll.model.events import Event
from chyll.model.model import Model, parts_of
from chyll.model.modes import switches
from chyll.model.scores import compare, rival_paths
from chyll.scoring.evaluation import Evaluation
from chyll.scoring.forecasting import predict_runs, requests
from chyll.scoring.measures import errors

LEVEL = 0.9  # of the bands

_MOST_SAMPLED = 40
_FEWEST_BANDED, _MOST_BANDED_ROWS = 5, 25_000
_LOW_COVERAGE = 0.8
_BLUR = 8  # rows from a switch, within which noise may seem to put its kink


@dataclass(frozen=True, eq=False)
class Case:
    """The prediction of one `run`, whose `truth` starts at the last row that the model is given.

    `jumps` are rows of the truth.
    """

    study: "Study"
    title: str
    run: Trajectory
    truth: Trajectory
    predicted: np.ndarray
    jumps: np.ndarray

    @property
    def name(self) -> str:
        return self.title.replace("\n", " ")

    @property
    def ahead(self) -> np.ndarray:
        return self.truth.t - self.truth.t[0]

    @property
    def band(self) -> np.ndarray | None:
        """(2, T, n). None if the model's file keeps no held-out runs to calibrate on."""
        return self.study.bands.get(self)

    @property
    def events(self) -> list[Event]:
        return self.study.events[self]

    @property
    def sharp_path(self) -> np.ndarray:
        """The path in which the `events` happen."""
        predictor = self.study.fitted.predictor
        if predictor.route != "direct":
            return self.predicted
        return predict_runs(predictor.sharp.forecast, [self.run], predictor.history)[0]


class Study:
    """`runs` are the `pieces` of `data` that are predicted. `names` label their columns."""

    def __init__(self, model: Model, data: Any, t: Any = None, u: Any = None) -> None:
        self.model, self.fitted = model, parts_of(model)
        given, size = as_dataset(data, t, u), len(model.state_names)
        self.data: Dataset = with_columns(given, model.state_names, model.input_names)
        unnamed = model.state_names == default_names(size) and len(given.state_names) == size
        names = given.state_names if unnamed else model.state_names
        self.names = [with_unit(name, given._units.get(name, "")) for name in names]
        self.deviation = self.fitted.predictor.scaling.deviation[:size]
        step = self.fitted.settings["sample_step"]
        self.pieces = choose_pieces(self.data.runs, model.history, step)
        self.runs = [self.data[run][first:stop] for run, first, stop in self.pieces]
        self.truths = [run[model.history - 1 :] for run in self.runs]

    @cached_property
    def paths(self) -> list[np.ndarray]:
        return predict_runs(self.fitted.forecast, self.runs, self.model.history)

    @cached_property
    def cases(self) -> list[Case]:
        """The `examples`, and a sample of the other predictions."""
        truths = [self.truths[k] for k in self._sample]
        # An angle that goes round is no event to the model, so it is no jump here.
        unwrapped = [replace(run, x=self.fitted.predictor.angles.unwrap(run.x)) for run in truths]
        found = _jumps(unwrapped, switches(self.fitted.predictor, truths))
        labels, cases = run_labels(self.data), []
        for k, truth, jumps in zip(self._sample, truths, found, strict=True):
            run, first, _ = self.pieces[k]
            title = run_title(self.data, labels[run], run, first + self.model.history - 1)
            cases.append(Case(self, title, self.runs[k], truth, self.paths[k], jumps))
        return cases

    @cached_property
    def examples(self) -> dict[str, Case]:
        """Chosen by their error, so that they neither flatter nor slander the model."""
        return {rank: self.cases[self._sample.index(k)] for rank, k in self._ranked.items()}

    @cached_property
    def banded(self) -> list[Case]:
        """Those on which the coverage is measured. Each takes dozens of rollouts."""
        rows = _MOST_BANDED_ROWS
        if self.model.route == "latent":  # decoding costs far more than a step
            rows //= 2 * len(self.names)
        affordable = rows * len(self.runs) // sum(map(len, self.runs))
        return spread(self.cases, int(np.clip(affordable, _FEWEST_BANDED, _MOST_SAMPLED)))

    @cached_property
    def bands(self) -> dict[Case, np.ndarray]:
        """Of the `banded` cases and the `examples`."""
        if self.fitted.trials is None:
            return {}
        bands: dict[Case, np.ndarray] = {}
        wanted = list(dict.fromkeys([*self.banded, *self.examples.values()]))
        for cases, request in self._batches(wanted):
            rows = max(len(case.truth) for case in cases)
            paths = [np.pad(c.predicted, ((0, rows - len(c.truth)), (0, 0)), "edge") for c in cases]
            found = np.stack(self.fitted.intervals(LEVEL, np.array(paths), *request), axis=1)
            bands |= {c: own[:, : len(c.truth)] for c, own in zip(cases, found, strict=True)}
        return bands

    @cached_property
    def events(self) -> dict[Case, list[Event]]:
        events = {}
        for cases, request in self._batches(self.cases):
            starts = np.array([case.truth.t[0] for case in cases])
            found = self.fitted.timing.events(LEVEL, starts, *request)
            for case, own in zip(cases, found, strict=True):
                events[case] = [event for event in own if event.time <= case.truth.t[-1]]
        return events

    @cached_property
    def misses(self) -> np.ndarray:
        """A row for each predicted sample, in the deviations of the training data."""
        return self._misses(self.paths)

    @cached_property
    def growth(self) -> Growth:
        return self._growth(self.misses)

    @cached_property
    def rival_growth(self) -> dict[str, Growth]:
        return {name: self._growth(self._misses(own)) for name, own in self._rival_paths.items()}

    @cached_property
    def evaluation(self) -> Evaluation:
        predictor = self.fitted.predictor
        return compare(self.truths, self.paths, self._rival_paths, self.names, predictor)

    @cached_property
    def trained_on(self) -> int:
        return count_trained_on(self.model, self.runs)

    @cached_property
    def coverage(self) -> np.ndarray | None:
        """For each state, the share of the recorded values that lie in the band."""
        inside, period = [], self.fitted.predictor.angles.period
        for case in self.banded:
            if case.band is None:
                return None
            low, high = case.band
            above = case.truth.x - low
            above[:, period > 0] %= period[period > 0]
            inside.append(((above >= 0) & (above <= high - low))[1:])
        return np.concatenate(inside).mean(axis=0)

    @property
    def band_is_narrow(self) -> bool:
        return self.coverage is not None and self.coverage.mean() < _LOW_COVERAGE

    @cached_property
    def _rival_paths(self) -> dict[str, list[np.ndarray]]:
        return rival_paths(self.runs, self.fitted.predictor, self.fitted.memory)

    @cached_property
    def _ranked(self) -> dict[str, int]:
        steps = np.array([len(truth) - 1 for truth in self.truths])
        sizes = [np.mean(own**2) for own in np.split(self.misses, np.cumsum(steps)[:-1])]
        ranked = [k for k in np.argsort(sizes).tolist() if 2 * steps[k] >= np.median(steps)]
        if len(ranked) < 3:
            return dict(zip(("Best", "Worst") if ranked[1:] else ("",), ranked, strict=True))
        return {"Best": ranked[0], "Median": ranked[len(ranked) // 2], "Worst": ranked[-1]}

    @cached_property
    def _sample(self) -> list[int]:
        return sorted({*spread(range(len(self.runs)), _MOST_SAMPLED), *self._ranked.values()})

    def _batches(self, cases: list[Case]) -> Iterator[tuple[list[Case], tuple[np.ndarray, ...]]]:
        for indices, request in requests([case.run for case in cases], self.model.history):
            yield [cases[k] for k in indices], request

    def _misses(self, paths: list[np.ndarray]) -> np.ndarray:
        return errors(self.truths, paths, self.fitted.predictor.angles) / self.deviation

    def _growth(self, misses: np.ndarray) -> Growth:
        return error_growth([run.t[1:] - run.t[0] for run in self.truths], misses)


def _jumps(runs: list[Trajectory], switched: list[np.ndarray]) -> Iterator[np.ndarray]:
    """The rows on either side of each jump or switch. A kink near a switch is that switch."""
    noise = noise_deviations(runs)
    kinked = mark_runs(runs, noise, kinks=True)
    stepped = mark_runs(runs, noise, kinks=False) if any(map(np.any, switched)) else kinked
    for kinks, steps, switch in zip(kinked, stepped, switched, strict=True):
        near = binary_dilation(switch, iterations=_BLUR)
        yield spans(np.where(near, steps.jump | switch, kinks.jump))
