"""Start-up time, the rate of arithmetic in a fit, and how a fit grows with its data.

Usage: python benchmarks/speed.py [help] [arithmetic] [scaling]
Every fit runs in a new process. Run it on a quiet machine.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

from chyll.machine import in_new_process, machine, peak_megabytes
from chyll.systems.catalogue import record
from chyll.wording import markdown_table


def seconds_of(work: Callable[[], Any], repeats: int) -> list[float]:
    marks = [time.perf_counter()]
    for _ in range(repeats):
        work()
        marks.append(time.perf_counter())
    return np.diff(marks).tolist()


def start_up() -> str:
    rows = [["Command", "Median of 15 (s)"]]
    for line in ("-c pass", "-m chyll --help", "-m chyll fit --help"):
        command = [sys.executable, *line.split()]
        times = seconds_of(lambda c=command: subprocess.run(c, capture_output=True, check=True), 15)
        rows.append([f"python {line}", f"{median(times):.3f}"])
    return markdown_table(rows)


def product_flops(jaxpr: Any) -> int:
    """In matrix products alone. Those in a branch or an open-ended loop are not counted."""
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            terms = np.prod([equation.invars[0].aval.shape[axis] for axis in summed], dtype=int)
            total += 2 * int(terms) * equation.outvars[0].aval.size
        elif inner := equation.params.get("jaxpr", equation.params.get("call_jaxpr")):
            total += equation.params.get("length", 1) * product_flops(inner)
    return total


def watched_fit(system: str, runs: int, effort: str, count: bool) -> dict[str, Any]:
    """Each stage has its calls' times and, with `count`, the FLOP in one call."""
    import equinox as eqx
    import jax

    from chyll.core.training import loop
    from chyll.model import fitting

    real, prepare, times, examples, marks = loop._updated, fitting.learn_members, {}, {}, []

    def timed(members: list, stage: loop.Stage, done: np.ndarray, caution: float) -> Any:
        started = time.perf_counter()
        results = jax.block_until_ready(real(members, stage, done, caution))
        if caution:
            times.setdefault(stage.name, []).append(time.perf_counter() - started)
            examples[stage.name] = members, stage, done, caution
        return results

    def prepared(*arguments: Any) -> Any:
        marks.append(time.perf_counter())
        return prepare(*arguments)

    loop._updated, fitting.learn_members = timed, prepared
    data = record(system, runs=runs, steps=200)
    started = time.perf_counter()
    fitting.fit(data, effort=effort, verbose=False)
    result = {
        "fit": time.perf_counter() - started,
        "preparation": marks[0] - started,
        "megabytes": peak_megabytes(),
        "updates": loop.UPDATES_PER_CALL,
        "times": times,
    }
    if count:
        result["flops"] = {
            name: product_flops(eqx.filter_make_jaxpr(lambda m, r=rest: real(m, *r))(members)[0])
            for name, (members, *rest) in examples.items()
        }
    return result


def product_rate() -> float:
    """The better of JAX and NumPy on large float32 matrices, with all cores."""
    import jax

    matrix = np.random.default_rng(0).random((2048, 2048), np.float32)
    on_device = jax.device_put(matrix)
    ways = (lambda: matrix @ matrix, lambda: (on_device @ on_device).block_until_ready())
    return 2 * 2048**3 / min(min(seconds_of(way, 8)) for way in ways)


def arithmetic() -> str:
    peak = in_new_process(product_rate)
    rows = [["System", "Stage", "Update (ms)", "GFLOP/s", f"Of {peak / 1e9:.0f} GFLOP/s"]]
    for system in ("ball", "walker"):
        fit = in_new_process(watched_fit, system, 800, "default", True)
        rates = {}
        for name, times in fit["times"].items():
            rates[name] = [1e3 * median(times) / fit["updates"], fit["flops"][name] / median(times)]
        whole = sum(fit["flops"][name] * len(times) for name, times in fit["times"].items())
        for name, (update, rate) in {**rates, "whole fit": (None, whole / fit["fit"])}.items():
            each = f"{update:.2f}" if update else ""
            rows.append([system, name, each, f"{rate / 1e9:.1f}", f"{rate / peak:.0%}"])
    return markdown_table(rows)


def scaling() -> str:
    rows = [["Rows", "Preparation (s)", "Whole quick fit (s)", "Memory (MB)", "Update (ms)"]]
    for runs in (500, 5000, 50_000):
        fit = in_new_process(watched_fit, "torus", runs, "quick", False)
        update = 1e3 * median(fit["times"]["latent flow"]) / fit["updates"]
        figures = f"{fit['preparation']:.2f} {fit['fit']:.1f} {fit['megabytes']:.0f} {update:.2f}"
        rows.append([f"{201 * runs:,}", *figures.split()])
    return markdown_table(rows)


def main() -> None:
    parts = {"help": start_up, "arithmetic": arithmetic, "scaling": scaling}
    print(machine())
    for name in sys.argv[1:] or parts:
        print(f"\n{parts[name]()}", flush=True)


if __name__ == "__main__":
    main()
