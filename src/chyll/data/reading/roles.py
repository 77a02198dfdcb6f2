"""Which columns are the time, the run, the states and the inputs."""

from collections import Counter
from dataclasses import dataclass

from chyll.data.reading import kinds, names
from chyll.data.reading.numerals import check_numbers
from chyll.data.reading.options import Options
from chyll.data.reading.states import default_states
from chyll.data.reading.table import Column, Table
from chyll.data.reading.timing import guess_time
from chyll.wording import counted, flag, listing, quote

_STATES, _RUNS = flag("states"), flag("trajectory")
_WHICH = f"If so, name it with {_RUNS}; if not, list the states with {_STATES}."


@dataclass(frozen=True)
class Roles:
    time: Column | None
    runs: list[Column]
    counter: Column | None
    states: list[Column]
    inputs: list[Column]


def assign_roles(table: Table, options: Options, needs_states: bool = True) -> Roles:
    """Apply the user's choices, then the file's own, and guess the rest."""
    time = table.time if options.time is None else _find(table, options.time, "time")
    label = options.trajectory
    run = table.run if label is None else _find(table, label, "trajectory")
    if time is run and time is not None:
        time, run = (time, None) if options.time is not None else (None, run)
    free = [c for c in table.columns if c not in (time, run) and (c.name or kinds.has_content(c))]
    guessable = [c for c in free if not c.literal and c.name not in options.data_names]

    counters = [c for c in guessable if kinds.is_counter(c, table, run)]
    # Whole numbers that lead a table without any names may be seconds.
    if options.dt or table.steps or any(c.name for c in table.columns):
        guessable = [c for c in guessable if c not in counters or names.seconds_in(c.name)]
    time = time or guess_time(table, guessable, options)
    runs = [run] if run else _guess_runs(table, [c for c in guessable if c is not time], time)
    counters = [c for c in counters if c is not time]
    overruled = [c for c in (table.time, table.run) if c and c.name not in options.data_names]
    free = [c for c in free if c not in (time, *runs, *overruled)]
    if time and time.name and not table.time:  # instruments repeat the clock beside each channel
        free = [c for c in free if c.name != time.name or not c.cells.equals(time.cells)]
    labels = ", ".join(c.label for c in runs)
    table.layout.setdefault("Runs", f"by {labels}" if runs else "no column")

    unnamed = [c for c in free if not c.name and c.count and c not in counters]
    unnamed = [c for c in unnamed if not kinds.is_setting(c, table, time)]
    if unnamed and not all(c.literal for c in unnamed):
        table.note(f"Numbered {counted(len(unnamed), 'column')} without a name, from x0.")
    for k, column in enumerate(unnamed):
        column.name = f"x{k}"
    _refuse_duplicates(table, free if options.states is None else [])
    inputs = table.inputs
    if options.inputs is not None:
        inputs = [_find(table, name, "inputs", free) for name in options.inputs]
    if options.states is None:
        rest = [c for c in free if c not in (*inputs, *table.inputs)]
        states = default_states(table, rest, counters, time)
        if needs_states and not states:
            fault = f"no column is left among {listing(c.name for c in table.columns)}"
            raise table.fault(f"{fault} for the states. Add one, or name one with {_STATES}.")
        # Without a clock that starts again, nothing else would keep such runs from being joined.
        for column in [] if time or runs or counters else rest:
            if column not in states and kinds.comes_in_blocks(column):
                raise table.fault(f"{column.label} may tell runs apart. {_WHICH}")
    else:
        states = [_find(table, name, "states", free) for name in options.states]
        inputs = [c for c in inputs if c not in states]
    for column, count in Counter([*states, *inputs]).items():
        if count > 1:
            raise table.fault(f"{column.label} is given twice in {_STATES} and {flag('inputs')}.")
        check_numbers(table, column, f", or choose other columns with {_STATES}")
    counter = max(counters, key=lambda column: names.means_frame(column.name), default=None)
    return Roles(time, runs, counter, states, inputs)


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
    taken = {c.name for c in table.columns if c not in columns}
    for name, count in Counter(c.name for c in columns if c.name).items():
        if count > 1 or (name in taken and not any(c.literal for c in columns if c.name == name)):
            where = " and ".join([str(c.position) for c in table.columns if c.name == name][:2])
            fault = f"columns {where} are both called {quote(name)}. Give each its own name"
            raise table.fault(f"{fault}, or count the rows of names with {flag('header_rows')}.")


def _guess_runs(table: Table, columns: list[Column], time: Column | None) -> list[Column]:
    """Every column that names runs. Together they tell runs apart, as subject and trial do."""
    named = [c for c in columns if names.labels(c.name)]
    runs = [c for c in named if c.whole or len(c.text_rows) or kinds.comes_in_blocks(c)]
    for column in runs:
        # A value that comes and goes while the clock runs on is as likely a mode as a run.
        returns = len(column.cells.rle()) > column.cells.n_unique()
        if not names.means_run(column.name) and returns and (time is None or kinds.rises(time)):
            fault = "could be a state or tell" if column.count else "may tell"
            remedy = f"list the states with {_STATES}" if column.count else "rename it"
            raise table.fault(f"{column.label} {fault} runs apart. Use {_RUNS}, or {remedy}.")
    if runs and [c.name for c in runs] != ["trajectory"]:
        table.note(f"Told runs apart by {listing(c.name for c in runs)}.")
    return runs
