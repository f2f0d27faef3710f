"""Lets the devices work on the next field while this one is analysed."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_POLL_S = 0.05


class Stopped(Exception):
    """Raised in the devices' thread when its work is no longer wanted."""


@contextmanager
def prefetched[T](
    produce: Callable[[Callable[[], None]], Iterator[T]], depth: int, cancelled: threading.Event
) -> Iterator[Iterator[T]]:
    """Runs `produce` in a thread, up to `depth` items ahead. The devices are idle on leaving.

    `produce` is given a checkpoint to call between its steps. If it fails, the items before the
    failure are still handed over, and then its exception is raised.
    """
    ready: queue.Queue[T] = queue.Queue(depth)
    leaving, failures = threading.Event(), []

    def checkpoint() -> None:
        if leaving.is_set() or cancelled.is_set():
            raise Stopped

    def hand_over(item: T) -> None:
        while True:
            checkpoint()
            with suppress(queue.Full):
                return ready.put(item, timeout=_POLL_S)

    def run() -> None:
        try:
            for item in produce(checkpoint):
                hand_over(item)
        except Stopped:
            pass
        except Exception as error:
            failures.append(error)

    def items() -> Iterator[T]:
        while not cancelled.is_set() and (thread.is_alive() or not ready.empty()):
            with suppress(queue.Empty):
                yield ready.get(timeout=_POLL_S)
        if failures:
            raise failures[0]

    thread = threading.Thread(target=run, name="devices")
    thread.start()
    try:
        yield items()
    finally:
        leaving.set()
        thread.join()
