"""Check that a data set can be learned from, and mark its runs."""

from dataclasses import replace
from typing import Any

import numpy as np

from chyll.data.filling import with_all_rows
from chyll.data.hints import MOST_LABELS, angle_columns, jump_flags, mode_labels
from chyll.data.jumps.two_sigma import two_sigma_flags
from chyll.data.marked import Marked, mark
from chyll.data.rates import with_rates
from chyll.data.trajectory import Dataset
from chyll.errors import InputError

_FEWEST_ROWS = 20
_MOST_STATES = 64


def marked_runs(
    data: Dataset,
    history: int,
    angles: Any,
    jumps: Any,
    two_sigma: bool,
    delays: tuple[int, ...] = (),
) -> Marked:
    """The runs that are long enough to learn from, with their jumps and any rates.

    Their inputs are those that act, after any `delays`.
    """
    runs = with_all_rows(data.runs, delays)
    kept = [index for index, run in enumerate(runs) if len(run) > history]
    rows, size = sum(len(runs[index]) for index in kept), len(data.state_names)
    layout = "Time must run down the rows, with one column for each state"
    if size > _MOST_STATES:
        raise InputError(
            f"The data have {size} columns and {rows} rows; at most {_MOST_STATES} columns can be "
            f"states. {layout}. If it does, choose the states with --states (states=)."
        )
    if len(data.input_names) > _MOST_STATES:
        raise InputError(
            f"The data have {len(data.input_names)} inputs, and the limit is {_MOST_STATES}. "
            "Choose them with --inputs (inputs=)."
        )
    if rows < (fewest := max(_FEWEST_ROWS, 3 * history)):
        remedy = "Shorten the history or record" if history > 1 else "Record"
        raise InputError(
            f"Too few rows: {rows} in runs of {history + 1} or more, and a fit needs at least "
            f"{fewest}. {remedy} for longer. {layout}."
        )
    columns = angle_columns(data, angles)
    flags = two_sigma_flags(runs) if two_sigma else None
    # The user's jumps and labels go by the rows of the data. These lie before each of the runs'.
    above = [np.searchsorted(a.t, b.t, "right") - 1 for a, b in zip(data, runs, strict=True)]
    if jumps is not None:
        given = zip(jump_flags(data, jumps), above, strict=True)
        flags = [np.append(steps, False)[places[:-1]] for steps, places in given]
    marked = mark(
        [runs[index] for index in kept],
        kinks=history > 1,
        angles=columns,
        jumps=None if flags is None else [flags[index] for index in kept],
    )
    if isinstance(jumps, str) and 1 < len((named := mode_labels(data, jumps))[0]) <= MOST_LABELS:
        labels = [named[1][k][above[k].clip(0)] for k in kept]
        labelled = [replace(run, labels=own) for run, own in zip(marked.runs, labels, strict=True)]
        marked = replace(marked, runs=labelled, mode_names=tuple(named[0]))
    return with_rates(marked) if history > 1 else marked
