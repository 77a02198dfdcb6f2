"""The runs of several sources as one data set."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from chyll.data.origins import Provenance
from chyll.data.reading.table import Note
from chyll.data.trajectory import Dataset, Trajectory, rearranged
from chyll.errors import InputError
from chyll.wording import counted, flag, listing

Item = TypeVar("Item")


@dataclass(frozen=True)
class Part:
    """What one source gave."""

    source: str
    runs: list[Trajectory]
    states: list[str]
    inputs: list[str]
    columns: set[str]  # also those that were left out
    notes: list[Note]
    layout: list[str]
    units: dict[str, str]
    labels: dict[str, tuple]
    origins: list[Provenance]


def merge(parts: list[Part], notes: list[Note]) -> tuple[Dataset, list[Note]]:
    """All runs, with the columns in the order of the first part, and all notes."""
    first = parts[0]
    states = [name for name in first.states if all(name in part.states for part in parts)]
    for part in parts:
        # A marker may be too sparse in one file only. A column that a file lacks is a fault.
        alike = set(part.states) <= first.columns and set(first.states) <= part.columns
        if not (alike and states) or set(part.inputs) != set(first.inputs):
            raise InputError(
                f"{part.source}: the columns are {listing(part.states + part.inputs)}, but "
                f"{first.source} has {listing(first.states + first.inputs)}. Give files with the "
                f"same columns, or choose those that they share with {flag('states')}. "
                "Sensors of one run need a time column in each file, and no other name in common."
            )
    notes = list(notes)
    for note, sources in _sources_of((note, p.source) for p in parts for note in p.notes).items():
        notes.append(Note(f"{sources}: {note.text}" if parts[1:] else note.text, note.loses_data))
    if lost := dict.fromkeys(name for p in parts for name in p.states if name not in states):
        notes.append(Note(f"Left out {listing(lost)} everywhere, as in some files.", True))
    layout = [
        line if all(line in part.layout for part in parts) else f"{line} ({sources})"
        for line, sources in _sources_of((s, p.source) for p in parts for s in p.layout).items()
    ]
    runs = tuple(run for part in parts for run in _in_order(part, states, first.inputs))
    texts = tuple(note.text for note in notes)
    shared = [name for name in first.labels if all(name in part.labels for part in parts)]
    labels = {name: tuple(run for part in parts for run in part.labels[name]) for name in shared}
    origins = tuple(origin for part in parts for origin in part.origins)
    data = Dataset(runs, states, first.inputs, texts, tuple(layout), first.units, labels, origins)
    return data, notes


def _sources_of(pairs: Iterable[tuple[Item, str]]) -> dict[Item, str]:
    sources: dict[Item, list[str]] = {}
    for item, source in pairs:
        sources.setdefault(item, []).append(source)
    return {
        item: first + (f" and {counted(len(others), 'other file')}" if others else "")
        for item, (first, *others) in sources.items()
    }


def _in_order(part: Part, states: list[str], inputs: list[str]) -> list[Trajectory]:
    if (part.states, part.inputs) == (states, inputs):
        return part.runs
    x, u = ([[*part.states, *part.inputs].index(n) for n in names] for names in (states, inputs))
    return [rearranged(run, x, u) for run in part.runs]
