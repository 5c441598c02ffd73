"""Make Ctrl-C arrive between steps, and make sure that it arrives."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


def uninterrupted() -> AbstractContextManager[None]:
    """Ctrl-C waits for the end of the block, which must be brief."""
    return _raising_at_end(also_at_once=False)


def interrupt_insists() -> AbstractContextManager[None]:
    """Ctrl-C is raised again if the block swallows it, as scikit-learn's MLP does."""
    return _raising_at_end(also_at_once=True)


@contextmanager
def _raising_at_end(also_at_once: bool) -> Iterator[None]:
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return
    heard = []

    def listen(*event: Any) -> None:
        heard.append(event)
        if also_at_once:
            usual(*event)
            # The caller's own handler chose not to raise.
            heard.clear()

    signal.signal(signal.SIGINT, listen)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if heard:
        usual(*heard[0])


def came_from_signal(exception: BaseException) -> bool:
    """Whether one of the caller's signal handlers raised it, such as a sys.exit on SIGTERM."""
    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in signal.Signals]
    step = exception.__traceback__
    while step is not None and step.tb_frame.f_code not in handlers:
        step = step.tb_next
    return step is not None
