"""Run tasks side by side, and store each result, so that an interrupted table resumes."""

import json
import multiprocessing
import os
import queue
import signal
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from threading import Thread
from typing import Any

from chyll.data.files import files_in, write_atomically
from chyll.errors import InputError, missing_extra
from chyll.machine import usable_cores

_PATIENCE = 10  # seconds, for a scheduler to answer
_MOST_PROCESSES = 8  # each takes about a gigabyte


@dataclass(frozen=True)
class Task:
    """`work` is pickled, and gives what JSON can hold. Tasks with one `key` are the same."""

    key: str
    label: str
    work: Callable[[], Any]


@dataclass(frozen=True)
class Failure:
    cause: str


Finished = Generator[tuple[Task, Any], None, None]


def run_tasks(
    tasks: Sequence[Task], folder: Path, scheduler: str | None, tell: Callable[[str], None]
) -> list[Any]:
    """The result or the Failure of each. Failures are not stored, and so are tried again."""
    names = {task.key: f"{task.key}.json" for task in tasks}
    files = dict(zip(names, files_in(folder, *names.values()), strict=True))
    results = {key: found for key, file in files.items() if (found := _stored(file)) is not None}
    left = list({task.key: task for task in tasks if task.key not in results}.values())
    tell(f"{len(left)} jobs to run, and {len(results)} found in {str(folder)!r}.")
    finished = _on_cluster(left, scheduler, tell) if scheduler and left else _locally(left)
    with closing(finished):
        for task, future in finished:
            try:
                results[task.key], state = future.result(), "done"
            except Exception as error:
                results[task.key] = Failure(f"{type(error).__name__}: {error}")
                state = f"failed. {results[task.key].cause}"
            else:
                write_atomically(files[task.key], json.dumps(results[task.key]).encode())
            tell(f"{len(results)}/{len(files)} {task.label}: {state}")
    return [results[task.key] for task in tasks]


def _stored(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None


def _locally(tasks: Sequence[Task]) -> Finished:
    """Each gets a core and a new process: its time includes compilation, and it crashes alone."""
    cores = sorted(usable_cores())[:_MOST_PROCESSES]
    idle: queue.SimpleQueue[int] = queue.SimpleQueue()
    for core in cores:
        idle.put(core)
    spawn = multiprocessing.get_context("spawn")  # forking after JAX has started can deadlock
    lifeline, held_end = spawn.Pipe(duplex=False)

    def run(task: Task) -> Any:
        core = idle.get()
        try:
            with ProcessPoolExecutor(1, spawn, _settle, (core, lifeline)) as process:
                return process.submit(task.work).result()
        finally:
            idle.put(core)

    with lifeline, ThreadPoolExecutor(len(cores)) as threads:
        try:
            futures = {threads.submit(run, task): task for task in tasks}
            yield from ((futures[future], future) for future in as_completed(futures))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            held_end.close()


def _settle(core: int, lifeline: Any) -> None:
    """A worker keeps to its core, and ends as soon as its parent gives up or dies."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {core})
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        wait([lifeline])
        os._exit(1)

    Thread(target=watch, daemon=True).start()


def _on_cluster(tasks: Sequence[Task], address: str, tell: Callable[[str], None]) -> Finished:
    """Data travel inside their tasks, so that the scheduler can repeat those of a lost worker."""
    try:
        import dask
        import distributed
    except ImportError as error:
        raise missing_extra("--scheduler", error, "cluster") from None
    try:
        client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that "
            "`dask scheduler` printed, such as tcp://127.0.0.1:8786."
        ) from None
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        if not client.nthreads():
            tell(f"Waiting for a worker. Start one with: dask worker {address} --nthreads 1")
        futures = {client.submit(task.work, pure=False): task for task in tasks}
        finished = distributed.as_completed(futures, loop=client.loop)
        yield from ((futures[future], future) for future in finished)
