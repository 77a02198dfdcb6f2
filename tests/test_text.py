"""Names of columns and files stay text, wherever they are written."""

import csv
import io
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from parts import changed

import chyll
from chyll.cli.printing import note, show_table
from chyll.model.summary import summary

# Clears the screen, sets the window's title, forges a line, reverses the text, and is markup.
NASTY = "\x1b[2J\x1b]0;title\x07\x9b1m\nFORGED\r\u202e[/bold][red]$x^$<b>"
NAMES = [f"=1+1{NASTY}", f"\r@SUM(A1){NASTY}"]
STEM = NASTY.replace("/", "")


def assert_shown_as_text(text):
    assert all(line.isprintable() and not line.startswith("FORGED") for line in text.split("\n"))
    assert "\\x1b[2J" in text and "[red]" in text


class Words(str):
    """A command line whose arguments hold white space."""

    def split(self):
        return super().split("|")


@pytest.fixture
def files(tmp_path):
    """A model, and a recording with a hole and a column of text."""
    model = chyll.load(Path(__file__).parent / "fixtures" / "format1-chart.chyll")
    scores = replace(model.held_out, per_state=dict.fromkeys(NAMES, 1.0))
    changed(model, state_names=NAMES, held_out=scores).save(tmp_path / f"{STEM}.chyll")
    t = np.arange(60) * 0.01
    states = {f"'{NAMES[0]}": 1 + t, f"'{NAMES[1]}": np.where(t == t[5], np.nan, np.cos(t))}
    frame = pl.DataFrame({"trajectory": 0 * t, "t": t, **states, NASTY: [NASTY] * len(t)})
    frame.write_parquet(tmp_path / f"{STEM}.parquet")
    frame.drop("t").write_parquet(tmp_path / f"{STEM}-timeless.parquet")
    return tmp_path / f"{STEM}.chyll", tmp_path / f"{STEM}.parquet"


def test_names_stay_text_in_commands_and_the_files_they_write(files, run_chyll):
    model, data = files
    for line, status in [
        (f"inspect|{data}", 0),
        (f"evaluate|{model}|{data}", 0),
        (f"predict|{model}|{data}|-o|{STEM}.csv", 0),
        (f"predict|{model}|--x0|99,99|--duration|0.1|-o|far.npz", 0),
        (f"predict|{model}|--x0|1|--duration|0.1", 2),
        (f"predict|{data}|{data}", 2),
        (f"inspect|{STEM}-timeless.parquet", 2),
        (f"inspect|{data}|--angles|{NASTY}", 2),
        (f"fit|{data}|--history|50|-o|{STEM}/model.chyll", 2),
        (f"bench|compare|{data}|--effort|{NASTY}", 2),
    ]:
        printed = run_chyll(Words(line), status)
        assert_shown_as_text(printed.out + printed.err)
    with Path(f"{STEM}.csv").open(encoding="utf-8", newline="") as table:
        assert next(csv.reader(table))[2:] == [f"'{name}" for name in NAMES]
    assert chyll.read(f"{STEM}.csv").state_names == chyll.read("far.npz").state_names == NAMES


def test_names_stay_text_in_what_the_library_says(files):
    model = chyll.load(files[0])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = chyll.read([files[1], pl.read_parquet(files[1].read_bytes())])
        model.predict([99, 99], [0, 0.01])
    said = [
        data,
        model,
        summary(model),
        "\n".join(data.notes),
        caught[0].message,
        caught[-1].message,
    ]
    for fault in (
        lambda: chyll.read(files[1], states="none"),
        lambda: chyll.read(files[1], states=NASTY),
        lambda: chyll.fit(data, angles="none"),
        lambda: chyll.load(files[1]),
        lambda: model.predict([1], [0, 1]),
        lambda: model.save(files[1] / "model.chyll"),
    ):
        with pytest.raises(chyll.InputError) as error:
            fault()
        said.append(error.value)
    for thing in said:
        assert_shown_as_text(str(thing))


def test_a_terminal_gets_escapes_and_a_pipe_gets_the_bytes(monkeypatch):
    def printed(show, terminal):
        stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
        stream.isatty = lambda: terminal
        for name in ("stdout", "stderr"):
            monkeypatch.setattr(sys, name, stream)
        show("θ,\x1b[2J\u202e\r\n")
        return stream.buffer.getvalue()

    assert printed(show_table, terminal=False) == "θ,\x1b[2J\u202e\r\n".encode()
    assert printed(show_table, terminal=True) == rb"\u03b8,\x1b[2J\u202e\r" + b"\n"
    assert printed(note, terminal=False) == rb"\u03b8,\x1b[2J\u202e\r" + b"\n\n"
