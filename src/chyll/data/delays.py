"""Inputs that act some time after they are recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chyll.data.trajectory import Trajectory, step_inputs

MOST_DELAY = 50  # rows

_MOST_ROWS = 10_000
_EVIDENT = 30  # twice the log of a likelihood ratio
_FAINT = 0.01  # of the unexplained variance


@dataclass(frozen=True)
class Delays:
    """For each input, the `rows` after which it acts. One `step` of standard time lies between."""

    rows: tuple[int, ...]
    step: float


def mean_inputs(t: np.ndarray, u: np.ndarray, at: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """What acts between each two of the times `at`, if `u[k]` was given from `t[k]` to `t[k + 1]`.

    The first input is taken to have held before, and the last one after.
    """
    acting = np.empty((len(at) - 1, u.shape[1]))
    for column, (own, delay) in enumerate(zip(u.T, delays, strict=True)):
        then, impulse = at - delay, np.r_[0, np.cumsum(own * np.diff(t))]
        beyond = own[0] * np.minimum(then - t[0], 0) + own[-1] * np.maximum(then - t[-1], 0)
        acting[:, column] = np.diff(np.interp(then, t, impulse) + beyond) / np.diff(at)
    return acting


def lagged(u: Any, delays: Sequence[int]) -> Any:
    """The inputs (..., steps, m) as they act, so many rows late."""
    if not any(delays):
        return u
    rows = np.maximum(np.arange(u.shape[-2])[:, None] - np.array(delays), 0)
    return u[..., rows, np.arange(len(delays))]


def suspected_delays(runs: Sequence[Trajectory], order: int) -> tuple[int, ...]:
    """For each input, the rows after which a linear difference equation of that order feels it.

    It is only a suspicion: lags and curvature can look the same.
    """
    longest = min(MOST_DELAY, max(map(len, runs)) // 5)
    width, runs = longest + order + 1, [run for run in runs if len(run) > 2 * (longest + order)]
    if not (runs and (delays := [0] * step_inputs(runs[0]).shape[1])):
        return ()
    every = 1 + sum(map(len, runs)) // _MOST_ROWS
    x, u = (
        np.concatenate([sliding_window_view(own, width, axis=0)[::every, :, ::-1] for own in parts])
        for parts in ([run.x[1:] for run in runs], [step_inputs(run) for run in runs])
    )
    columns = np.hstack([x[..., : order + 1].mT.reshape(len(x), -1), u.reshape(len(u), -1)])
    moments = np.cov(columns.T)
    scale = np.sqrt(np.diag(moments)) + 1e-300
    moments = moments / scale / scale[:, None] + 1e-12 * np.eye(len(scale))
    read, first = x.shape[1], x.shape[1] * (order + 1)

    def loss(column: int, delay: int) -> float:
        own = np.add([*delays[:column], delay, *delays[column + 1 :]], first)
        lags = own + width * np.arange(len(own)) + np.arange(order)[:, None]
        given = np.r_[read:first, lags.ravel()]
        ties = moments[given, :read]
        left = 1 - np.sum(ties * np.linalg.solve(moments[np.ix_(given, given)], ties), axis=0)
        return float(np.log(left.clip(1e-12)).sum())

    for column in range(len(delays)):
        losses = np.array([loss(column, delay) for delay in range(longest + 1)])
        if losses[0] - losses.min() > max(_EVIDENT / len(x), _FAINT):
            delays[column] = int(losses.argmin())
    return tuple(delays)
