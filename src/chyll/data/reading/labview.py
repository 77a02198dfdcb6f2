"""LabVIEW's measurement files, in which each segment may have a heading of its own."""

import re
from contextlib import suppress

import polars as pl

from chyll.data.reading.dates import read_dates
from chyll.data.reading.table import Table

_HEADING = r"(?m)^((?:[A-Z].*\n){0,9}Channels[\t,].*\n(?:.*\n){0,60}?\*+End_of.*\n)(X_Value.*\n|)"


def joined_segments(content: bytes, table: Table) -> bytes:
    """`content` with blank lines for the later headings, and their times in the rows."""
    if not content.startswith(b"LabVIEW Measurement") or content.count(b"\nChannels") < 2:
        return content
    parts, mark = re.split(_HEADING, content.decode()), "\t" if b"Channels\t" in content else ","

    def stated(key: str) -> list[str]:
        return [re.findall(rf"(?m)^{key}{mark}([^{mark}\n]+)", text)[0] for text in parts[1::3]]

    with suppress(IndexError, ValueError):  # with no time base, the rows are left as they are
        starts, steps = ([float(s.replace(",", ".")) for s in stated(k)] for k in ("X0", "Delta_X"))
        if len(set(starts)) == 1:
            stamps = read_dates(pl.Series(stated("Date")) + " " + pl.Series(stated("Time")), table)
            starts = ((stamps - stamps[0]) / 1e9 + starts[0]).to_list()
        point = "," if "," in stated("Delta_X")[0] else "."
        for k, start in enumerate(starts if len(set(starts)) > 1 else []):
            first, *rows = re.split(rf"(?m)^(?={mark}+\S)", parts[3 * k + 3])
            times = (f"{start + n * steps[k]:.9f}".replace(".", point) for n in range(len(rows)))
            parts[3 * k + 3] = first + "".join(map(str.__add__, times, rows))
    for k in (k for k in range(4, len(parts), 3) if parts[k + 1] in (parts[2], "")):
        parts[k : k + 2] = ["\n" * part.count("\n") for part in parts[k : k + 2]]
    return "".join(parts).encode()
