"""Work on several processes. Compilers hold Python's lock, so threads would not share it."""

import logging
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def on_all_cores(
    work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[tuple[Task, Result]]:
    """Each task with its result, as it ends. Tasks start in order, so put the longest first."""
    count = min(os.cpu_count() or 1, len(tasks))
    pool = ProcessPoolExecutor(count, get_context("spawn"), _prepare_worker)
    try:
        futures = {pool.submit(work, task): task for task in tasks}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _prepare_worker() -> None:
    # Ctrl-C ends a worker without a traceback, and the command itself says that it compiles.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    logging.getLogger("bayeszoo.compiling").disabled = True
