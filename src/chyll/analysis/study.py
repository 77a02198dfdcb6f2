"""A model's predictions of a data set, each computed once however many plots show it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from chyll.analysis.labels import run_title, with_unit
from chyll.analysis.pieces import Piece, choose_pieces, spread
from chyll.analysis.trust import Growth, error_growth
from chyll.data.arrays import as_dataset, with_columns
from chyll.data.jumps import mark_runs, spans
from chyll.data.naming import default_names
from chyll.data.noise import noise_deviations
from chyll.data.origins import run_labels
from chyll.data.trajectory import Dataset, Trajectory, step_inputs
from chyll.model.events import Event
from chyll.model.model import Model, parts_of
from chyll.model.modes import mode_numbers
from chyll.model.scores import rival_paths, score
from chyll.scoring.evaluation import Evaluation
from chyll.scoring.forecasting import predict_runs
from chyll.scoring.measures import errors

LEVEL = 0.9  # of the bands

_MOST_SAMPLED = 40
_FEWEST_BANDED, _MOST_BANDED_ROWS = 5, 25_000


@dataclass(frozen=True, eq=False)
class Case:
    """One prediction. `truth` starts at the last row of `past`, and `jumps` are rows of it."""

    model: Model
    title: str
    past: Trajectory
    truth: Trajectory
    predicted: np.ndarray
    jumps: np.ndarray

    @property
    def name(self) -> str:
        return self.title.replace("\n", " ")

    @property
    def ahead(self) -> np.ndarray:
        return self.truth.t - self.truth.t[0]

    @cached_property
    def band(self) -> tuple[np.ndarray, np.ndarray] | None:
        """None if the model's file keeps no held-out runs to calibrate on."""
        if parts_of(self.model).trials is None:
            return None
        return self.model.predict_interval(self.past, self.truth.t, self._inputs, level=LEVEL)

    @cached_property
    def events(self) -> list[Event]:
        return self.model.predict_events(self.past, self.truth.t, self._inputs, level=LEVEL)

    @property
    def sharp_path(self) -> np.ndarray:
        """The path in which the `events` happen."""
        if self.model.route != "direct":
            return self.predicted
        fitted = parts_of(self.model)
        sharp = Model(fitted.following(fitted.predictor.sharp.dynamics))
        return sharp.forecast(self.past, self.truth.t, self._inputs)

    @property
    def _inputs(self) -> np.ndarray | None:
        return step_inputs(self.truth) if self.model.input_names else None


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
        self._labels = run_labels(self.data)
        self._forecasts: dict[tuple[int, ...], np.ndarray] = {}

    @cached_property
    def cases(self) -> list[Case]:
        history = self.model.history
        truths = [run[history - 1 :] for run in self.runs]
        predicted = predict_runs(self._forecast, self.runs, history)
        # An angle that goes round is no event to the model, so it is no jump here.
        unwrapped = [replace(run, x=self.fitted.predictor.angles.unwrap(run.x)) for run in truths]
        marks = mark_runs(unwrapped, noise_deviations(unwrapped), kinks=True)
        jumps = [self._with_switches(run, m.jump) for run, m in zip(truths, marks, strict=True)]
        parts = zip(self.pieces, self.runs, truths, predicted, jumps, strict=True)
        return [
            Case(self.model, self._title(piece), run[:history], truth, path, rows)
            for piece, run, truth, path, rows in parts
        ]

    @cached_property
    def sample(self) -> list[Case]:
        """Those whose events are all computed."""
        return spread(self.cases, _MOST_SAMPLED)

    @cached_property
    def banded(self) -> list[Case]:
        """Those whose bands are all computed. Each takes dozens of rollouts."""
        rows = _MOST_BANDED_ROWS
        if self.model.route == "latent":  # decoding costs far more than a step
            rows //= 2 * len(self.names)
        affordable = rows * len(self.runs) // sum(map(len, self.runs))
        return spread(self.cases, int(np.clip(affordable, _FEWEST_BANDED, _MOST_SAMPLED)))

    @cached_property
    def examples(self) -> dict[str, Case]:
        """Chosen by their error, so that they neither flatter nor slander the model."""
        usual = np.median([len(case.truth) for case in self.cases])
        ranked = sorted(
            (case for case in self.cases if 2 * len(case.truth) >= usual),
            key=lambda case: np.mean(self._misses([case], [case.predicted]) ** 2),
        )
        if len(ranked) < 3:
            return dict(zip(("Best", "Worst") if ranked[1:] else ("",), ranked, strict=True))
        return {"Best": ranked[0], "Median": ranked[len(ranked) // 2], "Worst": ranked[-1]}

    @cached_property
    def misses(self) -> np.ndarray:
        """A row for each predicted sample, in the deviations of the training data."""
        return self._misses(self.cases, [case.predicted for case in self.cases])

    @cached_property
    def growth(self) -> Growth:
        return self._growth(self.misses)

    @cached_property
    def rival_growth(self) -> dict[str, Growth]:
        paths = rival_paths(self.runs, self.fitted.predictor, self.fitted.memory)
        return {name: self._growth(self._misses(self.cases, paths[name])) for name in paths}

    @cached_property
    def evaluation(self) -> Evaluation:
        fitted = self.fitted
        return score(self.runs, self._forecast, self.names, fitted.predictor, fitted.memory)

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

    def _with_switches(self, run: Trajectory, jump: np.ndarray) -> np.ndarray:
        """The rows on either side of each. A switch beside a jump is part of it."""
        return spans(jump | (np.diff(mode_numbers(self.fitted.predictor, run)) != 0))

    def _title(self, piece: Piece) -> str:
        row = piece.first + self.model.history - 1
        return run_title(self.data, self._labels[piece.run], piece.run, row)

    def _misses(self, cases: list[Case], paths: list[np.ndarray]) -> np.ndarray:
        truths = [case.truth for case in cases]
        return errors(truths, paths, self.fitted.predictor.angles) / self.deviation

    def _growth(self, misses: np.ndarray) -> Growth:
        return error_growth([case.ahead[1:] for case in self.cases], misses)

    def _forecast(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """`predict_runs` asks for the same batches each time, and no two have one shape."""
        if t.shape not in self._forecasts:
            self._forecasts[t.shape] = self.fitted.forecast(t, x, u)
        return self._forecasts[t.shape]
