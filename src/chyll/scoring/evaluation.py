"""Score a model's open-loop predictions, beside those of the simple rivals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from chyll.data.angles import Angles
from chyll.data.arrays import as_dataset, with_columns
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Trajectory, step_inputs
from chyll.errors import InputError
from chyll.scoring.measures import JumpScores, errors, score_jumps
from chyll.scoring.rivals import Memory, nearest_increment

# From times (N, history - 1 + T), the rows (N, history, n) at the first of them and the inputs
# between them, to (N, T, n).
Forecast = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Observes(Protocol):
    @property
    def history(self) -> int: ...
    @property
    def scaling(self) -> Scaling: ...
    @property
    def angles(self) -> Angles: ...
    def starts(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray: ...
    def to_user(self, states: np.ndarray) -> np.ndarray: ...


class Predicts(Protocol):
    @property
    def state_names(self) -> list[str]: ...
    @property
    def input_names(self) -> list[str]: ...
    @property
    def _predictor(self) -> Observes: ...
    @property
    def _memory(self) -> Memory: ...
    def _forecast(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Evaluation:
    """Errors over all runs, steps and columns, in the user's units.

    `per_state` and `rivals` hold mean squared errors by name. `standardised_mse` measures each
    column in its own deviations, and `lost_to` lists the rivals that do better by either MSE.
    """

    mse: float
    median_abs: float
    standardised_mse: float
    per_state: dict[str, float]
    rivals: dict[str, float]
    standardised_rivals: dict[str, float]
    lost_to: list[str]
    jumps: JumpScores
    runs: int
    horizon: float

    def __str__(self) -> str:
        runs = "1 run" if self.runs == 1 else f"{self.runs} runs"
        lines = [
            f"Error over {runs} of up to {self.horizon:.4g} s, open loop:",
            f"  {'':<19}{'MSE':>10}{'standardised':>14}",
            f"  {'chyll':<19}{self.mse:>10.3g}{self.standardised_mse:>14.3g}",
        ]
        for name, mse in self.rivals.items():
            label = name.replace("_", " ")
            lines.append(f"  {label:<19}{mse:>10.3g}{self.standardised_rivals[name]:>14.3g}")
        lines.append(f"Median absolute error: {self.median_abs:.3g}")
        by_state = ", ".join(f"{name!r} {mse:.3g}" for name, mse in self.per_state.items())
        lines.append(f"MSE by state: {by_state}")
        if self.jumps.time_error is not None:
            lines.append(
                f"Jumps: {self.jumps.count} recorded, {self.jumps.missed:.1%} missed, "
                f"{self.jumps.invented:.1%} invented, "
                f"mean time error {self.jumps.time_error:.2g} s"
            )
        elif self.jumps.count:
            lines.append(f"Jumps: {self.jumps.count} recorded, all missed")
        if self.lost_to:
            winners = " and ".join(f"the {name.replace('_', ' ')} rule" for name in self.lost_to)
            lines.append(
                f"The model lost to {winners}. If the columns are not a full state, fit with "
                "--history; otherwise try more runs or a thorough effort."
            )
        return "\n".join(lines)


def evaluate(model: Predicts, data: Any, *, t: Any = None, u: Any = None) -> Evaluation:
    """Predict each run of `data` from its first state, or its first rows if the model has history.

    Arrays need their times, `t`, and any inputs, `u`.
    """
    history = model._predictor.history
    data = with_columns(as_dataset(data, t, u), model.state_names, model.input_names)
    runs = [r for r in data if len(r) > history]
    if not runs:
        raise InputError(f"A run needs over {history} rows to leave any to predict, and none has.")
    return score(runs, model._forecast, model.state_names, model._predictor, model._memory)


def predict_runs(forecast: Forecast, runs: Sequence[Trajectory], history: int) -> list[np.ndarray]:
    """Each run from its first `history` rows."""
    predicted: dict[int, np.ndarray] = {}
    for indices, request in requests(runs, history):
        for index, path in zip(indices, forecast(*request), strict=True):
            predicted[index] = path[: len(runs[index]) - history + 1]
    return [predicted[index] for index in range(len(runs))]


def requests(
    runs: Sequence[Trajectory], history: int
) -> Iterator[tuple[list[int], tuple[np.ndarray, np.ndarray, np.ndarray]]]:
    """Runs of like length in one batch: their indices, and what a `Forecast` takes for them."""
    sizes = np.log2([len(run) for run in runs]).astype(int)
    for size in np.unique(sizes):
        indices = np.flatnonzero(sizes == size).tolist()
        group = [runs[index] for index in indices]
        longest = max(map(len, group))
        times = np.array([_extended(run.t, longest) for run in group])
        rows = np.array([run.x[:history] for run in group])
        inputs = np.array([_held(step_inputs(run), longest - 1) for run in group])
        yield indices, (times, rows, inputs)


def _extended(t: np.ndarray, length: int) -> np.ndarray:
    t = t - t[0]
    step = np.median(np.diff(t)) if len(t) > 1 else 1.0
    return np.concatenate([t, t[-1] + step * np.arange(1, length - len(t) + 1)])


def _held(u: np.ndarray, length: int) -> np.ndarray:
    return np.pad(u, ((0, length - len(u)), (0, 0)), "edge" if u.size else "constant")


def by_increments(observer: Observes, memory: Memory) -> Forecast:
    """The nearest-increment rule, from the same estimate of the state as the model's."""
    now, scaling = observer.history - 1, observer.scaling

    def forecast(t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        ahead = (t[:, now:] - t[:, [now]]) / scaling.time_unit
        inputs = scaling.standard_inputs(u[:, now:])
        return observer.to_user(nearest_increment(memory, observer.starts(t, x, u), ahead, inputs))

    return forecast


def score(
    whole: Sequence[Trajectory],
    forecast: Forecast,
    names: list[str],
    observer: Observes,
    memory: Memory,
) -> Evaluation:
    history, scaling, angles = observer.history, observer.scaling, observer.angles
    mean, deviation = scaling.mean[: len(names)], scaling.deviation[: len(names)]
    rule = by_increments(observer, memory)
    runs = [run[history - 1 :] for run in whole]
    predicted = predict_runs(forecast, whole, history)
    own = errors(runs, predicted, angles)
    rivals = {
        "mean": errors(runs, [np.broadcast_to(mean, run.x.shape) for run in runs], angles),
        "nearest_increment": errors(runs, predict_runs(rule, whole, history), angles),
    }
    raw = {name: _mean_square(miss) for name, miss in rivals.items()}
    standard = {name: _mean_square(miss / deviation) for name, miss in rivals.items()}
    mse, standardised = _mean_square(own), _mean_square(own / deviation)
    rounding_only = standardised < 1e-8
    return Evaluation(
        mse=mse,
        median_abs=float(np.median(np.abs(own))),
        standardised_mse=standardised,
        per_state=dict(zip(names, map(_mean_square, own.T), strict=True)),
        rivals=raw,
        standardised_rivals=standard,
        lost_to=[
            name
            for name in rivals
            if (raw[name] < mse or standard[name] < standardised) and not rounding_only
        ],
        jumps=score_jumps(runs, predicted),
        runs=len(runs),
        horizon=float(max(run.t[-1] - run.t[0] for run in runs)),
    )


def _mean_square(values: np.ndarray) -> float:
    return float(np.mean(values**2))
