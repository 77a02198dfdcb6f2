"""Score a model's open-loop predictions, beside those of the simple rivals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from chyll.data.angles import Angles
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Trajectory
from chyll.scoring.forecasting import Forecast, predict_runs
from chyll.scoring.measures import JumpScores, errors, score_jumps
from chyll.scoring.rivals import Memory, nearest_increment
from chyll.wording import table


class Observes(Protocol):
    @property
    def history(self) -> int: ...
    @property
    def scaling(self) -> Scaling: ...
    @property
    def angles(self) -> Angles: ...
    def starts(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray: ...
    def to_user(self, states: np.ndarray) -> np.ndarray: ...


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
        scores = {"chyll": (self.mse, self.standardised_mse)}
        scores |= {name: (mse, self.standardised_rivals[name]) for name, mse in self.rivals.items()}
        rows = [[k.replace("_", " "), *(f"{v:.3g}" for v in own)] for k, own in scores.items()]
        lines = [
            f"Error over {runs} of up to {self.horizon:.4g} s, open loop:",
            table([["", "MSE", "standardised"], *rows]),
        ]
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
