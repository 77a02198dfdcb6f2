"""All that a fit leaves, as the other packages and the file see it."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NotRequired, TypedDict

import numpy as np

from chyll.core.simulator import step_counts
from chyll.errors import InputError
from chyll.latent.latent import Latent
from chyll.model.intervals import Intervals, calibrate
from chyll.model.novelty import far_input, far_start, runaway
from chyll.model.predictor import Predictor, Route
from chyll.model.requests import Asking
from chyll.model.timing import Timing, calibrate_timing
from chyll.model.trials import Trials
from chyll.scoring.evaluation import Evaluation
from chyll.scoring.rivals import Memory

MOST_STEPS = 20_000_000


class Settings(TypedDict):
    """`chyll` is the version that fitted, and `sample_step` the usual seconds between rows."""

    chyll: str
    seed: int
    effort: str
    recipe: NotRequired[str]
    rows: int
    sample_step: float
    jumps: int
    advice: list[str]
    interrupted: NotRequired[bool]
    mode_column: NotRequired[str]


@dataclass(frozen=True, eq=False)
class Fitted:
    state_names: list[str]
    input_names: list[str]
    held_out: Evaluation
    settings: Settings
    members: tuple[Predictor, ...]  # the first predicts, and all shape the intervals
    memory: Memory
    reach: float  # the distance from the training states, in deviations, that counts as far
    trials: Trials | None  # a file of format 1 has none
    curves: dict[str, list[float]]  # for each stage of training, the loss as it went on

    @property
    def predictor(self) -> Predictor:
        return self.members[0]

    @property
    def latent(self) -> Latent:
        if (latent := self.predictor.find(Latent)) is None:
            raise InputError(
                f"This model was fitted with route={self.predictor.route!r}, so it has no "
                "latent space. Fit it with route='auto' or route='latent' (--route)."
            )
        return latent

    @property
    def asking(self) -> Asking:
        step = self.settings["sample_step"]
        return Asking(self.state_names, self.input_names, self.predictor.history, step)

    @cached_property
    def constant(self) -> np.ndarray:
        """For each column, whether it never changed in the training data."""
        return np.ptp(self.memory.x[:, : len(self.state_names)], axis=0) == 0

    @property
    def finest_step(self) -> float:
        """In seconds. No route takes shorter ones across a long interval."""
        steps = [float(route.largest_step) for route in self.predictor.routes]
        return min(min(steps) * self.predictor.scaling.time_unit, self.settings["sample_step"])

    @cached_property
    def timing(self) -> Timing:
        return calibrate_timing(self.members, self.trials, self.settings["sample_step"])

    @cached_property
    def intervals(self) -> Intervals:
        if self.trials is None:
            raise InputError(
                "This model's file is of format 1, which holds no held-out runs to calibrate "
                "intervals on. Fit the model again."
            )
        return calibrate(self.members, self.trials, self.timing.drift)

    def following(self, route: Route) -> "Fitted":
        return replace(self, members=(self.predictor.following(route),))

    def start(self, past: Any) -> np.ndarray:
        """The full state at the end of `past`, in standard units."""
        return self.predictor.starts(*(part[None] for part in self.asking.recent(past)))[0]

    def forecast(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """As `Predictor.forecast`, with the checks and warnings that a user's request needs."""
        count_steps(np.diff(t).max(axis=0), self.finest_step)
        predictor = self.predictor
        states, inputs = predictor.follow(t, x, u), predictor.drive(t, u)[1]
        if remark := (
            far_input(self.memory, inputs, self.input_names)
            or far_start(self.memory, self.reach, states, inputs, self.state_names)
            or runaway(self.memory, states, predictor.angles, self.state_names)
        ):
            warnings.warn(remark, stacklevel=3)
        path = np.where(self.constant, x[:, -1:], predictor.to_user(states))
        path[:, 0] = x[:, -1]
        return path


def count_steps(seconds: np.ndarray, step: float) -> int:
    """So many cross the intervals, unless that is more than anyone would wait for."""
    count = step_counts(seconds, step).sum()
    if count > MOST_STEPS:
        raise InputError(
            f"{seconds.sum():.4g} s would take {count:.3g} steps of {step:.3g} s, "
            f"and the limit is {MOST_STEPS:.0e}. Are the times in the training data's unit?"
        )
    return int(count)
