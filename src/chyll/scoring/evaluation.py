"""Score a model's open-loop predictions, beside those of the simple rivals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from chyll.data.arrays import as_dataset, with_states
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Trajectory
from chyll.errors import InputError
from chyll.scoring.measures import JumpScores, errors, score_jumps
from chyll.scoring.rivals import Memory, nearest_increment

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Predicts(Protocol):
    @property
    def state_names(self) -> list[str]: ...
    @property
    def _scaling(self) -> Scaling: ...
    @property
    def _memory(self) -> Memory: ...
    def predict(self, x0: ArrayLike, t: ArrayLike) -> np.ndarray: ...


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
            f"Error over {runs} of up to {self.horizon:.4g} s, from the first state alone:",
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
                f"The model lost to {winners}. Check that the columns are a full state, "
                "or try more runs or a thorough effort."
            )
        return "\n".join(lines)


def evaluate(model: Predicts, data: Any, *, t: Any = None) -> Evaluation:
    """Predict each run of `data` from its first state. Arrays need their times, `t`."""
    runs = [run for run in with_states(as_dataset(data, t), model.state_names) if len(run) > 1]
    if not runs:
        raise InputError("Every run has a single row, so there is nothing to predict.")
    predicted = predict_runs(model.predict, runs)
    return score(runs, predicted, model.state_names, model._scaling, model._memory)


def predict_runs(predict: Predictor, runs: Sequence[Trajectory]) -> list[np.ndarray]:
    """`predict(starts, times)` for each run, with runs of like length in one batch."""
    sizes = np.log2([len(run) for run in runs]).astype(int)
    predicted: dict[int, np.ndarray] = {}
    for size in np.unique(sizes):
        group = {index: run for index, run in enumerate(runs) if sizes[index] == size}
        longest = max(map(len, group.values()))
        starts = np.array([run.x[0] for run in group.values()])
        paths = predict(starts, np.array([_extended(run.t, longest) for run in group.values()]))
        for (index, run), path in zip(group.items(), paths, strict=True):
            predicted[index] = path[: len(run)]
    return [predicted[index] for index in range(len(runs))]


def _extended(t: np.ndarray, length: int) -> np.ndarray:
    t = t - t[0]
    step = np.median(np.diff(t)) if len(t) > 1 else 1.0
    return np.concatenate([t, t[-1] + step * np.arange(1, length - len(t) + 1)])


def score(
    runs: Sequence[Trajectory],
    predicted: Sequence[np.ndarray],
    names: list[str],
    scaling: Scaling,
    memory: Memory,
) -> Evaluation:
    def by_increments(starts: np.ndarray, t: np.ndarray) -> np.ndarray:
        standard = nearest_increment(memory, scaling.to_standard(starts), t / scaling.time_unit)
        return scaling.to_user(standard)

    own = errors(runs, predicted)
    rivals = {
        "mean": errors(runs, [np.broadcast_to(scaling.mean, run.x.shape) for run in runs]),
        "nearest_increment": errors(runs, predict_runs(by_increments, runs)),
    }
    raw = {name: _mean_square(miss) for name, miss in rivals.items()}
    standard = {name: _mean_square(miss / scaling.deviation) for name, miss in rivals.items()}
    mse, standardised = _mean_square(own), _mean_square(own / scaling.deviation)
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
