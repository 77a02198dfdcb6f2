"""Jumps in measured recordings, which are not part of the repository."""

from pathlib import Path

import polars as pl
import pytest

import chyll

DATA = Path(__file__).parents[2] / "shared" / "data"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


@pytest.mark.parametrize("states", [None, ["hip", "stance"]])
def test_the_walker_resets_exactly_where_its_stance_leg_changes(states):
    file = DATA / "compass_walker" / "compass_walker.csv"
    changes = [
        (index, row, row + 1)
        for index, run in enumerate(chyll.read(file, states="outer_leg_stance"))
        for row in (run.x[1:, 0] != run.x[:-1, 0]).nonzero()[0]
    ]
    assert len(changes) == 108
    assert chyll.find_jumps(chyll.read(file, states=states)) == changes


@pytest.mark.parametrize("states", [None, ["x", "y", "z"]])
def test_each_launch_bounces_once(states):
    bounces = pl.read_csv(DATA / "table_tennis" / "launches_index.csv")["bounce_row"]
    jumps = chyll.find_jumps(chyll.read(DATA / "table_tennis" / "launches.csv", states=states))
    hits = [run for run, start, stop in jumps if start - 3 <= bounces[run] <= stop + 3]
    assert sum(hits.count(run) == 1 for run in set(hits)) >= 0.95 * 290
    assert len(jumps) - len(hits) <= 0.1 * 290
