"""Motion capture writes a marker that it cannot see as lying at the origin."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from chyll.data.reading import names
from chyll.data.reading.gaps import LONGEST_STEP
from chyll.data.reading.table import Table
from chyll.wording import counted, listing

# These are rightly zero at rest, or in the air.
_NO_PLACE = r"\b(?:[adfgmvw][xyz]?\b|vel|speed|acc|force|moment|torque|gyr|rot|ang|twist|cop|grf)"


def empty_hidden_markers(table: Table) -> None:
    """Empty the cells of a point that leaps to (0, 0, 0), and never moves there or from there."""
    spelled = [names.words(column.name) for column in table.columns]
    for k, name in enumerate(spelled):
        points = ([name[:i] + axis + name[i + 1 :] for axis in "xyz"] for i in range(len(name)))
        axes = table.columns[k : k + 3]
        if len(name) > 200 or spelled[k : k + 3] not in points or re.search(_NO_PLACE, name):
            continue
        if not (hidden := np.all([column.values == 0 for column in axes], axis=0)).any():
            continue
        steps = np.linalg.norm([np.diff(column.values) for column in axes], axis=0)
        leaps, usual = steps[np.diff(hidden)], steps[~hidden[1:] & ~hidden[:-1] & (steps < np.inf)]
        if usual.size and (leaps > 0).any() and not (leaps <= LONGEST_STEP * usual.mean()).any():
            for j, c in enumerate(axes, k):
                cells, numbers = (s.set(pl.Series(hidden), None) for s in (c.cells, c.numbers))
                table.columns[j] = replace(c, cells=cells, numbers=numbers)
            where = f"{listing(c.name for c in axes)} on {counted(int(hidden.sum()), 'row')}"
            table.note(f"Took (0, 0, 0) in {where} for a hidden marker.", loses_data=True)
