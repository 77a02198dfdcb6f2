"""The rows with empty cells, which a run does not show and a fit still uses."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from chyll.data.filling import fill
from chyll.data.reading.clock import Clock
from chyll.data.reading.gaps import find_gaps
from chyll.data.reading.roles import Roles
from chyll.data.reading.table import Column, Marks, Rows
from chyll.data.record import Record
from chyll.data.trajectory import Trajectory, with_record

Runs = dict[Trajectory, Rows]  # each with its rows in the table


def carry_incomplete(runs: Runs, roles: Roles, clock: Clock, rows: Rows, starts: Marks) -> None:
    """Give each of the `runs` the rows around its own.

    `rows` are all that have a time and a value, with the `starts` of the table's runs. Where one
    of those was split, the rows between two pieces are parted at their longest step.
    """
    place = np.zeros(len(clock.ticks), int)
    place[rows] = np.arange(len(rows))
    bounds, source = np.append(np.flatnonzero(starts), len(rows)), np.cumsum(starts) - 1
    ends = place[[own[[0, -1]] for own in runs.values()]]
    firsts, stops = bounds[source[ends[:, 0]]], bounds[source[ends[:, 0]] + 1]
    for k in np.flatnonzero(np.diff(source[ends[:, 0]]) == 0):
        steps = np.diff(clock.ticks[rows[ends[k, 1] : ends[k + 1, 0] + 1]])
        stops[k] = firsts[k + 1] = ends[k, 1] + 1 + steps.argmax()
    for (run, own), first, stop in zip(runs.items(), firsts, stops, strict=True):
        if stop - first > len(run):
            record = _record(roles, clock, rows[first:stop], origin=own[0])[0]
            shown = np.searchsorted(record.t, run.t)
            record.x[shown], record.u[shown] = matrix(roles.states, own), matrix(roles.inputs, own)
            with_record(run, record)


def filled_runs(roles: Roles, clock: Clock, rows: Rows, starts: Marks) -> Runs:
    """Runs with interpolated values, and their rows, for sensors that share no rows."""
    bounds = np.append(np.flatnonzero(starts), len(rows))
    sources = [rows[first:stop] for first, stop in pairwise(bounds)]
    logged = [_record(roles, clock, own, origin=own[0]) for own in sources]
    runs: Runs = {}
    for run, (_, own) in zip(fill([r for r, _ in logged]) if logged else [], logged, strict=True):
        if run:
            gaps = np.flatnonzero(find_gaps(run.t, np.arange(len(run)) == 0))
            for a, b in (ends for ends in pairwise([0, *gaps, len(run)]) if ends[1] - ends[0] > 1):
                runs[replace(run[a:b], t=clock.seconds(own[run.rows[a:b]]))] = own[run.rows[a:b]]
    return runs


def _record(roles: Roles, clock: Clock, rows: Rows, origin: int) -> tuple[Record, np.ndarray]:
    """Rows with the same time become one, with each column's first value. Also their first rows."""
    t, cells = clock.seconds(np.r_[origin, rows])[1:], matrix(roles.states + roles.inputs, rows)
    firsts = np.flatnonzero(np.diff(t, prepend=-np.inf) > 0)
    if len(firsts) < len(rows):
        places = np.where(np.isnan(cells), len(rows), np.arange(len(rows))[:, None])
        padded = np.vstack([cells, np.full(cells.shape[1], np.nan)])
        cells = np.take_along_axis(padded, np.minimum.reduceat(places, firsts), axis=0)
    return Record(t[firsts], *np.hsplit(cells, [len(roles.states)])), rows[firsts]


def matrix(columns: list[Column], rows: Rows) -> np.ndarray:
    return np.column_stack([c.values[rows] for c in columns] or [np.empty((len(rows), 0))])
