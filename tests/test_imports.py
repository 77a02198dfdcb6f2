"""What may import what, and what must start without the heavy libraries."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import chyll

SOURCE = Path(chyll.__file__).parent
ROUTES = ["automaton", "latent", "direct"]
LAYERS = ["data", "scoring", "systems", "core", *ROUTES, "model"]
LAYERS += ["analysis", "control", "bench", "cli"]
JAX = {"jax", "jaxlib", "jaxtyping", "equinox", "optax"}


def imports(layer):
    """Each file with each dotted name that it imports, in functions too."""
    for file in (SOURCE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import"
                yield from ((file, f"{node.module}.{alias.name}") for alias in node.names)


def test_every_package_has_its_place():
    assert {file.parent.name for file in SOURCE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_package_imports_only_from_those_above_it(layer):
    # The public names lead to every package.
    barred = [f"chyll.{name}" for name in (*LAYERS[LAYERS.index(layer) + 1 :], *chyll.__all__)]
    if layer in ROUTES:
        barred += [f"chyll.{name}" for name in ROUTES if name != layer]
    if LAYERS.index(layer) < LAYERS.index("core"):
        barred += JAX
    wrong = [
        (file.name, name)
        for file, name in imports(layer)
        if name == "chyll" or any(f"{name}.".startswith(f"{start}.") for start in barred)
    ]
    assert not wrong


def test_only_the_model_itself_reads_its_private_field():
    readers = [file.name for file in SOURCE.rglob("*.py") if b"._fitted" in file.read_bytes()]
    assert readers == ["model.py"]


EVERY_HELP = """
import json, sys, typer
from chyll.cli.main import app, main
for command in ([], *([name] for name in typer.main.get_command(app).commands)):
    sys.argv = ["chyll", *command, "--help"]
    try:
        main()
    except SystemExit as stop:
        assert not stop.code, command
print(json.dumps(list(sys.modules)), file=sys.stderr)
"""


def test_help_for_every_command_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-c", EVERY_HELP], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert " fit [OPTIONS]" in done.stdout
    assert not set(json.loads(done.stderr)) & {*JAX, "numpy", "scipy", "polars", "matplotlib"}
