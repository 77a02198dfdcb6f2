"""Files that hold different sensors of the same runs, joined by their times."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations

import numpy as np
import polars as pl

from chyll.data.origins import Provenance
from chyll.data.reading.clock import Clock
from chyll.data.reading.holes import filled_runs
from chyll.data.reading.merging import Part
from chyll.data.reading.options import Options
from chyll.data.reading.origins import as_label
from chyll.data.reading.roles import Roles, assign_roles
from chyll.data.reading.runs import ordered_rows
from chyll.data.reading.table import Column, Note, Table
from chyll.errors import InputError
from chyll.wording import counted, flag, listing, quote


@dataclass(frozen=True)
class _Sensor:
    """One file's `columns`. `runs` has the rows under each label, or under () if it has none."""

    table: Table
    columns: dict[str, Column]
    inputs: list[str]
    clock: Clock
    runs: dict[tuple, np.ndarray]


def join_sensors(tables: Iterable[Table], options: Options) -> Part | None:
    """None unless the files have clocks, and any two have all the same columns or none."""
    sensors: list[_Sensor] = []
    for table in tables:
        if not (sensor := _sensor(table, options)):
            return None
        sensors.append(sensor)
    kinds = {frozenset(sensor.columns) for sensor in sensors}
    if len(kinds) < 2 or any(one & other for one, other in combinations(kinds, 2)):
        return None
    states, inputs = _chosen(sensors, options)
    labels = _shared_runs(sensors)
    pieces = [
        (k, s, s.runs[label]) for k, label in enumerate(labels) for s in sensors if label in s.runs
    ]
    run = np.concatenate([np.full(len(rows), k) for k, _, rows in pieces])
    t = np.concatenate(_on_one_clock([(sensor.clock, rows) for _, sensor, rows in pieces]))

    def joined(name: str) -> Column:
        values = [
            sensor.columns[name].values[rows] if name in sensor.columns else np.nan * rows
            for _, sensor, rows in pieces
        ]
        cells = pl.Series(np.concatenate(values), nan_to_null=True)
        return Column(name, 0, cells, cells)

    roles = Roles(None, [], None, list(map(joined, states)), list(map(joined, inputs)))
    clock = Clock(t, np.ones(len(t), bool), Fraction(1), any(s.clock.from_start for s in sensors))
    rows = np.lexsort((t, run))
    runs = filled_runs(roles, clock, rows, np.diff(run[rows], prepend=-1) != 0)
    if lost := set(range(len(labels))) - {run[own[0]] for own in runs.values()}:
        raise _no_overlap(sensors, labels[min(lost)])
    origins = [Provenance("", "/".join(labels[run[own[0]]])) for own in runs.values()]
    return replace(_part(sensors, list(runs), states, inputs), origins=origins)


def _sensor(table: Table, options: Options) -> _Sensor | None:
    """The columns that the user named are looked for in whichever file has them."""
    have = {column.name.lower() for column in table.columns}

    def own(names: list[str] | None) -> list[str] | None:
        return names and [name for name in names if name.strip().lower() in have]

    choice = replace(options, states=own(options.states), inputs=own(options.inputs))
    roles = assign_roles(table, choice, needs_states=False)
    if not (roles.time and (roles.states or roles.inputs)) or (options.dt and not options.time):
        return None
    clock, rows, starts = ordered_rows(table, roles, options)
    runs: dict[tuple, np.ndarray] = {}
    for part in np.split(rows, np.flatnonzero(starts)[1:]) if len(rows) else []:
        firsts = ((c.cells[int(part[0])], c.numbers[int(part[0])]) for c in roles.runs)
        label = tuple(as_label(cell if number is None else number) for cell, number in firsts)
        if label in runs:
            return None
        if clock.present[part].any():
            runs[label] = part[clock.present[part]]
    columns = {column.name: column for column in (*roles.states, *roles.inputs)}
    return _Sensor(table, columns, [c.name for c in roles.inputs], clock, runs) if runs else None


