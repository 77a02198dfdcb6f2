"""Affine models to start a search from: by subspace identification, and at random."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chyll.automaton.learning.hidden.draft import CLOSED, FIXED, FREE, OPEN, Draft, affine_draft
from chyll.automaton.learning.hidden.pieces import Pieces
from chyll.automaton.learning.regression import with_ones

_RIDGE = 1e-9
_SLOWEST, _FASTEST = 0.9999, 0.1  # what a step leaves of a natural motion
_MOST_LAGS = 12


def subspace_seed(record: Pieces, y: np.ndarray, size: int, horizon: int) -> Draft:
    """The state is what the rows before say about the `horizon` of rows after, the readings first.

    `y` stands in for the record's readings.
    """
    (_, length, read), u = y.shape, np.hstack([record.u, record.u[:, -1:]])
    lags, horizon = min(max(horizon, size), _MOST_LAGS, length // 4), min(horizon, length // 4)
    windows = [sliding_window_view(v, lags + horizon + 1, axis=1) for v in (y, u)]
    usable = record.weights.sum(axis=2)[:, ::-1].cumsum(axis=1)[:, ::-1][:, lags + horizon :] > 0

    def rows(values: np.ndarray, part: slice) -> np.ndarray:
        return values[..., part].mT.reshape(*usable.shape, -1)

    before = np.dstack([rows(windows[0], slice(lags + 1)), rows(windows[1], slice(lags))])
    ahead, driven = rows(windows[0], slice(lags + 1, None)), rows(windows[1], slice(lags, -1))
    weights = _regressed(np.dstack([before, driven])[usable], ahead[usable])
    x, foreseen = rows(windows[0], slice(lags, lags + 1)), before @ weights[: before.shape[2]]
    explained = _regressed(x[usable], foreseen[usable])
    foreseen -= x @ explained[:-1] + explained[-1]
    hidden = foreseen @ np.linalg.svd(foreseen[usable], full_matrices=False)[2][: size - read].T
    x = np.dstack([x, hidden / (hidden[usable].std(axis=0) + 1e-9)])
    x = np.pad(x, ((0, 0), (0, 0), (0, size - x.shape[2])))
    points = np.dstack([x, rows(windows[1], slice(lags, lags + 1))])
    step = _regressed(points[:, :-1][usable[:, 1:]], x[:, 1:][usable[:, 1:]])
    return _draft(_continuous(step, size) / record.dt, record, y)


def random_seed(record: Pieces, size: int, rng: np.random.Generator) -> Draft:
    """Lags and a resonance in a row, on time scales about that of the readings, with unit gain."""
    rates, inputs = np.exp(rng.normal(0, 1, size)), record.u.shape[2]
    linear = np.zeros((size + inputs + 1, size))
    linear[:size] = np.diag(-rates) + np.diag(rates[:-1], -1)
    linear[size:, -1] = rates[-1] * rng.normal(0, 1.5, inputs + 1)
    if size > 1:
        linear[size - 2, -1] = -rates[-1] * rng.exponential(2)
    return _draft(linear, record, record.y)


def turning_signs(y: np.ndarray, near: float) -> np.ndarray:
    """For readings (pieces, rows): a sign that changes at each low that comes so `near` to zero."""
    lows = (y[:, 1:-1] <= y[:, :-2]) & (y[:, 1:-1] < y[:, 2:]) & (y[:, 1:-1] < near)
    return (-1) ** np.pad(lows, ((0, 0), (1, 1))).cumsum(axis=1)


def sparse_forms(draft: Draft) -> list[Draft]:
    """The same affine model in the coordinates in which a rig's equations are likely to be short.

    In one, each hidden state is the rate of another. In the others, lags and resonances drive
    one another in a row, with the slowest or the fastest at the sensor.
    """
    flow, read = draft.values["linear"][: draft.size], draft.size - draft.hidden
    roots = sorted((root for root in np.linalg.eigvals(flow) if root.imag >= 0), key=abs)
    chained = read == 1 and len(roots) > 1
    forms = []
    for order in [[0] * draft.hidden, *([roots, roots[::-1]] if chained else [])]:
        basis = list(np.eye(draft.size)[:read])
        for root in order:
            first = basis[-read]
            basis.append(flow @ first - first * (0 if root.imag else root.real))
            if root.imag:
                basis.append(flow @ basis[-1] - 2 * root.real * basis[-1] + abs(root) ** 2 * first)
        axes = np.transpose(basis[: draft.size])
        axes /= np.linalg.norm(axes, axis=0) + 1e-300
        if np.linalg.cond(axes) < 1e6:
            forms.append(_in_coordinates(draft, axes))
    return forms


def free_mass(record: Pieces) -> Draft:
    """Each reading is the integral of a damped speed, and acts on nothing.

    Where one cycle is repeated, the speed goes with the position, and a fit that is free to do so
    explains friction by a spring.
    """
    read, inputs = record.y.shape[2], record.u.shape[2]
    linear, own = np.zeros((2 * read + inputs + 1, 2 * read)), np.arange(read)
    linear[read + own, own], linear[read + own, read + own], linear[2 * read : -1, read:] = (
        1,
        -1,
        0.1,
    )
    return _in_coordinates(_draft(linear, record, record.y), np.eye(2 * read))


def _in_coordinates(draft: Draft, axes: np.ndarray) -> Draft:
    """The link from each hidden state to the one that it drives fixes its scale."""
    own, linear = draft.copy(), draft.values["linear"] @ axes
    linear[: draft.size] = np.linalg.solve(axes, linear[: draft.size])
    absent = np.abs(linear) < 1e-7
    own.put("linear", ..., linear * ~absent, np.where(absent, CLOSED, OPEN))
    links = np.arange(draft.hidden)
    own.roles["linear"][links + draft.size - draft.hidden, links] = FIXED
    own.roles["linear"][-1] = FREE
    return own.starting(axes.T @ draft.values["starts"])


def _draft(linear: np.ndarray, record: Pieces, y: np.ndarray) -> Draft:
    starts = np.pad(y[:, 0].T, ((0, linear.shape[1] - y.shape[2]), (0, 0)))
    return affine_draft(linear, starts, y.shape[2], record.delays)


def _regressed(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    ones = with_ones(features)
    ridge = _RIDGE * (len(ones) + 1) * np.eye(ones.shape[1])
    return np.linalg.solve(ones.T @ ones + ridge, ones.T @ targets)


def _continuous(step: np.ndarray, size: int) -> np.ndarray:
    """The stable flow that is nearest to the map `step`, with one step as the unit of time."""
    roots, axes = np.linalg.eig(step[:size] + 1e-9 * np.diag(np.arange(size)))
    turns = np.where(np.isreal(roots), 0, np.angle(roots))
    rates = np.log(np.abs(roots).clip(_FASTEST, _SLOWEST)) + 1j * turns
    flow, gain = (
        (axes * own @ np.linalg.pinv(axes)).real for own in (rates, rates / np.expm1(rates))
    )
    return np.vstack([flow, step[size:] @ gain])
