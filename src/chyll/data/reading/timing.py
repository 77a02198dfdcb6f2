"""Which column is the time."""

from chyll.data.reading import kinds, names
from chyll.data.reading.options import Options
from chyll.data.reading.table import Column, Table
from chyll.wording import flag, listing

_REMEDY = f"Give its name or number with {flag('time')}, or the step in seconds with {flag('dt')}."


def guess_time(table: Table, columns: list[Column], options: Options) -> Column | None:
    """The time among `columns`, or None if a step stands in for it."""
    ranks = {c: rank for c in columns if (rank := _rank(c, table, options)) is not None}
    best = [column for column, rank in ranks.items() if rank == min(ranks.values())]
    for other in (c for c in best[1:] if not c.cells.equals(best[0].cells)):
        both = (
            f"column {c.position}" if other.name == best[0].name else c.label
            for c in (best[0], other)
        )
        raise table.fault(f"{' and '.join(both)} could each be the time. {_REMEDY}")
    time = best[0] if best else _leading(table, columns, options)
    if time is None and options.dt is None and not table.steps:
        known = listing(c.name or str(c.position) for c in table.columns)
        raise table.fault(f"there is no time column among {known}. {_REMEDY}")
    # A ROS message says when it was measured. The log's own time is that of its arrival.
    stamps = [c for c in ranks if names.means_stamp(c.name) and time and kinds.keeps_pace(c, time)]
    time = next((stamp for stamp in stamps if time and stamp.count >= time.count), time)
    if time and time.name != "t" and ranks.get(time) != 0:
        table.note(f"Took {time.label} for the time.")
    return time


def _rank(column: Column, table: Table, options: Options) -> int | None:
    """As `names.time_rank`, and 3 for a rising column whose name or unit only hints at time."""
    stepped, rank = options.dt or table.steps, names.time_rank(column.name)
    if stepped and not kinds.has_content(column):
        return None
    if rank is None and kinds.holds_dates(column) and len(column.text_rows) * 2 > len(table):
        rank = 2
    if rank is None:
        hinted = kinds.hints_time(column) and (options.dt is None or column.position == 1)
        # As names, h and d are as often lengths.
        unit = names.seconds_in(column.name) and (column.name not in "hHdD" or column.position == 1)
        return 3 if (hinted or (unit and not stepped)) and kinds.rises(column, 0.8) else None
    doubtful = options.dt or (table.steps and column.count and not kinds.rises(column, 0.8))
    return None if rank == 2 and doubtful else rank


def _leading(table: Table, columns: list[Column], options: Options) -> Column | None:
    """A rising column that leads a table without names."""
    full = [c for c in table.columns if c.count * 2 > len(table) or c.name][:2]
    if not table.time_may_lead or options.dt or not full or full[0].name:
        return None
    if table.steps:  # beside a stated step, only a column that keeps to that step is the time
        return next((c for c in full if any(kinds.steps_by(c, dt) for dt in table.steps)), None)
    if full[0] not in columns or not kinds.rises(full[0], 0.8):
        return None
    if kinds.counts_rows(full[0]) and any(kinds.rises(c, 0.8) for c in full[1:]):
        raise table.fault(f"{full[0].label} or {full[1].label} could be the time. {_REMEDY}")
    return full[0]
