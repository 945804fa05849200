"""The program's life in a worker's pool of processes."""

from __future__ import annotations

import inspect
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from . import _debugging, _hooks, _journal, _routing, _running
from ._errors import Error, Fail, failure
from ._job import Job
from ._pipes import Pipes, is_being_imported_again, require_pipes
from ._registry import declaration, handler_of
from ._threads import Threads, give_up, start, start_loop

if TYPE_CHECKING:
    import asyncio

process: Process | None = None


def run(concurrency: int = 1) -> None:
    """Runs jobs until Warren ends this process. With more than one at once, plain functions get threads."""
    global process
    if is_being_imported_again():
        return
    require_pipes()
    process = Process(Pipes())
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(line_buffering=True)
    process.serve(concurrency)


class Process:
    def __init__(self, pipes: Pipes) -> None:
        self.pipes = pipes
        self.jobs: dict[int, Job] = {}
        self._threads = Threads(pipes, self._call)
        self._known_loop: asyncio.AbstractEventLoop | None = None
        self._starting_loop = threading.Lock()

    def serve(self, concurrency: int) -> None:
        _routing.worker = self.pipes
        start(self._read)
        if os.environ.get("WARREN_JOB_DEV"):
            _debugging.allow(self.pipes)
        for hook in _hooks.start_hooks:
            if inspect.isawaitable(pending := hook()):
                self._wait_for(pending)
        # After the hooks, which may set logging up.
        _journal.install()
        self.pipes.send({"ready": True, "concurrency": concurrency, **declaration()})
        self._threads.serve()

    def _read(self) -> None:
        try:
            for line in self.pipes.lines():
                if "run" in line:
                    job = self.jobs[line["run"]] = Job(line, self.pipes)
                    self._begin(job)
                elif cancelled := self.jobs.get(line.get("cancel", 0)):
                    cancelled._is_cancelled, cancelled._signal = True, line.get("signal")
                    if cancelled._signal and (on_signal := cancelled._on_signal):
                        on_signal()
                    if cancelled._task:
                        self._loop().call_soon_threadsafe(_cancel_task, cancelled)
        except BaseException:
            give_up()
        self._threads.end()

    def _begin(self, job: Job) -> None:
        if handler_of(job).is_async:
            self._loop().call_soon_threadsafe(self._loop().create_task, self._acall(job))
        else:
            self._threads.jobs.append(job)
            self._threads.call_for_help()

    def _call(self, job: Job) -> None:
        try:
            value = _running.call(job, handler_of(job), lambda pending: self._wait_for(pending, job))
            answer = _running.success(job, value)
        except BaseException as error:
            answer = failure(error)
        self._answer(job, answer)

    async def _acall(self, job: Job) -> None:
        try:
            answer = _running.success(
                job, await _as_task_of(job, lambda: _running.acall(job, handler_of(job)))
            )
        except BaseException as error:
            answer = failure(error)
        self._answer(job, answer)
        self._loop().call_soon(self.pipes.flush)

    def _answer(self, job: Job, answer: dict[str, Any]) -> None:
        run = job._line["run"]
        try:
            self.pipes.send({**answer, "run": run})
        except (Error, TypeError, ValueError) as error:
            self.pipes.send({**Fail(f"the job's answer cannot be sent: {error}").answer, "run": run})
        del self.jobs[run]

    def _wait_for(self, pending: Awaitable[Any], job: Job | None = None) -> Any:
        import asyncio

        async def wait() -> Any:
            return await (_as_task_of(job, lambda: pending) if job else pending)

        return asyncio.run_coroutine_threadsafe(wait(), self._loop()).result()

    def _loop(self) -> asyncio.AbstractEventLoop:
        with self._starting_loop:
            self._known_loop = self._known_loop or start_loop()
            return self._known_loop


async def _as_task_of(job: Job, work: Callable[[], Awaitable[Any]]) -> Any:
    """Lets a cancel of the job reach the present task."""
    import asyncio

    job._task = asyncio.current_task()
    if job.cancelled:
        raise asyncio.CancelledError
    return await work()


def _cancel_task(job: Job) -> None:
    if job._task and job._task.cancel():
        job._knows_of_cancel = True
