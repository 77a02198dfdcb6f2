"""Whole `chyll fit` processes beside those of an earlier commit: their time and peak memory.

Usage: python benchmarks/versus.py [COMMIT] [ROUNDS]
Run it in a clone, on a quiet Linux or macOS machine. Both sides use the installed dependencies.
"""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from chyll.data.writing import write
from chyll.machine import machine
from chyll.systems.catalogue import record
from chyll.wording import markdown_table

ROOT = Path(__file__).parents[1]
SIZES = {
    "ball": {"runs": 800, "steps": 200},
    "walker": {"runs": 800, "steps": 200},
    "hopper": {"runs": 20, "steps": 500, "noise": 0.01},
}


def fit(source: Path, data: Path, *options: str) -> tuple[float, float, float]:
    """The seconds from start to exit, the peak in megabytes, and the held-out MSE."""
    output = data.with_suffix(".chyll")
    command = [sys.executable, "-m", "chyll", "fit", str(data), "-o", str(output), "--json"]
    started = time.perf_counter()
    with subprocess.Popen(
        [*command, *options],
        env=os.environ | {"PYTHONPATH": str(source)},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        scores = json.load(process.stdout)
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - started, peak / 1e6, scores["mse"]


def main(commit: str = "88d7f71", rounds: str = "3") -> None:
    rows = [["System", "Fit", "Time (s)", "Times as fast", "Peak (MB)", "Share", "Held-out MSE"]]
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        fits = {
            commit: (Path(folder, "src"),),
            "default": (ROOT / "src",),
            "--route automaton": (ROOT / "src", "--route", "automaton"),
        }
        for source, *_ in fits.values():
            compileall.compile_dir(source, quiet=1)  # as an install does
        for system, size in SIZES.items():
            write(record(system, **size), data := Path(folder, f"{system}.csv"))
            # In turns, so that a slow spell of the machine falls on all alike.
            turns = [
                [fit(source, data, *options) for source, *options in fits.values()]
                for _ in range(int(rounds))
            ]
            results = [
                list(map(median, zip(*own, strict=True))) for own in zip(*turns, strict=True)
            ]
            for name, (seconds, peak, mse) in zip(fits, results, strict=True):
                speed, share = results[0][0] / seconds, peak / results[0][1]
                figures = f"{seconds:.1f} {speed:.2f} {peak:.0f} {share:.0%} {mse:.2g}"
                rows.append([system, name, *figures.split()])
    print(f"Medians of {rounds}; {machine()}.\n\n{markdown_table(rows)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
