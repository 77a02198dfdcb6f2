"""The filter as its user sees it: in their own units, with their mistakes named."""

from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import numpy as np

from chyll.data.inputs import check_given
from chyll.data.naming import in_order
from chyll.data.trajectory import finite_array
from chyll.errors import InputError
from chyll.model.model import Model, parts_of
from chyll.model.modes import mode_names
from chyll.model.spaces import own_state
from chyll.model.tracker import PLIANT, tracker_of


@dataclass(frozen=True, eq=False)
class Estimate:
    """`state` and `deviation` have the model's columns, then any hidden states, then any rates.

    `mode` is None without an automaton. `surprise` is the row's mean squared miss, in the
    deviations that were expected: about 1 while the model holds.
    """

    state: np.ndarray
    deviation: np.ndarray
    mode: str | None
    surprise: float
    _model: Model = field(repr=False)
    _internal: np.ndarray = field(repr=False)


class Filter:
    """Estimates the state and the mode from one row after another, through the jumps.

    The first filter of a model compiles, and tunes itself on the runs that the model keeps.
    """

    def __init__(self, model: Model) -> None:
        fitted = parts_of(model)
        self._model, self._tracker = model, tracker_of(fitted)
        self._start = self._belief = self._tracker.start(PLIANT)
        self._modes = mode_names(fitted.predictor) if model.route == "automaton" else [None]
        self._time, self._held = 0.0, list[float]()
        self._last: Estimate | None = None

    def update(self, t: Any, y: Any, u: Any = None) -> Estimate:
        """The estimate at the time `t`, at which `y` (n,) was read. The inputs `u` hold from then.

        NaN marks a value that was not read, and `y=None` a whole row. Such a row may repeat the
        last time, to give inputs that were chosen by the last estimate.
        """
        model, tracker = self._model, self._tracker
        check_given(u, model.input_names)
        t, u = _time(t), self._held if u is None else _row(u, "u", model.input_names)
        y = _row([np.nan] * len(model.state_names) if y is None else y, "y", model.state_names)
        read = sum(map(isfinite, y))
        if self._last and t == self._time and not read:
            self._held = u
            return self._last
        if self._last and t <= self._time:
            fault = f"goes back from {self._time} to {t}" if t < self._time else f"repeats {t}"
            raise InputError(
                f"Time {fault}. Times must increase; for a new run, make a new Filter."
            )
        row = tracker.standard(np.array([t - self._time, *(self._held if self._last else u), *y]))
        if anew := not self._last or tracker.forgets(row):
            row[0] = 0
        belief, outcomes = tracker.absorb(self._start if anew else self._belief, row[None])
        found, (mean, deviation) = tracker.named(outcomes[0]), tracker.space.units
        estimate = Estimate(
            tracker.predictor.angles.wrap(found.shown * deviation + mean),
            found.deviation * deviation,
            self._modes[int(found.mode[0])],
            0.0 if anew or not read else float(found.squares[0]) / read,
            model,
            found.state.copy(),
        )
        self._belief, self._time, self._held, self._last = belief, t, u, estimate
        return estimate


def internal_state(estimate: Estimate, model: Any) -> np.ndarray:
    """That of the route which the `model` follows, behind any delay."""
    if estimate._model is not model:
        raise InputError("This estimate is from another model's Filter. Give both the same model.")
    return own_state(parts_of(model).predictor, estimate._internal)


def _time(t: Any) -> float:
    if isinstance(t, float) and isfinite(t):
        return float(t)
    if (time := finite_array(t, "t")).ndim:
        raise InputError(f"t has shape {time.shape}. Give one time in seconds, and one row a call.")
    return float(time)


def _row(values: Any, name: str, columns: list[str]) -> list[float]:
    """Only readings may hold NaN."""
    values = in_order(values, columns, name)
    plain = values.tolist() if type(values) is np.ndarray else values
    plain = plain if isinstance(plain, list | tuple) else [plain]
    if len(plain) == len(columns) and all(isinstance(v, float) and isfinite(v) for v in plain):
        return list(plain)  # far sooner than NumPy would
    row = finite_array(values, name, holes=name == "y")
    if row.ndim > 1 or row.size != len(columns):
        raise InputError(f"{name} has shape {row.shape}. Give one value for each of {columns}.")
    return row.ravel().tolist()
