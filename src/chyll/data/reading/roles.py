"""Which columns are the time, the run, the states and the inputs."""

from collections import Counter
from dataclasses import dataclass

from chyll.data.reading import kinds, names
from chyll.data.reading.clock import check_numbers, holds_dates
from chyll.data.reading.table import Column, Options, Table, counted, flag, listing, quote


@dataclass(frozen=True)
class Roles:
    time: Column | None
    runs: list[Column]
    counter: Column | None
    states: list[Column]
    inputs: list[Column]


def assign_roles(table: Table, options: Options) -> Roles:
    """Apply the user's choices, then the file's own, and guess the rest."""
    time = table.time if options.time is None else _find(table, options.time, "time")
    run = table.run
    if options.trajectory is not None:
        run = _find(table, options.trajectory, "trajectory")
    if time is run and time is not None:
        time, run = (time, None) if options.time is not None else (None, run)
    free = [c for c in table.columns if c not in (time, run) and (c.name or kinds.has_content(c))]
    guessable = [c for c in free if not c.literal and c.name not in options.data_names]

    counters = [c for c in guessable if kinds.is_counter(c, table, run)]
    guessable = [c for c in guessable if c not in counters or _could_be_time(c, table, options)]
    if time is None:
        time = _guess_time(table, guessable, options)
    runs = [run] if run else _guess_runs(table, [c for c in guessable if c is not time], time)
    counters = [c for c in counters if c is not time]
    overruled = [c for c in (table.time, table.run) if c and c.name not in options.data_names]
    free = [c for c in free if c not in (time, *runs, *overruled)]

    unnamed = [c for c in free if not c.name and c.count and c not in counters]
    if unnamed and not all(c.literal for c in unnamed):
        table.note(f"Numbered {counted(len(unnamed), 'column')} without a name, from x0.")
    for k, column in enumerate(unnamed):
        column.name = f"x{k}"
    _refuse_duplicates(table, free if options.states is None else [])

    def chosen(wanted: list[str], option: str) -> list[Column]:
        return [_find(table, name, option, free) for name in wanted]

    inputs = table.inputs if options.inputs is None else chosen(options.inputs, "inputs")
    if options.states is None:
        rest = [c for c in free if c not in (*inputs, *table.inputs)]
        states = _default_states(table, rest, counters, time)
        if not (time or runs or counters):
            _refuse_labels(table, [c for c in rest if c not in states])
    else:
        states = chosen(options.states, "states")
        inputs = [c for c in inputs if c not in states]
    for column, count in Counter([*states, *inputs]).items():
        if count > 1:
            raise table.fault(
                f"{column.label} is given twice in {flag('states')} and {flag('inputs')}. "
                "Name it once."
            )
        check_numbers(table, column, f", or choose other columns with {flag('states')}")
    return Roles(time, runs, counters[0] if counters else None, states, inputs)


def _find(table: Table, name: str, option: str, among: list[Column] | None = None) -> Column:
    """The column called `name`. The time and the run may also be given by their position."""
    columns = table.columns if among is None else among
    found = [c for c in columns if c.name == name]
    if among is None:
        found = [c for c in found if not c.literal] or found
    found = found or [c for c in columns if c.name.lower() == name.strip().lower()]
    if not found and among is None:
        found = [c for c in columns if str(c.position) == name]
    if len(found) > 1:
        _refuse_duplicates(table, found)
    if len(found) != 1:
        known = listing(c.name or str(c.position) for c in columns)
        taken = any(c.name == name for c in table.columns)
        fault = "is the time or the run" if taken else "is not a column"
        raise table.fault(f"{quote(name)} in {flag(option)} {fault}. Choose from {known}.")
    return found[0]


def _refuse_duplicates(table: Table, columns: list[Column]) -> None:
    others = [c for c in table.columns if c not in columns] if columns else []
    taken = {c.name for c in others}
    for name, count in Counter(c.name for c in columns if c.name).items():
        if count > 1 or (name in taken and not any(c.literal for c in columns if c.name == name)):
            where = " and ".join([str(c.position) for c in table.columns if c.name == name][:2])
            raise table.fault(
                f"columns {where} are both called {quote(name)}. Give each column its own name."
            )


