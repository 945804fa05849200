"""One run of a job, as its handler sees it."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from ._errors import Error, Fail
from ._new_job import Name, NewJob, name_of
from ._steps import Link, Steps
from ._values import bytes_in, to_json

if TYPE_CHECKING:
    import asyncio


class Job(Steps):
    """One run of a job."""

    def __init__(self, line: dict[str, Any], link: Link) -> None:
        self.id: str = line["id"]
        self.name: str | None = line["job"]
        self.queue: str = line["queue"]
        self.attempt = line["attempt"]
        self.headers: dict[str, Any] = line["headers"]
        self.routing_key: str | None = line.get("routing_key")
        self.last_error: str | None = line.get("last_error")
        self.is_last_attempt = "last_attempt" in line
        self.key: str | None = line.get("key")
        self.group: str | None = line.get("group")
        self._is_cancelled = False
        # The signal with which Celery's revoke has asked to end it, and who is to hear of that.
        self._signal: str | None = None
        self._on_signal: Callable[[], None] | None = None
        self._line, self._link = line, link
        # Twice what the journal takes, so that Warren sees where to cut it.
        self._room = {"log": 2 << 20, "emit": 16 << 20} if "tracked" in line else {}
        self._follow_ups: list[dict[str, Any]] = []
        self._task: asyncio.Future[Any] | None = None

    @property
    def cancelled(self) -> bool:
        """True after a cancel, a timeout or a stop. A handler that has seen that does not succeed."""
        self._knows_of_cancel = self._is_cancelled
        return self._knows_of_cancel

    def mark_finished(self) -> None:
        """Says that all the work is done, so that a return is a success even though the job was cancelled."""
        self._has_finished = True

    @property
    def body(self) -> bytes:
        """The body as it was published."""
        return bytes_in(self._line, "body")

    def json(self, **options: Any) -> Any:
        """The body, parsed by json.loads. If it is not JSON, the job becomes a dead letter."""
        try:
            return json.loads(self._line.get("body") or self.body, **options)
        except ValueError as error:
            raise Fail(f"the body is not JSON: {error}") from error

    def progress(self, fraction: float) -> None:
        """Says how far the job has come, from 0 to 1."""
        self._link.tell({"run": self._line["run"], "progress": fraction if math.isfinite(fraction) else None})

    def emit(self, value: object) -> None:
        """Adds text, or any other value as JSON, to the job's output. A piece can have 64 KiB."""
        text = value if isinstance(value, str) else to_json(value)
        if len(text.encode()) > 1 << 16:
            raise ValueError("a piece of output can have 64 KiB at most")
        self._add_to_journal("emit", text, is_json=text is not value)

    def _add_to_journal(self, kind: str, text: str, **details: object) -> None:
        if self._room.get(kind, 0) > 0:
            self._room[kind] -= len(text) + 100
            self._link.tell({"run": self._line["run"], kind: text, **details})

    def publish(
        self,
        queue: str,
        name: str,
        body: object,
        *,
        after: float = 0,
        id: str | int | None = None,
        headers: dict[str, Any] | None = None,
        key: str | int | None = None,
        group: str | int | None = None,
        unique: str | int | None = None,
        unique_for: float | None = None,
        debounce: float | None = None,
        debounce_max: float | None = None,
        after_ids: list[str] | None = None,
        after_group: str | int | None = None,
    ) -> None:
        """Adds a follow-up, to be sent if this job succeeds. The body is sent as JSON, unless it is bytes.

        Times are in seconds. `key` and all after it need a store, as do the methods below.
        """
        job = NewJob[Any](queue, name, body, delay=after, id=id, headers=headers, key=key, group=group)
        job._set(
            {"unique": unique, "unique_for": unique_for, "debounce": debounce, "debounce_max": debounce_max}
        )
        job._set({"after": after_ids, "after_group": after_group})
        self._follow_ups.append(job._as_follow_up())

    @property
    def checkpoint(self) -> Any:
        """The value that an earlier run of this job last saved, or None."""
        return json.loads(self._line.get("checkpoint", "null"))

    def save_checkpoint(self, value: object) -> None:
        """Stores a value as JSON, which the job's later runs find in `checkpoint`."""
        self.store("checkpoint", value=to_json(value))

    def acquire(self, rate: str, *, key: Name | None = None, cost: int = 1) -> None:
        """Waits for a permit of a named rate. It raises Error if the job is cancelled meanwhile."""
        self._link.request("acquire", self._permit(rate, key, cost))

    async def aacquire(self, rate: str, *, key: Name | None = None, cost: int = 1) -> None:
        """`acquire` for async code."""
        await self._link.arequest("acquire", self._permit(rate, key, cost))

    def _permit(self, rate: str, key: Name | None, cost: int) -> dict[str, Any]:
        whose = None if key is None else name_of(key, "key")
        return {"run": self._line["run"], "name": rate, "key": whose, "cost": cost}

    def hold_queue(self, seconds: float) -> None:
        """Starts no other job of this queue, on any worker, for this long."""
        self.store("hold", for_ms=round(seconds * 1000))

    def prerequisites(self) -> Iterator[dict[str, Any]]:
        """The jobs that this one waited for, each with its `state` and `result`."""
        page = self.store("results", prerequisites=True)
        yield from page["jobs"]
        while page["next"]:
            page = self.store("results", prerequisites=True, after=page["next"])
            yield from page["jobs"]

    def store(self, op: str, **fields: str | int | None) -> Any:
        """Calls the store, as in store("cancel", id="42"). It blocks: async code uses asyncio.to_thread."""
        return self._link.request(op, {**fields, "run": self._line["run"]})


running: ContextVar[Job | None] = ContextVar("warren_job", default=None)


def current() -> Job:
    """The job whose handler is running. It raises Error if the function was simply called."""
    if job := running.get():
        return job
    raise Error("no job is running here; to run a task as one in a test, use warren.testing")
