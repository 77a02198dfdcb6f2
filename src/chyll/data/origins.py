"""How the user knows each run: by its label or its file, and by the times as they were written."""

from collections import Counter
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from chyll.data.trajectory import Dataset

if TYPE_CHECKING:
    import polars as pl

STAMPS = "source_time"  # the column of a written table that holds the times as they were read


class Provenance(NamedTuple):
    """`stamps` holds the time column's cells, row by row, if the run is counted from its start."""

    source: str
    label: str = ""
    stamps: "pl.Series | None" = None


def origins_of(data: Dataset) -> tuple[Provenance, ...]:
    return data._origins if len(data._origins) == len(data) else (Provenance(""),) * len(data)


def run_labels(data: Dataset) -> list[str]:
    """The pieces of a run that was split at a gap share a label, if their times go on."""
    ends: dict[str, float] = {}
    labels, repeats = [], Counter[str]()
    for name, run in zip(_names(origins_of(data)), data, strict=True):
        label = name
        while run.t[0] <= ends.get(label, -np.inf):
            repeats[name] += 1
            label = f"{name} ({repeats[name] + 1})"
        ends[label] = run.t[-1]
        labels.append(label)
    return labels


def time_at(data: Dataset, run: int, row: int) -> str:
    stamps = origins_of(data)[run].stamps
    return f"{data[run].t[row]:.12g} s" if stamps is None else str(stamps[int(row)])


def _names(origins: tuple[Provenance, ...]) -> list[str]:
    """A file is named only if labels do not tell the files apart, and so is its folder."""
    places = {(origin.source, origin.label) for origin in origins}
    labels = {label for _, label in places}
    if len({source for source, _ in places}) == 1 or (len(labels) == len(places) and all(labels)):
        return [origin.label or str(index) for index, origin in enumerate(origins)]
    files = {source: PurePath(source).name for source, _ in places}
    if len(set(files.values())) < len(files):
        files = {source: source for source in files}
    return [files[own.source] + f": {own.label}" * bool(own.label) for own in origins]