def _could_be_time(column: Column, table: Table, options: Options) -> bool:
    """Whole numbers that lead a table without any names may be seconds."""
    return options.dt is None and not column.name and not any(c.name for c in table.columns)


def _guess_time(table: Table, columns: list[Column], options: Options) -> Column | None:
    stepped = options.dt is not None or table.dt is not None
    ranks = {c: names.time_rank(c.name) for c in columns if kinds.has_content(c) or not stepped}
    ranks |= {c: 2 for c, rank in ranks.items() if rank is None and holds_dates(c)}
    usable = {c: r for c, r in ranks.items() if r is not None and not (stepped and r == 2)}
    best = [c for c, rank in usable.items() if rank == min(usable.values())]
    if len(best) > 1:
        _refuse_duplicates(table, best)
        raise table.fault(
            f"{' and '.join(c.label for c in best[:2])} could each be the time. "
            f"Name one with {flag('time')}."
        )
    first = table.columns[0]
    leads = table.time_may_lead and first in columns and not first.name and not stepped
    if not best and leads and kinds.rises(first, 0.8):
        if kinds.counts_rows(first) and any(kinds.rises(c, 0.8) for c in table.columns[1:2]):
            raise table.fault(
                "column 1 or column 2 could be the time. Give its number with "
                f"{flag('time')}, or the step in seconds with {flag('dt')}."
            )
        best = [first]
    if not best and not stepped:
        known = listing(c.name or str(c.position) for c in table.columns)
        raise table.fault(
            f"there is no time column among {known}. "
            f"Name it with {flag('time')}, or give the step in seconds with {flag('dt')}."
        )
    if best and best[0].name != "t" and ranks.get(best[0]) != 0:
        table.note(f"Took {best[0].label} for the time.")
    return best[0] if best else None


def _guess_runs(table: Table, columns: list[Column], time: Column | None) -> list[Column]:
    """Every column that names runs. Together they tell runs apart, as subject and trial do."""
    named = [c for c in columns if names.means_run(c.name) or names.may_mean_run(c.name)]
    runs = [c for c in named if c.whole or len(c.text_rows) or kinds.comes_in_blocks(c)]
    for column in runs:
        # A value that comes and goes while the clock runs on is as likely a mode as a run.
        returns = len(column.cells.rle()) > column.cells.n_unique()
        if not names.means_run(column.name) and returns and (time is None or kinds.rises(time)):
            raise table.fault(
                f"{column.label} could be a state or tell runs apart. "
                f"Name it with {flag('trajectory')}, or list the states with {flag('states')}."
                if column.count
                else f"{column.label} may tell runs apart. If so, name it with "
                f"{flag('trajectory')}; if not, rename it."
            )
    if runs and [c.name for c in runs] != ["trajectory"]:
        table.note(f"Told runs apart by {listing(c.name for c in runs)}.")
    return runs


def _refuse_labels(table: Table, columns: list[Column]) -> None:
    """Without a clock that starts again, nothing else would keep such runs from being joined."""
    for column in filter(kinds.comes_in_blocks, columns):
        raise table.fault(
            f"{column.label} may tell runs apart. If so, name it with {flag('trajectory')}; "
            f"if not, list the states with {flag('states')}."
        )


def _default_states(
    table: Table, columns: list[Column], counters: list[Column], time: Column | None
) -> list[Column]:
    left_out: dict[str, list[Column]] = {}
    states = []
    for column in columns:
        if reason := kinds.why_no_state(column, table, counters, time):
            left_out.setdefault(reason, []).append(column)
        else:
            states.append(column)
    for reason, group in left_out.items():
        labels = ", ".join(c.label for c in group[:12]) + (" and more" if group[12:] else "")
        lost = reason == "empty" or (reason == "text" and any(c.count for c in group))
        table.note(f"Left out of the states: {labels} ({reason}).", loses_data=lost)
    for column in states:
        if table.time is None and kinds.looks_like_counter(column, table):
            table.note(f"Kept {column.label} as a state, though it counts up by one.")
    if not states:
        raise table.fault(
            f"no column is left for the states among {listing(c.name for c in table.columns)}. "
            f"Add a column of numbers, or name one with {flag('states')}."
        )
    return states
