"""Sending work to an executor: to other threads, processes or machines."""

import copy
import os
import threading
import uuid
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any, Generic, NamedTuple, TypeVar

import cloudpickle

T = TypeVar("T")
R = TypeVar("R")

_KEPT = 2  # The most that a worker holds: under `sbc`, a simulation and its sampler.
_opened = threading.local()
_received: dict[str, "Parcel[Any]"] = {}  # Shared by the threads of a worker process.
_receiving = threading.Lock()
_IMPORT = uuid.uuid4().hex  # Process ids repeat across machines.


class _Lacking(NamedTuple):
    """The answer of a worker process that has not received the parcel."""

    process: tuple[str, int]


class Parcel(Generic[T]):
    """An object pickled for an executor. Each worker thread unpickles its own copy, once.

    The copy keeps whatever it compiles from one task to the next, and need not be thread-safe.
    cloudpickle is used, so lambdas and functions from a notebook can be sent too.
    """

    def __init__(self, content: T) -> None:
        self._key, self._payload = uuid.uuid4().hex, cloudpickle.dumps(content)

    def open(self) -> T:
        """This thread's copy of the content."""
        held: dict[str, Any] = vars(_opened)
        content: T = held[self._key] if self._key in held else cloudpickle.loads(self._payload)
        _hold(held, self._key, content)
        return content

    def map(
        self, executor: Executor, function: Callable[..., R], tasks: Sequence[tuple[Any, ...]]
    ) -> Generator[R, None, None]:
        """`function(content, *task)` on a copy of each task, in order. Closing it cancels the rest.

        A task carries only the parcel's key. For each process that answers that it lacks the
        parcel, one task is sent again with it, and the others that it refused follow that one.
        """
        running: dict[Future[Any], tuple[int, _Lacking | None]] = {}
        finished: dict[int, Future[Any]] = {}
        refused: list[int] = []

        def submit(task: int, lacking: _Lacking | None = None) -> None:
            parcel = self if lacking else self._key
            future = executor.submit(_run, uuid.uuid4().hex, parcel, function, tasks[task])
            running[future] = task, lacking

        def receive(future: Future[Any]) -> None:
            task, supplied = running.pop(future)
            if future.exception() or not isinstance(lacking := future.result(), _Lacking):
                finished[task] = future
                while supplied and refused:
                    submit(refused.pop(0))
            elif any(lacking == other for _, other in running.values()):
                refused.append(task)
            else:
                submit(task, lacking)

        try:
            for task in range(len(tasks)):
                submit(task)
            for task in range(len(tasks)):
                while task not in finished:
                    done = wait(running, return_when=FIRST_COMPLETED).done
                    # In the order sent, so that no refusal is read after its remedy.
                    for future in [future for future in running if future in done]:
                        receive(future)
                yield finished.pop(task).result()
        finally:
            for future in running:
                future.cancel()


def _run(attempt: str, parcel: Parcel[Any] | str, function: Callable[..., Any], task: Any) -> Any:
    """Run a task on a worker. `attempt` keeps Dask from answering with an earlier refusal."""
    with _receiving:
        found = _received.get(parcel) if isinstance(parcel, str) else parcel
        if found is None:
            return _Lacking((_IMPORT, os.getpid()))
        _hold(_received, found._key, found)
    # The copy lets a task that failed be repeated, and aligns arrays that lie in a network buffer.
    return function(found.open(), *copy.deepcopy(task))


def _hold(held: dict[str, Any], key: str, value: Any) -> None:
    """Store a value, and drop all but the most recently stored."""
    held.pop(key, None)
    held[key] = value
    for old in list(held)[:-_KEPT]:
        del held[old]
