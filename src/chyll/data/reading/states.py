"""Which columns are the states, when the user names none."""

import numpy as np

from chyll.data.filling.grid import LONGEST_STEP
from chyll.data.reading import kinds
from chyll.data.reading.table import Column, Table
from chyll.wording import flag

_SPARSE = "too many empty cells"


def default_states(
    table: Table, columns: list[Column], counters: list[Column], time: Column | None
) -> list[Column]:
    """Those of `columns` that hold measurements. The notes say why each other one is left out."""
    reasons = {column: kinds.why_no_state(column, table, counters, time) for column in columns}
    reasons |= dict.fromkeys(_too_sparse([c for c in columns if not reasons[c]]), _SPARSE)
    if table.time is None:  # chyll's own layout lists just the states
        reasons |= _norms([column for column in columns if not reasons[column]])
    states = [column for column in columns if not reasons[column]]
    for reason in dict.fromkeys(filter(None, reasons.values())):
        group = [column for column in columns if reasons[column] == reason]
        labels = ", ".join(c.label for c in group[:12]) + (" and more" if group[12:] else "")
        lost = reason in ("empty", _SPARSE) or (reason == "text" and any(c.count for c in group))
        remedy = f" To fit on those too, list all the states in {flag('states')}."
        text = f"Left out of the states: {labels} ({reason}).{remedy * (reason == _SPARSE)}"
        table.note(text, loses_data=lost)
    for column in (c for c in states if not table.time and kinds.looks_like_counter(c, table)):
        table.note(f"Kept {column.label} as a state, though it counts up by one.")
    return states


def _too_sparse(columns: list[Column]) -> list[Column]:
    """The emptiest columns, without which at least half the rows can be completed."""
    if not any(column.numbers.has_nulls() for column in columns):
        return []
    ordered, sparse, complete = sorted(columns, key=lambda c: -c.count), [], np.ones(1, bool)
    for column in ordered:
        present = _bridged(~np.isnan(column.values))
        present[column.text_rows] = True  # a fault to report, not a gap
        if (complete & present).sum() * 2 < ordered[0].count:
            sparse.append(column)
        else:
            complete = complete & present
    return sparse


def _bridged(present: np.ndarray) -> np.ndarray:
    """With the holes that are short beside the column's own steps."""
    rows, bridged = np.flatnonzero(present), present.copy()
    if len(rows) > LONGEST_STEP:
        steps = np.diff(rows)
        bridged[rows[0] : rows[-1]] |= np.repeat(steps <= LONGEST_STEP * np.median(steps), steps)
    return bridged


def _norms(columns: list[Column]) -> dict[Column, str]:
    """Columns that are the length of the vector in the two or three columns next to them."""
    found: dict[Column, str] = {}
    for k, column in enumerate(columns):
        for first, stop in ((k - 3, k), (k - 2, k), (k + 1, k + 4), (k + 1, k + 3)):
            parts = columns[first:stop] if first >= 0 and stop <= len(columns) else []
            stride = len(column.values) // 100 + 1  # a quick look first
            if parts and _is_norm(column, parts, stride) and _is_norm(column, parts, 1):
                found[column] = f"the norm of {', '.join(part.label for part in parts)}"
    return found


def _is_norm(column: Column, parts: list[Column], stride: int) -> bool:
    values = np.array([c.values[::stride] for c in (column, *parts)])
    norm, *vector = values[:, (np.abs(values) < 1e100).all(axis=0)]
    if len(norm) < 10 or norm.min() < 0:
        return False
    squares = np.square(vector)
    error = np.abs(np.sqrt(squares.sum(axis=0)) - norm).max()
    # Every part must matter: |x| beside a tiny y is no norm, and may well be x itself.
    errors_without = np.abs(np.sqrt(np.abs(squares.sum(axis=0) - squares)) - norm).max(axis=1)
    return bool(error < 0.01 * norm.std() and error < 0.1 * errors_without.min())
