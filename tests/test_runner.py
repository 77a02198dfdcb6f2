"""Jobs in local processes and on a real Dask cluster, and the tables made of them."""

import json
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from operator import add, truediv
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from chyll import InputError
from chyll.bench import comparisons, runner
from chyll.bench.runner import Failure, Task, run_tasks


def sums(count):
    return [Task(f"key{k}", f"sum {k}", partial(add, k, 10)) for k in range(count)]


def test_a_failure_or_a_crash_spoils_no_other_job_and_is_tried_again(tmp_path):
    faulty = [Task("a", "a", partial(truediv, 1, 0)), Task("b", "b", partial(os._exit, 1))]
    raised, crashed, *rest = run_tasks(faulty + sums(2), tmp_path, None, print)
    assert "ZeroDivisionError" in raised.cause and isinstance(crashed, Failure) and rest == [10, 11]
    assert run_tasks([Task("a", "a", partial(add, 1, 1))], tmp_path, None, print) == [2]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_no_worker_outlives_its_table(tmp_path, stop):
    script = (
        "import functools, pathlib, signal; from chyll.bench.runner import *;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "work = functools.partial(exec, 'import time; print(1, flush=True); time.sleep(600)', {});"
        "run_tasks([Task('a', 'a', work)], pathlib.Path(), None, len)"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=-1) as table:
        assert table.stdout.readline() == b"1\n"
        table.send_signal(stop)
        assert table.communicate(timeout=120)[0] == b""  # a live worker would hold the pipe open


def test_an_interrupted_table_resumes(tmp_path):
    def interrupt(line):
        if line.startswith("2/"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_tasks(sums(5), tmp_path, None, interrupt)
    _, damaged = tmp_path.iterdir()
    damaged.write_text("{")
    told = []
    assert run_tasks(sums(5), tmp_path, None, told.append) == [10, 11, 12, 13, 14]
    assert told[0].startswith("4 jobs to run, and 1 found")


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_finishes_though_a_worker_is_killed_midway(tmp_path):
    nap = "__import__('time').sleep(0.3) or __import__('os').getpid()"
    tasks = [Task(f"key{k}", "nap", partial(eval, nap, {})) for k in range(12)]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        workers = [subprocess.Popen(command) for _ in range(2)]

        def kill_one(line):
            if line.startswith("4/"):
                workers[0].kill()

        try:
            client.wait_for_workers(2, timeout=120)
            tasks.append(Task("bad", "bad", partial(truediv, 1, 0)))
            *done, bad = run_tasks(tasks, tmp_path, cluster.scheduler_address, kill_one)
            assert workers[0].poll() is not None
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert set(done) == {worker.pid for worker in workers} and isinstance(bad, Failure)
    assert len(list(tmp_path.iterdir())) == 12


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_PATIENCE", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            run_tasks(sums(1), tmp_path, f"tcp://127.0.0.1:{silent.getsockname()[1]}", print)


def test_compare_shows_each_method_and_reuses_only_what_still_holds(run_chyll, monkeypatch):
    monkeypatch.setattr(comparisons, "METHODS", ("Nearest increment", "Broken"))
    monkeypatch.setattr(comparisons, "run_job", run_or_fail)
    monkeypatch.setattr(runner, "_locally", in_this_process)
    run_chyll("simulate torus --runs 40 -o runs.csv")
    first = run_chyll("bench compare runs.csv --quick", status=1)
    table = " ".join(first.out.split())
    assert "| Broken | 1 failed |" in table and "seed 0 failed. ValueError: no" in first.out
    assert Path("chyll-bench/data.png").read_bytes().startswith(b"\x89PNG")
    again = run_chyll("bench compare runs.csv --quick --json", status=1)
    nearest = json.loads(again.out)["cells"][0]
    assert "1 jobs to run, and 1 found" in again.err and nearest["median_abs"][0] < 0.05
    assert f"| Nearest increment | {nearest['mse'][0]:.3g} |" in table
    run_chyll("simulate torus --runs 40 --seed 1 -o runs.csv")
    assert "2 jobs to run" in run_chyll("bench compare runs.csv --quick", status=1).err


def run_or_fail(job, run=comparisons.run_job):
    if job.method == "Broken":
        raise ValueError("no")
    return run(job)


def in_this_process(tasks):
    with runner.ThreadPoolExecutor(1) as thread:
        yield from ((task, thread.submit(task.work)) for task in tasks)


def test_table_1_gives_spread_and_penetration_and_draws_its_figures(run_chyll, monkeypatch):
    for name, value in (
        ("METHODS", ("Nearest increment",)),
        ("TRAINING_RUNS", 9),
        ("TEST_RUNS", 2),
    ):
        monkeypatch.setattr(comparisons, name, value)
    monkeypatch.setattr(comparisons, "_SEEDS", 2)
    monkeypatch.setattr(comparisons, "_simulated", comparisons._simulated.__wrapped__)
    monkeypatch.setattr(runner, "_locally", in_this_process)
    ball = json.loads(run_chyll("bench accuracy --json").out)["cells"][0]
    first, second = ball["mse"]
    row = run_chyll("bench accuracy").out.splitlines()[-1]
    row = " ".join(row.split()).split(" | ")
    assert row[1] == f"{(first + second) / 2:.3g} ({abs(first - second) / 2**0.5:.2g})"
    assert float(row[5]) == pytest.approx(-min(ball["lowest"]), rel=0.05)
    assert len(list(Path("chyll-bench").glob("*.png"))) == 5


def test_the_tables_hold_the_stated_jobs(monkeypatch):
    monkeypatch.setattr(comparisons, "_simulated", lambda *_: (None, None))
    accuracy, ablation = (
        list(comparisons.PLANS[name](comparisons.Request(name, "published", False)))
        for name in ("accuracy", "ablation")
    )
    assert len(accuracy) == 4 * (2 * 5 + 6 * 3) and len(ablation) == 3 * 3 * (6 + 9)
    assert {(case, job.method) for case, _, job in accuracy if job.changes} == {("walker", "paper")}
    assert {job.method for *_, job in accuracy if job.effort != "published"} == {"default"}