def _chosen(sensors: list[_Sensor], options: Options) -> tuple[list[str], list[str]]:
    every = list(dict.fromkeys(name for sensor in sensors for name in sensor.columns))

    def find(name: str, option: str) -> str:
        found = [name] if name in every else [n for n in every if n.lower() == name.strip().lower()]
        if len(found) != 1:
            columns = dict.fromkeys(c.name for sensor in sensors for c in sensor.table.columns)
            raise InputError(
                f"{quote(name)} in {flag(option)} is not a column of exactly one sensor's files. "
                f"Choose from {listing(columns)}."
            )
        return found[0]

    inputs = list(dict.fromkeys(name for sensor in sensors for name in sensor.inputs))
    inputs = [find(name, "inputs") for name in options.inputs or inputs]
    states = [find(name, "states") for name in options.states or every if name not in inputs]
    if not states:
        raise InputError(f"Every column is in {flag('inputs')}. Leave at least one for a state.")
    return states, inputs


def _shared_runs(sensors: list[_Sensor]) -> list[tuple]:
    """Each run must be in exactly one file of each sensor."""
    remedy = "To join sensors of several runs, label the runs alike in every file, in a run column."
    for one, other in combinations(sensors, 2):
        if {*one.columns} == {*other.columns} and one.runs.keys() & other.runs.keys():
            raise InputError(
                f"{one.table.source} and {other.table.source} both hold {listing(one.columns)}, "
                f"and nothing shows which of the other files goes with which. {remedy}"
            )
    labels = list(dict.fromkeys(label for sensor in sensors for label in sensor.runs))
    for sensor in sensors:
        own = {k for other in sensors if {*other.columns} == {*sensor.columns} for k in other.runs}
        for label in (label for label in labels if label and label not in own):
            raise InputError(
                f"{sensor.table.source}: {listing(sensor.columns)} has no run {listing(label)}, "
                f"which another file has. {remedy}"
            )
    return labels


def _on_one_clock(pieces: list[tuple[Clock, np.ndarray]]) -> list[np.ndarray]:
    """In seconds. Fine stamps are counted from a whole second, so that they lose nothing."""
    clock, rows = next((piece for piece in pieces if piece[0].from_start), pieces[0])
    origin = int(clock.ticks[rows[0]].item() * clock.unit) if clock.from_start else 0
    times = []
    for clock, rows in pieces:
        zero = round(origin / clock.unit)
        rest = float(zero * clock.unit - origin) + clock.start
        times.append(Clock(clock.ticks - zero, clock.present, clock.unit, start=rest).seconds(rows))
    return times


def _no_overlap(sensors: list[_Sensor], label: tuple) -> InputError:
    spans = []
    for sensor in (sensor for sensor in sensors if label in sensor.runs):
        t = replace(sensor.clock, from_start=False).seconds(sensor.runs[label][[0, -1]])
        spans.append(f"{sensor.table.source} runs from {t[0]:.12g} to {t[1]:.12g} s")
    return InputError(
        f"The files hold different columns, but do not overlap in time: {', and '.join(spans)}. "
        "Put sensors of one run on one clock, or give separate runs the same columns."
    )


def _part(sensors: list[_Sensor], runs: list, states: list[str], inputs: list[str]) -> Part:
    tables = [sensor.table for sensor in sensors]
    notes = [Note(f"{t.source}: {n.text}", n.loses_data) for t in tables for n in t.notes]
    text = f"Joined {counted(len(tables), 'file')} by time, as sensors of the same runs."
    logged = sum(len(rows) * len(s.columns) for s in sensors for rows in s.runs.values())
    kept = sum(map(len, runs)) * len({name for sensor in sensors for name in sensor.columns})
    if changed := logged != kept or not all(run.known.all() for run in runs):
        text += " The rows are those of the fastest while all run, with the others interpolated."
    notes.append(Note(text, loses_data=changed))
    layout = [f"{topic}: {fact} ({t.source})" for t in tables for topic, fact in t.layout.items()]
    columns = {name: column for sensor in sensors for name, column in sensor.columns.items()}
    units = {name: columns[name].unit for name in states if columns[name].unit}
    return Part(tables[0].source, runs, states, inputs, set(columns), notes, layout, units, {}, [])
