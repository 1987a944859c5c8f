"""Let long work stop at a clean point on Ctrl-C or SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Yield a list that gains an entry on SIGINT or SIGTERM, which then acts on leaving.

    A second signal acts at once.
    """
    caught: list[int] = []
    main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    handlers = {n: h for n, h in handlers.items() if main and h not in (None, signal.SIG_IGN)}

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def defer(number: int, _: FrameType | None) -> None:
        caught.append(number)
        restore()

    for number in handlers:
        signal.signal(number, defer)
    try:
        yield caught
    finally:
        restore()
    if caught:
        signal.raise_signal(caught[0])
