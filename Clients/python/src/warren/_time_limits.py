"""Acts on a block of code that takes too long, or is no longer wanted."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def after(seconds: float | None, act: Callable[[], None]) -> Iterator[None]:
    """Calls `act` on another thread if the block takes too long. The block's end waits for that call."""
    if not seconds:
        yield
        return
    timer = threading.Timer(seconds, act)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


@contextlib.contextmanager
def interruptible() -> Iterator[Callable[[type[BaseException]], None]]:
    """Gives a function by which another thread raises an error in the block.

    Only on the main thread can that end a blocking call.
    """
    import ctypes

    thread, is_main = threading.get_ident(), threading.current_thread() is threading.main_thread()
    errors: list[type[BaseException]] = []
    lock, is_open = threading.Lock(), True

    def on_signal(*_: object) -> None:
        if is_open and errors:
            raise errors.pop()

    def interrupt(error: type[BaseException]) -> None:
        with lock:
            if is_open and is_main:
                errors.append(error)
                signal.pthread_kill(thread, signal.SIGUSR1)
            elif is_open:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error))

    before = signal.signal(signal.SIGUSR1, on_signal) if is_main else None
    try:
        yield interrupt
    finally:
        with lock:
            is_open = False
        if is_main:
            signal.signal(signal.SIGUSR1, before)


@contextlib.contextmanager
def interrupting(seconds: float | None, error: type[BaseException]) -> Iterator[None]:
    """Raises `error` in a block that takes too long."""
    if not seconds:
        yield
        return
    with interruptible() as interrupt, after(seconds, lambda: interrupt(error)):
        yield
