"""Make Ctrl-C and SIGTERM arrive between steps, and make sure that they arrive."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

# Long enough for a finaliser to end. If the signal lands in another, it is sent again.
RESEND_SECONDS = 0.05


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C and SIGTERM wait for the end of the block, which must be brief."""
    postponed: list[Callable[[], Any]] = []
    with _intercepted(lambda number, handle: postponed.append(handle)):
        yield
    for handle in postponed:
        handle()


@contextmanager
def interrupt_insists() -> Iterator[Callable[[], None]]:
    """What the handler of Ctrl-C or SIGTERM raises leaves the block, whoever swallows it.

    Python drops an exception in a finaliser or a C callback, and then the signal is sent again.
    One that code catches, as scikit-learn's MLP does, is raised at the end of the block, or
    earlier by the function that this yields.
    """
    raised: dict[int, BaseException] = {}
    resends: list[threading.Timer] = []
    usual_hook = sys.unraisablehook

    def check() -> None:
        for exception in raised.values():
            raise exception

    def listen(number: int, handle: Callable[[], Any]) -> None:
        if resends:
            # The caller's handler has had its turn, and may do more than raise.
            check()
        try:
            handle()
        except BaseException as exception:
            raised[number] = exception
            raise

    def on_dropped(dropped: Any) -> None:
        numbers = [number for number, its in raised.items() if its is dropped.exc_value]
        if not numbers:
            usual_hook(dropped)
            return
        resends.append(threading.Timer(RESEND_SECONDS, _send_to_main_thread, numbers[:1]))
        resends[-1].start()

    with _intercepted(listen) as is_listening:
        try:
            if is_listening:
                sys.unraisablehook = on_dropped
            yield check
        finally:
            if sys.unraisablehook is on_dropped:
                sys.unraisablehook = usual_hook
            for resend in resends:
                resend.cancel()
                resend.join()
            check()


@contextmanager
def _intercepted(listen: Callable[[int, Callable[[], Any]], None]) -> Iterator[bool]:
    """Give `listen` the signal's number and a call of its usual handler, if that is Python code."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    usual: dict[int, Any] = {n: its for n, its in handlers.items() if is_main and callable(its)}

    def intercept(number: int, frame: Any) -> None:
        listen(number, partial(usual[number], number, frame))

    try:
        for number in usual:
            signal.signal(number, intercept)
        yield bool(usual)
    finally:
        for number, handler in usual.items():
            # A handler that the block has installed stays.
            if signal.getsignal(number) is intercept:
                signal.signal(number, handler)


def _send_to_main_thread(number: int) -> None:
    if sys.platform == "win32":
        signal.raise_signal(number)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, number)


def came_from_signal(exception: BaseException) -> bool:
    """Whether one of the caller's signal handlers raised it, such as a sys.exit on SIGUSR1."""
    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in signal.Signals]
    step = exception.__traceback__
    while step is not None and step.tb_frame.f_code not in handlers:
        step = step.tb_next
    return step is not None
