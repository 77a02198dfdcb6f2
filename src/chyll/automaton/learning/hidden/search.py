"""Grow sparse affine models, a change at a time, for as long as that pays."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from threading import Event

import numpy as np

from chyll.automaton.learning.hidden.caution import trusted
from chyll.automaton.learning.hidden.descent import GLANCE, LOOK, Fit, descended, judged, ranked
from chyll.automaton.learning.hidden.draft import Draft
from chyll.automaton.learning.hidden.growth import clipped, standardised, timed, with_new_state
from chyll.automaton.learning.hidden.masses import rubbing_masses
from chyll.automaton.learning.hidden.pieces import Pieces
from chyll.automaton.learning.hidden.seeds import sparse_forms
from chyll.automaton.learning.hidden.sparsity import tidied
from chyll.automaton.learning.hidden.terms import SWITCHES, promising, stops

_SETTLED = 2  # terms
_ROUNDS = 6
_EASY = 3  # states: with more, the beam narrows, so that the search takes no longer
_EXACT = 2 * np.log(5e-4)  # a loss that is not worth lowering
_LEAST_GAIN = 0.02
_ALIKE = 0.02  # of the squared misses
_CHANCES = 2  # rounds in which to come near a rival


@dataclass(frozen=True, eq=False)
class Search:
    """The `width` is that of the beam, at most. No model has more hidden states than the `most`.

    It is given up if the loss stays far over that of a `rival`.
    """

    record: Pieces
    most: int
    width: int
    rival: float
    stop: Event

    def champions(self, affine: list[Fit]) -> list[Fit]:
        """Each that was better than all before it. One round may pass without any."""
        price = min(affine, key=lambda fit: fit.loss).price
        forms = judged((own for fit in affine for own in sparse_forms(fit.draft)), self.record)
        beam = ranked(tidied(list(map(standardised, forms)), price), price) or affine
        width = round(self.width * min(1, _EASY / beam[0].draft.size) ** 2) or 1
        first, beam, idle = beam[0], _with_smaller(beam, 2 * width, width), 0
        champions, masses = [first], self._masses(affine)
        if masses:  # an affine model, too, may owe its fit to a repeated cycle
            shorter = tidied(masses, price)
            champions = ranked([*masses, *trusted(beam + shorter, first, *masses)], price)[:1]
            beam += shorter
        for done in range(_ROUNDS):
            best, price = champions[-1], champions[-1].price
            hopeless = done >= _CHANCES and best.loss > self.rival
            if hopeless or idle > 1 or best.loss < _EXACT or self.stop.is_set():
                break
            # Others are judged by a mass with friction, or else by a best with some terms.
            masses += [fit for fit in beam if masses and _is_mass(fit)]
            sound = ranked(masses, price)[:1] or [best] * (len(best.draft.kinds) >= _SETTLED)
            drafts = [own for fit in beam for own in self._children(fit, fit is beam[0])]
            glanced = _distinct(ranked(descended(judged(drafts, self.record), GLANCE), price))
            tops = _with_plain(_with_smaller(glanced, width, not done), glanced)
            grown = descended(tidied(descended(tops, LOOK // 2), price), LOOK // 2)
            grown = _distinct(ranked(trusted(grown, first, *sound), price))
            if not grown:
                break
            grown[0] = timed(grown[0])
            beam = list(map(standardised, _with_plain(grown[:width], grown)))
            idle = (idle + 1) * (beam[0].score(price) > best.score(price) - _LEAST_GAIN)
            champions += beam[: not idle]
        return champions

    def _masses(self, affine: list[Fit]) -> list[Fit]:
        """The best with dry friction, if the readings may be positions."""
        if not (self.record.recall and any(f.draft.size == 2 * f.draft.hidden for f in affine)):
            return []
        seeds = list(map(standardised, judged(rubbing_masses(self.record), self.record)))
        return descended(ranked(descended(seeds, GLANCE), 0)[:1], LOOK)

    def _children(self, fit: Fit, leads: bool) -> list[Draft]:
        drafts = [*promising(fit, 6 if leads or _is_mass(fit) else 3), *clipped(fit)]
        if (leads or _only_switches(fit)) and fit.draft.size <= _EASY + leads:
            drafts += stops(fit)
        if (leads or not fit.draft.kinds) and fit.draft.hidden < self.most:
            drafts += with_new_state(fit)
        return drafts


def _only_switches(fit: Fit) -> bool:
    return set(fit.draft.kinds) <= set(SWITCHES)


def _is_mass(fit: Fit) -> bool:
    """Whether it has a speed for each reading and a dry friction, and no position acts on it."""
    read, values = fit.draft.size - fit.draft.hidden, fit.draft.values
    free = not any(values[name][:read].any() for name in ("linear", "arguments", "factors"))
    return free and fit.draft.hidden == read and fit.draft.kinds[:1] == ("ramp",)


def _with_plain(kept: list[Fit], fits: list[Fit]) -> list[Fit]:
    """With the best of two plain kinds, which may need two terms to catch up with one curve."""
    firsts = (islice(filter(kind, fits), 1) for kind in (_only_switches, _is_mass))
    return list(dict.fromkeys(chain(kept, *firsts)))


def _with_smaller(fits: list[Fit], count: int, more: int) -> list[Fit]:
    """So many of the first, and some `more` with fewer states: a term may do what a state did."""
    least = min((fit.draft.size for fit in fits[:count]), default=0)
    return fits[:count] + [fit for fit in fits[count:] if fit.draft.size < least][:more]


def _distinct(fits: Iterable[Fit]) -> list[Fit]:
    """Without those that miss the record just as an earlier one does."""
    kept: list[Fit] = []
    for fit in fits:
        apart = (np.sum((fit.misses - own.misses) ** 2) / np.sum(own.misses**2) for own in kept)
        if all(share > _ALIKE for share in apart):
            kept.append(fit)
    return kept
