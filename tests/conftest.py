import gc
import os
import sys
import warnings
from importlib.metadata import version
from pathlib import Path
from pkgutil import iter_modules

import pytest
from beartype import BeartypeConf, beartype
from jaxtyping import install_import_hook

import chyll
from chyll.cli.main import main
from chyll.systems.catalogue import record

# Most of the tests' time is compilation, which the options in core/kernel.py shorten. Fits ask for
# them, and this gives them to the rest. An unknown flag ends the process, hence the version.
if version("jaxlib").startswith("0.10."):
    FLAGS = "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=2"
    os.environ.setdefault("XLA_FLAGS", FLAGS)

gc.set_threshold(50_000)  # as the command does

# The shapes and types in these packages' annotations are checked while the tests run.
# Equations have no shapes, and are walked node by node, which the checks would slow many times.
CHECKED = ["core", "latent", "direct", "model"] + [
    f"{package}.{module.name}"
    for package in ("automaton", "automaton.learning")
    for module in iter_modules([Path(chyll.__file__).parent.joinpath(*package.split("."))])
    if module.name not in ("equations", "learning")
]
typechecker = beartype(conf=BeartypeConf(is_pep484_tower=True))
if sys.version_info < (3, 15):  # where the hook of jaxtyping 0.3.11 fails
    install_import_hook([f"chyll.{name}" for name in CHECKED], "conftest.typechecker")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Two halves of like length. Fits within a half share their compilations."""
    fitting = {
        "baselines",
        "cli",
        "control",
        "fit",
        "model",
        "model_file",
        "juggling",
        "inputs",
        "paper",
        "report",
        "routes",
        "stopping",
        "topology",
        "docs",
    }
    for item in items:
        half = "fits" if item.path.stem.removeprefix("test_") in fitting else "parts"
        item.add_marker(pytest.mark.xdist_group(half))


@pytest.fixture(scope="session")
def ball_data():
    return record("ball", runs=100, steps=200, seed=7)


@pytest.fixture(scope="session")
def ball_test():
    return record("ball", runs=16, steps=300, seed=8)


@pytest.fixture(scope="session")
def ball(ball_data):
    return chyll.fit(ball_data, effort="quick", verbose=False)


@pytest.fixture(scope="session")
def automaton_ball(ball_data):
    return chyll.fit(ball_data, route="automaton", effort="quick", verbose=False)


@pytest.fixture
def run_chyll(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["chyll", *line.split()])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            warnings.simplefilter("always", UserWarning)
            main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run
