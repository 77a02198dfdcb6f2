"""LabVIEW's measurement files, in which each segment may have a heading of its own."""

import re
from contextlib import suppress

import polars as pl

from chyll.data.reading.dates import read_dates
from chyll.data.reading.table import Table

_HEADING = re.compile(
    r"(?m)^((?:[A-Z].*\n){0,9}Channels[\t,].*\n(?:.*\n){0,60}?\*+End_of_Header.*\n)(X_Value.*\n)?"
)


def joined_segments(content: bytes, table: Table) -> bytes:
    """`content` with blank lines for the later headings, and their times in the rows."""
    if not content.startswith(b"LabVIEW Measurement") or content.count(b"\nChannels") < 2:
        return content
    top, *parts = _HEADING.split(content.decode())
    headings, titles, segments = parts[::3], parts[1::3], parts[2::3]
    mark = "\t" if "Channels\t" in "".join(headings) else ","

    def stated(key: str) -> list[str]:
        return [re.findall(rf"(?m)^{key}{mark}([^{mark}\n]+)", text)[0] for text in headings]

    with suppress(IndexError, ValueError):  # with no time base, the rows are left as they are
        starts, steps = ([float(s.replace(",", ".")) for s in stated(k)] for k in ("X0", "Delta_X"))
        if len(set(starts)) == 1:
            stamps = read_dates(pl.Series(stated("Date")) + " " + pl.Series(stated("Time")), table)
            starts = ((stamps - stamps[0]) / 1e9 + starts[0]).to_list()
        point = "," if "," in stated("Delta_X")[0] else "."
        for k, segment in enumerate(segments if len(set(starts)) > 1 else []):
            first, *rows = re.split(rf"(?m)^(?={mark}+\S)", segment)
            times = (
                f"{starts[k] + n * steps[k]:.9f}".replace(".", point) for n in range(len(rows))
            )
            segments[k] = first + "".join(map(str.__add__, times, rows))
    for k, (heading, title) in enumerate(zip(headings, titles, strict=True)):
        text = heading + (title or "")
        segments[k] = (
            "\n" * text.count("\n") if k and title in (titles[0], None) else text
        ) + segments[k]
    return (top + "".join(segments)).encode()
