"""How well a rig is predicted from one record of its input and its sensor."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chyll.data.reading import read
from chyll.errors import InputError
from chyll.machine import machine
from chyll.model.fitting import fit
from chyll.model.model import parts_of
from chyll.model.scores import rival_paths
from chyll.wording import markdown_table

_SEEDS = 3
_TRAINING, _TEST = "_train.csv", "_test.csv"
# The rows of a test record that the public benchmarks disclose, and those of any other.
_KNOWN = {"cascade": 50, "positioner": 20, "drives_low": 10, "drives_high": 10}
_USUALLY_KNOWN = 20
_HEADER = ["Record", "RMSE", "Worst seed", "Linear rival", "In 90% intervals", "Route", "Fit (s)"]


@dataclass(frozen=True)
class Result:
    """Errors are in the units of the file. `covered` is a share of the predicted rows."""

    record: str
    seed: int
    rmse: float
    linear_rmse: float
    covered: float
    route: str
    fit_seconds: float


@dataclass(frozen=True)
class RecordsReport:
    effort: str
    machine: str
    results: list[Result]

    def __str__(self) -> str:
        names = dict.fromkeys(result.record for result in self.results)
        rows = [_row([own for own in self.results if own.record == name]) for name in names]
        return f"Effort {self.effort}; {self.machine}.\n\n{markdown_table([_HEADER, *rows])}"


def _row(seeds: list[Result]) -> list[str]:
    def median(field: str) -> float:
        return float(np.median([getattr(result, field) for result in seeds]))

    return [
        ascii(seeds[0].record).replace("|", r"\|"),
        f"{median('rmse'):.3g}",
        f"{max(result.rmse for result in seeds):.3g}",
        f"{median('linear_rmse'):.3g}",
        f"{median('covered'):.0%}",
        ", ".join(dict.fromkeys(result.route for result in seeds)),
        f"{median('fit_seconds'):.0f}",
    ]


def run_records(
    folder: Path, effort: str, quick: bool, tell: Callable[[str], None]
) -> RecordsReport:
    """Each NAME_train.csv is fitted with the default route, and its NAME_test.csv run free."""
    names = sorted(path.name.removesuffix(_TRAINING) for path in folder.glob(f"*{_TRAINING}"))
    if not names or not all((folder / f"{name}{_TEST}").is_file() for name in names):
        raise InputError(
            f"{str(folder)!r} is not a folder of records. Give one with NAME{_TRAINING} and "
            f"NAME{_TEST} for each rig, in which the input is called u."
        )
    results = []
    for name in names:
        for seed in range(1 if quick else _SEEDS):
            results.append(_measure(folder, name, seed, effort))
            tell(f"{name!r}, seed {seed}: {results[-1].rmse:.3g}")
    return RecordsReport(effort, machine(), results)


def _measure(folder: Path, name: str, seed: int, effort: str) -> Result:
    training = read(folder / f"{name}{_TRAINING}", inputs=["u"])
    runs = read(folder / f"{name}{_TEST}", states=training.state_names, inputs=["u"]).runs
    known, started = _KNOWN.get(name, _USUALLY_KNOWN), time.perf_counter()
    if not (runs := tuple(run for run in runs if len(run) > known)):
        raise InputError(f"The test record of {name!r} needs more than {known} rows.")
    model = fit(training, history=known, seed=seed, effort=effort, verbose=False)
    seconds, fitted = time.perf_counter() - started, parts_of(model)
    asked = [(run[:known], run.t[known - 1 :], run[known - 1 :].u) for run in runs]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        own = [(model.forecast(*one), *model.predict_interval(*one)) for one in asked]
    linear = rival_paths(runs, fitted.predictor, fitted.memory)["linear"]
    path, low, high, rival = (
        np.concatenate([rows[1:] for rows in kind]) for kind in (*zip(*own, strict=True), linear)
    )
    truth = np.concatenate([run.x[known:] for run in runs])
    rmse, linear_rmse = (float(np.sqrt(np.mean((guess - truth) ** 2))) for guess in (path, rival))
    covered = float(np.mean((low <= truth) & (truth <= high)))
    return Result(name, seed, rmse, linear_rmse, covered, model.route, seconds)
