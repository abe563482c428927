"""Running flows of tasks on local threads or on a Dask cluster.

A *flow* is a generator on the client. It yields a `Step` of tasks, is sent their results, and goes on. Only a few
tasks are submitted at a time, earlier flows first: the graph stays small however much work there is, and one
flow's serial steps leave no worker idle while another flow has tasks.
"""

import os
import queue
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

lazy import distributed

from geoweed import storage
from geoweed.errors import GeoweedError, StorageError
from geoweed.settings import check_range

RETRY_WAITS_S = (1, 2, 4, 8, 15)

type Task = Callable[[], Any]


@dataclass(frozen=True)
class Step:
    title: str
    tasks: Iterable[Task]
    count: int = 1


type Flow = Generator[Step, list[Any], Any]
type Progress = Callable[[Any, str, int, int], None]
"""Called with a flow's key, its step's title, and how many of how many tasks are done."""


def single(title: str, task: Task) -> Flow:
    """A flow of one task, for `yield from`."""
    return (yield Step(title, [task]))[0]


_HOW_MANY = Step("", [], 0)


def concurrency() -> Flow:
    """How many tasks run at a time, for `yield from`."""
    return (yield _HOW_MANY)[0]


@dataclass(frozen=True)
class Pool:
    submit: Callable[[Task], Any]
    slots: Callable[[], int]
    """How many tasks to keep submitted."""


@contextmanager
def open_pool(workers: int | None = None, scheduler: Any = None) -> Iterator[Pool]:
    """Local threads, or a Dask cluster: its scheduler's address, the cluster itself or a `distributed.Client`."""
    if scheduler is None:
        count = available_cores() if workers is None else workers
        check_range("workers", count, 1, 1024)
        threads = ThreadPoolExecutor(count)
        try:
            yield Pool(lambda task: threads.submit(with_retries, task), lambda: count)
        finally:
            threads.shutdown(cancel_futures=True)
        return
    try:
        is_client = isinstance(scheduler, distributed.Client)
        client = scheduler if is_client else distributed.Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GeoweedError(f"cannot reach a Dask scheduler at {storage.redact(str(scheduler))}: {error}") from None
    known = [0.0, 0]

    def slots() -> int:
        if time.monotonic() > known[0]:
            known[:] = time.monotonic() + 2, sum(client.nthreads().values())
        # The surplus hides the round trip, and tells an autoscaler that there is more to do.
        return int(known[1] * 1.25) + 2

    try:
        yield Pool(lambda task: client.submit(with_retries, task, pure=False), slots)
    finally:
        if client is not scheduler:
            client.close()


def available_cores() -> int:
    return os.process_cpu_count() or 1


def with_retries(task: Task) -> Any:
    """Every task can be repeated, so a store that is briefly away costs only time."""
    waits = list(RETRY_WAITS_S)
    while True:
        try:
            return task()
        except GeoweedError as error:
            if not (waits and isinstance(error, StorageError)):
                # GDAL's errors cannot be sent from a worker, and would take this one's type with them.
                error.__context__ = error.__cause__ = None
                raise
            time.sleep(waits.pop(0))


@dataclass
class _Running:
    key: Any
    flow: Flow
    step: Step = field(default_factory=lambda: Step("", []))
    waiting: Iterator[Task] = field(default_factory=lambda: iter(()))
    results: list[Any] = field(default_factory=list)
    submitted: int = 0
    done: int = 0
    error: Exception | None = None


def run_flows(
    flows: Iterable[tuple[Any, Flow]], pool: Pool, progress: Progress | None = None
) -> Iterator[tuple[Any, Any]]:
    """Yield each flow's key as it ends, with what it returned or the exception that ended it."""
    unopened, active = deque(flows), list[_Running]()
    finished: queue.SimpleQueue[tuple[_Running, int, Any]] = queue.SimpleQueue()
    futures: set[Any] = set()

    def advance(running: _Running, first: bool = False) -> Iterator[tuple[Any, Any]]:
        try:
            while True:
                flow, error, running.error = running.flow, running.error, None
                step = flow.throw(error) if error else next(flow) if first else flow.send(running.results)
                running.step, running.waiting = step, iter(step.tasks)
                running.results = [pool.slots()] if step is _HOW_MANY else []
                running.submitted = running.done = 0
                if step.count:
                    return report(running)
                first = False
        except Exception as ending:
            active.remove(running)
            yield running.key, ending.value if isinstance(ending, StopIteration) else ending

    def report(running: _Running) -> None:
        if progress:
            progress(running.key, running.step.title, running.done, running.step.count)

    while unopened or active:
        ready = next((one for one in active if one.submitted < one.step.count and not one.error), None)
        if len(futures) < pool.slots() and ready:
            futures.add(future := pool.submit(next(ready.waiting)))
            ready.results.append(None)
            future.add_done_callback(
                lambda done, owner=ready, index=ready.submitted: finished.put((owner, index, done))
            )
            ready.submitted += 1
        elif len(futures) < pool.slots() and unopened:
            active.append(_Running(*unopened.popleft()))
            yield from advance(active[-1], first=True)
        else:
            try:
                running, index, future = finished.get(timeout=2)
            except queue.Empty:
                continue
            futures.remove(future)
            running.done += 1
            try:
                running.results[index] = future.result()
            except Exception as error:
                running.error = running.error or _as_ours(error)
            report(running)
            if running.done == (running.submitted if running.error else running.step.count):
                yield from advance(running)


def _as_ours(error: Exception) -> Exception:
    if type(error).__module__.startswith("distributed"):
        return GeoweedError(f"the cluster lost a task: {error}")
    return error


def run_flow(flow: Flow, workers: int | None = None, scheduler: Any = None, progress: Progress | None = None) -> Any:
    with open_pool(workers, scheduler) as pool:
        ((_, outcome),) = run_flows([(None, flow)], pool, progress)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
