"""Time and peak memory of `chyll.read` on a long CSV file, beside a bare `polars.read_csv`.

    python benchmarks/reading.py [ROWS ...] [--dialect plain|comma|spaces|comments]

The file has a run, a time and six states at full precision, about 130 bytes a row. Each reader
runs in a fresh process, and its imports are not timed. Needs Linux or macOS.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from chyll.data.reading import read

RUN_ROWS, BLOCK_ROWS = 1000, 100_000
# The separator, the decimal mark, and a line between blocks of rows.
DIALECTS = {
    "plain": (",", ".", ""),
    "comma": (";", ",", ""),
    "spaces": (" ", ".", ""),
    "comments": (",", ".", "# pause\n"),
}


def write_table(path: Path, rows: int, dialect: str) -> None:
    separator, mark, between = DIALECTS[dialect]
    rng = np.random.default_rng(0)
    with path.open("w") as stream:
        for start in range(0, rows, BLOCK_ROWS):
            run, step = np.divmod(np.arange(start, min(start + BLOCK_ROWS, rows)), RUN_ROWS)
            states = {name: rng.normal(size=len(run)) for name in ("x", "y", "z", "vx", "vy", "vz")}
            block = pl.DataFrame({"run": run, "time": step / 100, **states})
            text = block.write_csv(separator=separator, include_header=not start)
            stream.write(text.replace(".", mark) + between)


def measure(reader: str, path: str, dialect: str) -> dict[str, float]:
    separator, mark, between = DIALECTS[dialect]
    wall, cpu = time.perf_counter(), time.process_time()
    if reader == "chyll":
        rows = sum(map(len, read(path)))
    else:
        prefix = between[:1] or None
        rows = len(
            pl.read_csv(path, separator=separator, decimal_comma=mark == ",", comment_prefix=prefix)
        )
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return {"rows": rows, "wall": wall, "cpu": cpu, "peak": megabytes}


def in_fresh_process(reader: str, path: Path, dialect: str) -> dict[str, float]:
    command = [sys.executable, __file__, "--dialect", dialect, "--measure", reader, str(path)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", type=int, default=[1_000_000, 5_000_000])
    parser.add_argument("--dialect", choices=DIALECTS, default="plain")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(*arguments.measure, arguments.dialect)))
        return
    print(f"{'rows':>11} {'reader':>7} {'wall s':>8} {'CPU s':>8} {'peak MB':>8}")
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "runs.csv"
            write_table(path, rows, arguments.dialect)
            bare, ours = (in_fresh_process(r, path, arguments.dialect) for r in ("polars", "chyll"))
        if not bare["rows"] == ours["rows"] == rows:
            sys.exit(f"Wrote {rows} rows, but read {bare['rows']} and {ours['rows']}.")
        ratio = {key: ours[key] / bare[key] for key in ours}
        for name, row in (("polars", bare), ("chyll", ours), ("ratio", ratio)):
            print(f"{rows:>11,} {name:>7} {row['wall']:8.2f} {row['cpu']:8.2f} {row['peak']:8.1f}")


if __name__ == "__main__":
    main()
