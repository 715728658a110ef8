"""Spreads a long question's tasks over every core, and shows its progress on a terminal."""

import os
import signal
import sys
import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import typer

from podwake.errors import PodwakeError
from podwake.explain.answer import Task

if TYPE_CHECKING:
    from podwake.store.database import Database
    from podwake.store.past import StoredPast

_WORTH_PROCESSES = 500
"""A smaller size in all is done before processes would have started."""
_MOST_PROCESSES = 32
"""Each takes a connection to Postgres."""
_inherited: tuple["Database", str, Sequence[Task[Any]]]
"""What the processes get by forking, which spares pickling the tasks."""


def run_tasks(database: "Database", past: "StoredPast", tasks: Sequence[Task[Any]]) -> list[Any]:
    """Their results, in order. Every process reads the snapshot that `past` does."""
    total = sum(task.size for task in tasks)
    if total < _WORTH_PROCESSES:
        return [task.run(past) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    bar: Any = typer.progressbar(length=total, file=sys.stderr, hidden=not sys.stderr.isatty())
    with bar, closing(_in_processes(database, past.export(), tasks)) as finished:
        for index, result in finished:
            results[index] = result
            bar.update(tasks[index].size)
    return results


def _in_processes(
    database: "Database", snapshot_id: str, tasks: Sequence[Task[Any]]
) -> Generator[tuple[int, Any], None, None]:
    # These are slow to import, and few commands get here.
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    global _inherited
    _inherited = database, snapshot_id, tasks
    count = min(_cores(), len(tasks), _MOST_PROCESSES)
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start)
    largest_first = sorted(range(len(tasks)), key=lambda index: -tasks[index].size)
    try:
        futures = {pool.submit(_run, index): index for index in largest_first}
        for future in as_completed(futures):
            yield futures[future], future.result()
    except BrokenExecutor:
        raise PodwakeError(
            "a worker process was killed, perhaps for lack of memory: "
            "ask about one namespace or a shorter time"
        ) from None
    finally:
        for child in multiprocessing.active_children():  # after Ctrl-C, they are still at work
            child.kill()
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _inherited[0].engine.dispose(close=False)  # the pool's connections are the parent's
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """If the parent is killed, its workers would otherwise wait for tasks for ever."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _run(index: int) -> Any:
    from podwake.store.past import snapshot

    database, snapshot_id, tasks = _inherited
    with snapshot(database, same_as=snapshot_id) as past:
        return tasks[index].run(past)
