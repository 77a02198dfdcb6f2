"""Install chyll outside the checkout, from a wheel and from a git URL, and use it there.

    python benchmarks/install.py [PYTHON]

The wheel is built from the files as they are, and the git URL gives the last commit. Each goes
into a new environment of PYTHON, without extras. The exit status is 1 if any check fails.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
MODEL, DATA = "chyll-demo/ball.chyll", "runs.csv"
NEEDING_EXTRAS = {
    "control": "juggle",
    "topology": f"topology {MODEL} {DATA}",
    "export": f"export {MODEL} -o ball.onnx",
    # The extra is missed before any address is looked at.
    "cluster": f"bench compare {DATA} --quick --scheduler none",
}
VERSIONS = (
    "import platform, importlib.metadata as m; "
    "print('Python', platform.python_version(), 'and JAX', m.version('jax'))"
)

Checks = Iterator[tuple[str, str]]  # what was checked, and what is wrong with it, if anything


def run(folder: Path, *command: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if check and done.returncode:
        sys.exit(f"Failed: {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done


def new_environment(python: str, folder: Path, requirement: str | Path) -> Path:
    """Returns the folder of its programs."""
    folder.mkdir()
    run(folder, python, "-m", "venv", "venv")
    programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(folder, programs / "python", "-m", "pip", "install", "--no-compile", requirement)
    return programs


def differences(found: set[str], wanted: set[str]) -> str:
    parts = {"lacks": wanted - found, "has the stray": found - wanted}
    return "; ".join(f"{verb} {sorted(names)}" for verb, names in parts.items() if names)


def check_contents(wheel: Path, sdist: Path) -> Checks:
    tracked = set(run(CHECKOUT, "git", "ls-files").stdout.splitlines())
    package = {name.removeprefix("src/") for name in tracked if name.startswith("src/")}
    with zipfile.ZipFile(wheel) as archive:
        found = {name for name in archive.namelist() if ".dist-info/" not in name}
    yield f"the wheel holds the package's {len(package)} files", differences(found, package)
    with tarfile.open(sdist) as archive:
        found = {name.partition("/")[2] for name in archive.getnames()} - {"PKG-INFO", ".gitignore"}
    visible = {name for name in tracked if not name.startswith(".")}
    yield f"the sdist holds the project's {len(visible)} files", differences(found, visible)


def check_demo(programs: Path, folder: Path, source: str) -> Checks:
    versions = run(folder, programs / "python", "-c", VERSIONS).stdout.strip()
    start = time.monotonic()
    run(folder, programs / "chyll", "demo", "--effort", "quick")
    seconds = time.monotonic() - start
    written = {file.name for file in (folder / "chyll-demo").iterdir()}
    what = f"the demo runs from {source}, on {versions}, in {seconds:.0f} s"
    yield what, differences(written, {"ball.chyll", "ball.png"})


def check_extras(programs: Path, folder: Path) -> Checks:
    run(folder, programs / "chyll", "simulate", "ball", "--runs", "20", "-o", DATA)
    for extra, line in NEEDING_EXTRAS.items():
        done = run(folder, programs / "chyll", *line.split(), check=False)
        named = f'pip install ".[{extra}]"' in done.stderr and "Traceback" not in done.stderr
        fault = "" if named and done.returncode == 2 else f"status {done.returncode}: {done.stderr}"
        yield f"chyll {line.split()[0]} asks for the extra {extra}", fault


def check_all(python: str, scratch: Path) -> Checks:
    builder = new_environment(python, scratch / "build", "build")
    run(scratch, builder / "python", "-m", "build", "--outdir", scratch, CHECKOUT)
    (wheel,), (sdist,) = scratch.glob("*.whl"), scratch.glob("*.tar.gz")
    yield from check_contents(wheel, sdist)
    programs = new_environment(python, scratch / "wheel", wheel)
    yield from check_demo(programs, scratch / "wheel", "the wheel")
    yield from check_extras(programs, scratch / "wheel")
    programs = new_environment(python, scratch / "git", f"git+{CHECKOUT.as_uri()}")
    yield from check_demo(programs, scratch / "git", "a git URL")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", nargs="?", default=sys.executable, help="By default, this one.")
    python = shutil.which(given := parser.parse_args().python)
    if python is None:
        parser.error(f"there is no program {given!r}")
    faults = 0
    with tempfile.TemporaryDirectory(prefix="chyll-install-") as scratch:
        for what, fault in check_all(str(Path(python).absolute()), Path(scratch)):
            print(f"FAILED  {what}: {fault}" if fault else f"ok      {what}", flush=True)
            faults += bool(fault)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
