"""Free runs of many drafts, for many values each, in few calls of one compiled loop."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
from jaxtyping import Array

from chyll.automaton.learning.hidden.draft import Draft, parts, unpacked
from chyll.automaton.learning.hidden.pieces import Pieces
from chyll.core.simulator import FAR

_LANES = 32  # values that one call takes

Request = tuple[Draft, np.ndarray]  # with rows that stand in for its vector


def readings(requests: Sequence[Request], record: Pieces) -> list[np.ndarray]:
    """(vectors, pieces, rows, columns) for each request."""
    groups: dict[tuple, list[int]] = {}
    for number, (draft, _) in enumerate(requests):
        groups.setdefault((draft.layout, draft.delays), []).append(number)
    results: dict[int, np.ndarray] = {}
    for numbers in groups.values():
        draft, vectors = requests[numbers[0]][0], np.vstack([requests[k][1] for k in numbers])
        read = _paths(draft, vectors, record, draft.size - draft.hidden)
        sensors = parts(unpacked(vectors.T, draft.layout))[1]
        if sensors.folded.any() or (np.abs(sensors.ranges) < FAR).any():
            read = jax.tree.map(lambda v: v.mT[..., None, None, :], sensors)(read)
        cuts = np.cumsum([len(requests[k][1]) for k in numbers])
        results |= zip(numbers, np.split(read, cuts[:-1]), strict=True)
    return [results[number] for number in range(len(requests))]


def states(draft: Draft, record: Pieces) -> np.ndarray:
    """(pieces, rows, n)"""
    return _paths(draft, draft.vector[None], record, draft.size)[0]


def _paths(draft: Draft, vectors: np.ndarray, record: Pieces, width: int) -> np.ndarray:
    u, count = record.delayed(draft.delays).u.transpose(1, 2, 0)[..., None], len(vectors)
    padded = vectors[np.arange(-(-count // _LANES) * _LANES) % count].T
    values = unpacked(padded, draft.layout)
    paths = np.empty((padded.shape[1], *record.y.shape[:2], width))
    paths[:, :, 0] = values["starts"][:width].T
    with jax.enable_x64(True), np.errstate(all="ignore"):
        transition = parts(values)[0].transition(record.dt)
        packed = np.vstack([padded, transition.reshape(-1, padded.shape[1])])
        layout = (*draft.layout, ("transition", transition.shape[:2]))
        for first in range(0, count, _LANES):
            lanes = slice(first, first + _LANES)
            later = np.asarray(_run(packed[:, lanes], record.dt, u, layout))
            paths[lanes, :, 1:] = later[:, :width].transpose(3, 2, 0, 1)
    return np.fmax(np.fmin(paths[:count], FAR), -FAR)


@partial(jax.jit, static_argnums=3)
def _run(packed: Array, dt: Array, u: Array, layout: tuple) -> Array:
    values = unpacked(packed, layout)
    shared = {name: own[..., None, :] for name, own in values.items()}

    def step(x: Array, held: Array) -> tuple[Array, Array]:
        return (parts(shared)[0].step(shared["transition"], x, dt, held)[0],) * 2

    return jax.lax.scan(step, values["starts"], u)[1]
