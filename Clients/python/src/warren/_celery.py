"""Runs a whole Celery app with Celery's own code."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import signal
import threading
from collections.abc import Callable, Iterator
from time import monotonic
from types import SimpleNamespace
from typing import Any

from . import _registry, _worker
from ._errors import Discard, Fail, Snooze
from ._job import Job
from ._pipes import is_being_imported_again, require_pipes
from ._time_limits import after, interruptible


def celery(app: Any, log_level: str = "WARNING") -> None:
    """Runs every task of a Celery app with Celery's own code, as a process of its own worker would."""
    from celery.utils.log import mlevel

    if is_being_imported_again():
        return
    require_pipes()
    os.environ["CELERY_LOG_LEVEL"] = str(mlevel(log_level))
    worker = _CeleryWorker(app, json.loads(os.environ["WARREN_JOB_QUEUES"]))
    _registry.celery_queues.update(worker.queues)
    _registry.handlers.setdefault(None, _registry.Handler(worker.refuse))
    for name, rate in worker.rates().items():
        _registry.register(name, app.tasks[name].run, _registry.Handler(worker.run))
        _registry.celery_rates[name] = rate


@contextlib.contextmanager
def _terminable(job: Job, request: Any, interrupt: Callable[[type[BaseException]], None]) -> Iterator[None]:
    """Lets a revoke end the block as Celery's signal would, and has Celery report that."""
    from celery.exceptions import SoftTimeLimitExceeded

    def terminate_job(_pid: int, number: int) -> None:
        interrupt(SoftTimeLimitExceeded if number == signal.SIGUSR1 else SystemExit)

    def terminate() -> None:
        name = str(job._signal)
        request.terminate(SimpleNamespace(terminate_job=terminate_job), int(name) if name.isdigit() else name)

    # It has a thread of its own, since the task may not answer, and the report may take long.
    thread, first = threading.Thread(target=terminate, daemon=True), threading.Lock()

    def begin() -> None:
        if first.acquire(blocking=False):
            thread.start()

    job._on_signal = begin
    try:
        if job._signal:
            begin()
        yield
    finally:
        if not first.acquire(blocking=False) and thread.is_alive():
            thread.join()


