"""Levenberg-Marquardt on the free run, for several drafts in step, by finite differences."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from chyll.automaton.learning.hidden.draft import Draft
from chyll.automaton.learning.hidden.pieces import Pieces
from chyll.automaton.learning.hidden.runs import Request, readings, states

GLANCE, LOOK = 4, 20  # steps
NUDGE = 1e-7

_PRICE = 6  # for each value, as 2 is in Akaike's criterion. Many more were tried than are kept.
_EXACT = 1e-10  # a mean squared miss that is as good as none
_DAMPINGS = np.array([1e-3, 0.03, 1, 30, 1e3, 0.03])  # as multiples of the last that served
_LENGTHS = np.array([1, 1, 1, 1, 1, 0.35])
_FEWEST_EFFECTIVE = 30
_LEAST_GAIN = 3e-3


@dataclass(frozen=True, eq=False)
class Fit:
    """A draft, and the `errors` of its readings, which are zero where the record has none."""

    draft: Draft
    record: Pieces
    errors: np.ndarray

    @cached_property
    def misses(self) -> np.ndarray:
        return self.record.weighed(self.errors)

    @cached_property
    def variances(self) -> np.ndarray:
        return _variances(self.errors[None], self.record)[0]

    @cached_property
    def loss(self) -> float:
        """Each column counts by its own share, so a poor sensor does not spoil the others' fit."""
        return float(np.log(self.variances).mean())

    def score(self, price: float) -> float:
        """The loss, plus the `price` of each choice that was made."""
        draft = self.draft
        choices = len(draft.fitted) + len(draft.kinds) + np.count_nonzero(draft.delays)
        return self.loss + price * choices

    @cached_property
    def price(self) -> float:
        """What a further value must gain. Errors that linger count as fewer, independent ones."""
        rows, scaled = self.errors.shape[1], self.errors / (self.errors.std(axis=(0, 1)) + 1e-30)
        power = np.sum(np.abs(np.fft.rfft(scaled, 2 * rows, axis=1)) ** 2, axis=(0, 2))
        alike = np.fft.irfft(power + 1e-30)[:rows]
        span = 2 * np.sum(np.minimum.accumulate(alike / alike[0]).clip(0) ** 2) - 1
        return _PRICE / max(self.record.weights.sum() / span, _FEWEST_EFFECTIVE)

    @cached_property
    def path(self) -> np.ndarray:
        return states(self.draft, self.record)

    @cached_property
    def readings(self) -> np.ndarray:
        return readings([(self.draft, self.draft.vector[None])], self.record)[0][0]

    @cached_property
    def points(self) -> np.ndarray:
        """(rows, point): where the free run goes while there are readings."""
        x = self.path[:, :-1]
        own = np.dstack([x, self.record.u, np.ones(x.shape[:2])])
        return own[self.record.weights[:, :-1].any(axis=2)]

    def scaled(self, errors: np.ndarray) -> np.ndarray:
        """Several sets of errors as (pieces, sets, misses), each column in its own usual miss."""
        misses = self.record.weighed(errors) / np.sqrt(self.variances)
        return misses.reshape(*misses.shape[:2], -1).swapaxes(0, 1)


def judged(drafts: Iterable[Draft], record: Pieces) -> list[Fit]:
    requests = [(draft, draft.vector[None]) for draft in drafts]
    found = zip(requests, errors_of(requests, record), strict=True)
    return [
        Fit(draft, record.delayed(draft.delays), own[0] * (record.weights > 0))
        for (draft, _), own in found
    ]


def ranked(fits: Iterable[Fit], price: float) -> list[Fit]:
    return sorted(fits, key=lambda fit: fit.score(price))


def errors_of(requests: Sequence[Request], record: Pieces) -> list[np.ndarray]:
    return [own - record.y for own in readings(requests, record)]


def slopes_of(fits: Sequence[Fit], places: Sequence[np.ndarray]) -> list[np.ndarray]:
    """(pieces, values, misses) for each: in the values at its places, then in the piece's start."""
    requests, sizes = [], []
    for fit, own in zip(fits, places, strict=True):
        draft, starts = fit.draft, fit.draft.values["starts"]
        nudges = np.zeros((len(own) + draft.size, len(draft.vector)))
        nudges[np.arange(len(own)), own] = np.abs(draft.vector[own]) + 1
        nudges[len(own) :, -starts.size :] = np.repeat(np.eye(draft.size), starts.shape[1], axis=1)
        requests.append((draft, draft.vector + NUDGE * nudges))
        sizes.append(NUDGE * nudges.max(axis=1)[:, None])
    found = zip(fits, errors_of(requests, fits[0].record) if fits else [], sizes, strict=True)
    return [fit.scaled(own - fit.errors) / size for fit, own, size in found]


def descended(fits: Sequence[Fit], steps: int, only_starts: bool = False) -> list[Fit]:
    """Each stops once two steps in a row gain little. The records may differ in their weights."""
    fits, dampings, slow = list(fits), np.full(len(fits), 1e-3), np.zeros(len(fits))
    for _ in range(steps):
        if not len(going := np.flatnonzero(slow < 2)):
            break
        places = [fits[k].draft.fitted[: 0 if only_starts else None] for k in going]
        found = zip(going, places, slopes_of([fits[k] for k in going], places), strict=True)
        requests = [_trials(fits[k], own, slopes, dampings[k]) for k, own, slopes in found]
        outcomes = zip(going, requests, errors_of(requests, fits[0].record), strict=True)
        for k, (draft, vectors), errors in outcomes:
            losses = np.log(_variances(errors, fits[k].record)).mean(axis=1)
            gain = fits[k].loss - losses[best := losses.argmin()]
            if gain > 0:
                record = fits[k].record
                fits[k] = Fit(draft.at(vectors[best]), record, errors[best] * (record.weights > 0))
            dampings[k] = max(dampings[k] * (_DAMPINGS[best] if gain > 0 else 1e5), 1e-9)
            slow[k] = (slow[k] + 1) * (gain < _LEAST_GAIN)
    return fits


def _variances(errors: np.ndarray, record: Pieces) -> np.ndarray:
    misses = record.weighed(errors)
    return np.einsum("vptc,vptc->vc", misses, misses) / record.counts + _EXACT


def _trials(fit: Fit, fitted: np.ndarray, slopes: np.ndarray, damping: float) -> Request:
    draft, shared, pieces = fit.draft, len(fitted), len(slopes)
    size = shared + draft.size * pieces
    normal, gradient = np.zeros((size, size)), np.zeros(size)
    for piece, (own, miss) in enumerate(zip(slopes, fit.scaled(fit.errors[None]), strict=True)):
        places = np.r_[:shared, shared + piece : size : pieces]
        normal[places[:, None], places] += own @ own.T
        gradient[places] += own @ miss[0]
    normal[np.diag_indices(size)] += np.arange(size) >= shared  # no start moves far on a whim
    strengths = np.diag(normal)
    scale = np.sqrt(strengths + 1e-6 * np.sort(strengths)[size // 2] + 1e-12)
    strengths, axes = np.linalg.eigh(normal / scale / scale[:, None])
    along = (gradient / scale) @ axes / (strengths.clip(0) + damping * _DAMPINGS[:, None])
    vectors = np.tile(draft.vector, (len(along), 1))
    vectors[:, np.r_[fitted, shared - size : 0]] -= _LENGTHS[:, None] * (along @ axes.T) / scale
    return draft, vectors
