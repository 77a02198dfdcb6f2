"""Fit a draft anew on other rows: to carry it over to them, or to test it on those left out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chyll.automaton.learning.hidden.descent import GLANCE, Fit, descended, judged
from chyll.automaton.learning.hidden.pieces import Pieces

_FOLDS = 5
_GUESSES = 6  # at the start of a piece


def carried(fits: Sequence[Fit], record: Pieces, steps: int) -> list[Fit]:
    """On other pieces. Each start is the best of some states that the old free run went through."""
    moved = []
    for fit in fits:
        x, read = fit.points[:, : fit.draft.size], fit.readings[:, :-1]
        read = read[fit.record.weights[:, :-1].any(axis=2)]
        apart = np.sum((read[:, None] - record.y[:, 0]) ** 2, axis=2)
        near = np.argsort(apart, axis=0)[np.arange(_GUESSES - 1) * len(x) // (10 * _GUESSES)]
        guesses = [*x[near].mT, np.resize(fit.draft.values["starts"].T, x[near[0]].shape).T]
        tried = judged(map(fit.draft.starting, guesses), record)
        best = np.argmin([np.sum(own.misses**2, axis=(1, 2)) for own in tried], axis=0)
        moved.append(fit.draft.starting(np.array(guesses)[best, :, np.arange(len(best))].T))
    return descended(descended(judged(moved, record), GLANCE // 2, only_starts=True), steps)


def cross_validated(fits: Sequence[Fit], known: int) -> np.ndarray:
    """For each fit and column, the RMS miss of rows that were left out, a block at a time.

    As in a forecast, the first `known` rows of each piece are never left out.
    """
    record = fits[0].record
    late = np.arange(record.y.shape[1])[:, None] >= known
    masks = [(record.folds(_FOLDS) == fold) & late for fold in range(_FOLDS)]
    rests = [replace(record, weights=record.weights * ~mask) for mask in masks]
    blind = [
        Fit(fit.draft, rest.delayed(fit.draft.delays), fit.errors * (rest.weights > 0))
        for fit in fits
        for rest in rests
    ]
    tested = judged((own.draft for own in descended(blind, GLANCE)), record)
    left_out = np.reshape([own.misses for own in tested], (len(fits), _FOLDS, *record.y.shape))
    squares = np.sum(left_out**2 * np.array(masks), axis=(1, 2, 3))
    return np.sqrt(squares / np.sum(record.weights * late, axis=(0, 1)).clip(1e-9)) + 1e-9