class _CeleryWorker:
    """Stands in for Celery's worker and its pool, so that Celery's own `Request` does the rest."""

    def __init__(self, app: Any, given_queues: list[str]) -> None:
        import atexit

        from celery import signals
        from celery.app.trace import setup_worker_optimizations
        from celery.concurrency import prefork
        from celery.utils.nodenames import default_nodename

        # Celery's handlers of its signals read these three.
        self.app, self.hostname, self.pool_cls = app, default_nodename(None), "prefork"
        self._run = threading.local()
        # A job is acknowledged once its task has ended, so what that has sent must be stored by then.
        options = {"confirm_publish": True, **app.conf.broker_transport_options}
        app.conf.broker_transport_options.update(options)
        app.loader.init_worker()
        signals.worker_init.send(sender=self)
        setup_worker_optimizations(app, self.hostname)
        for name, task in app.tasks.items():
            task.run = self._guard(name, task.run)
        self.queues = given_queues or self._routed_queues()
        self._declare()
        prefork.process_initializer(app, self.hostname)
        signals.task_success.connect(self._keep_result, weak=False)
        signals.before_task_publish.connect(self._name_again, weak=False)
        atexit.register(prefork.process_destructor, os.getpid(), 0)

    def _guard(self, name: str, body: Callable[..., Any]) -> Callable[..., Any]:
        """Only a task's body may be interrupted. An error while Celery stores its result could lose that."""

        @functools.wraps(body)
        def run(*args: Any, **kwargs: Any) -> Any:
            from celery.exceptions import SoftTimeLimitExceeded

            # The task may call others, or itself, as plain functions.
            if getattr(self._run, "unguarded", None) != name:
                return body(*args, **kwargs)
            self._run.unguarded = None
            with (
                interruptible() as interrupt,
                after(self._run.soft_limit, lambda: interrupt(SoftTimeLimitExceeded)),
                _terminable(self._run.job, self._run.request, interrupt),
            ):
                return body(*args, **kwargs)

        return run

    def _routed_queues(self) -> list[str]:
        route = self.app.amqp.router.route
        routes = [route(dict(task._get_exec_options()), name) for name, task in self.app.tasks.items()]
        return sorted({*self.app.amqp.queues, *(each["queue"].name for each in routes if each.get("queue"))})

    def _declare(self) -> None:
        with self.app.connection_for_write() as connection:
            for queue in self.queues:
                self.app.amqp.queues[queue](connection.default_channel).declare()
        # Celery has had this since 5.5.
        with contextlib.suppress(ImportError):
            from celery.worker.consumer.delayed_delivery import DelayedDelivery

            if (step := DelayedDelivery(self)).include_if(self):
                step.start(self)

    def rates(self) -> dict[str, float]:
        """The starts a second that each task may have, or 0 for any number."""
        from celery.utils.time import rate

        is_off = self.app.conf.worker_disable_rate_limits
        return {name: 0 if is_off else rate(task.rate_limit) for name, task in self.app.tasks.items()}

    def refuse(self, job: Job) -> None:
        from celery.exceptions import NotRegistered

        # The backend rpc:// cannot do this, and Warren answers its caller.
        with contextlib.suppress(RuntimeError):
            self.app.backend.mark_as_failure(job.headers.get("id"), NotRegistered(job.name))
        raise Fail(f"NotRegistered: the app has no task {job.name!r}")

    def _keep_result(self, result: object, **_: object) -> None:
        self._run.result = result

    def _name_again(self, headers: dict[str, Any], properties: dict[str, Any], **_: object) -> None:
        """A retry or a replacement has its task's id, and a store would drop it as a duplicate."""
        job = getattr(self._run, "job", None)
        if job and headers.get("id") == job.headers.get("id"):
            properties["message_id"] = f"{headers['id']}~{os.urandom(6).hex()}"

    def run(self, job: Job) -> object:
        from billiard.einfo import ExceptionInfo, ExceptionWithTraceback
        from celery import exceptions
        from celery.worker.state import revoked

        is_revoked = job._line["properties"]["revoked"]
        if is_revoked:
            revoked.add(job.headers["id"])
        vars(self._run).update(job=job, result=None, failure=None, is_requeued=False)
        try:
            if job.attempt > 1 and not is_revoked and "the program " in (job.last_error or ""):
                self._report_death(job)
            self._run.request = self._request(job)
            self._run.request.execute_using_pool(self)
        except exceptions.TaskRevokedError:
            raise Discard("the task was revoked") if is_revoked else Fail("the task expired") from None
        except Fail:
            raise
        except Exception:
            self._run.failure = ExceptionInfo()
        if self._run.is_requeued:
            raise Snooze(0)
        if not (failure := self._run.failure):
            return self._run.result
        error = failure.exception
        if isinstance(error, ExceptionWithTraceback):
            error = error.exc
        if isinstance(error, (exceptions.Retry, exceptions.Ignore)):
            raise Discard(f"it raised {error!r}" if isinstance(error, exceptions.Ignore) else str(error))
        raise Fail(failure.traceback)

    def _request(self, job: Job) -> Any:
        from celery.utils.imports import symbol_by_name
        from kombu.message import Message
        from kombu.serialization import prepare_accept_content

        line, task, run = job._line, self.app.tasks[job.name], vars(self._run)
        properties = line["properties"]
        route = {"exchange": line.get("exchange", ""), "routing_key": job.routing_key or job.queue}
        message = Message(
            body=job.body,
            headers=job.headers,
            content_type=line.get("content_type"),
            content_encoding=properties["content_encoding"],
            properties=properties,
            delivery_info={**route, "redelivered": properties["redelivered"]},
            accept=prepare_accept_content(self.app.conf.accept_content),
        )
        return symbol_by_name(task.Request)(
            message,
            app=self.app,
            task=task,
            hostname=self.hostname,
            on_reject=lambda _log, _errors, requeue: run.update(is_requeued=requeue),
        )

    def _report_death(self, job: Job) -> None:
        """The task's last run has killed its process. This returns only if Celery would run it again."""
        from billiard.einfo import ExceptionInfo
        from celery.exceptions import WorkerLostError

        request = self._request(job)
        request.on_accepted(os.getpid(), monotonic())
        try:
            raise WorkerLostError(job.last_error)
        except WorkerLostError:
            request.on_failure(ExceptionInfo())
        if not self._run.is_requeued:
            raise Fail(f"WorkerLostError: {job.last_error}")
        self._run.is_requeued = False

    def apply_async(self, trace: Callable[..., Any], args: tuple[Any, ...], **pool: Any) -> None:
        """What a `Request` calls on its pool."""
        import faulthandler

        from billiard.einfo import ExceptionInfo

        job, conf = self._run.job, self.app.conf
        vars(self._run).update(
            unguarded=job.name, soft_limit=pool["soft_timeout"] or conf.task_soft_time_limit
        )
        hard = pool["timeout"] or conf.task_time_limit
        # This timer works even while an extension holds the interpreter, but a process has only one.
        has_backstop = hard and threading.current_thread() is threading.main_thread()
        if has_backstop:
            faulthandler.dump_traceback_later(hard + 5, exit=True, file=2)
        pool["accept_callback"](os.getpid(), monotonic())
        try:
            with after(hard, lambda: self._end_process(job, hard, pool["timeout_callback"])):
                outcome = trace(*args)
        except BaseException:
            self._run.failure = ExceptionInfo()
            if not job._signal:
                pool["error_callback"](self._run.failure)
        else:
            has_failed, value, _ = outcome
            self._run.failure = value if has_failed else None
            pool["callback"](outcome)
        finally:
            if has_backstop:
                faulthandler.cancel_dump_traceback_later()

    def _end_process(self, culprit: Job, limit: float, report: Callable[[bool, float], None]) -> None:
        """Nothing else stops a thread. The process's other jobs run again, and use no attempt."""
        try:
            # So that no job is read that would seem to have killed the process.
            os.dup2(os.pipe()[0], 3)
            report(False, limit)
        finally:
            for job in list(_worker.process.jobs.values()) if _worker.process else []:
                outcome = Fail(f"TimeLimitExceeded({limit})") if job is culprit else Snooze(0)
                job._link.tell({**outcome.answer, "run": job._line["run"]})
            os._exit(1)
