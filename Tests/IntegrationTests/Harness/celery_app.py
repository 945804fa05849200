"""A Celery app that uses much of Celery: celery_app.py work|call|revoke-late, or for `celery worker`.

`call` prints what comes of each task, which must be the same under any worker.
RESULTS names the backend's folder.
"""

import decimal
import os
import signal
import sys
import time

from celery import Celery, chord, signals
from celery.exceptions import Ignore, Reject, SoftTimeLimitExceeded
from kombu import Queue
from kombu.utils.json import register_type

folder = os.environ["RESULTS"]
app = Celery("app", broker=os.environ["WARREN_URL"], backend=f"file://{folder}")
app.conf.update(
    task_queues=[Queue("celery", routing_key="celery", max_priority=10), Queue("other", routing_key="other")],
    task_routes={"routed": {"queue": "other"}},
    accept_content=["json", "pickle"],
    result_accept_content=["json"],
)
has_begun = []
signals.worker_process_init.connect(lambda **_: has_begun.append(True), weak=False)


class Point:
    def __init__(self, x):
        self.x = x

    def __repr__(self):
        return f"Point({self.x})"


class Money:
    def __json__(self):
        return {"cents": 5}


register_type(Point, "point", lambda point: point.x, Point)


def note(name):
    """Returns how often this has been noted."""
    with open(f"{folder}/{name}.note", "a") as file:
        file.write(".")
        return file.tell()


@app.task(name="add")
def add(x, y):
    return x + y


@app.task(name="total")
def total(numbers):
    return sum(numbers)


@app.task(name="echo")
def echo(*args, **kwargs):
    return repr((args, kwargs))


@app.task(name="values")
def values():
    return [10**400, "\ud800", Money(), Point(1), decimal.Decimal("1.10")]


def whereabouts(self, *_):
    request, route = self.request, self.request.delivery_info
    return [route["routing_key"], route["priority"], request.id == request.correlation_id, has_begun]


here = app.task(name="here", bind=True)(whereabouts)
routed = app.task(name="routed", bind=True)(whereabouts)
placed = app.task(name="placed", bind=True, queue="other", priority=3)(whereabouts)


@app.task(name="boom")
def boom(name):
    raise KeyError(note(name))


@app.task(name="errback")
def errback(request, error, traceback):
    note("errback")


@app.task(name="flaky", bind=True, autoretry_for=(OSError,), max_retries=2, default_retry_delay=0.2)
def flaky(self, failures):
    if self.request.retries < failures:
        raise OSError(f"retry {self.request.retries}")
    return self.request.retries


@app.task(name="soft", soft_time_limit=0.5, time_limit=20)
def soft():
    try:
        time.sleep(60)
    except SoftTimeLimitExceeded:
        time.sleep(2.5)
        return "cleaned up"


@app.task(name="hard", time_limit=1)
def hard():
    time.sleep(60)


@app.task(name="dies")
def dies():
    note("dies")
    os.kill(os.getpid(), signal.SIGKILL)


@app.task(name="dies_once", acks_late=True, reject_on_worker_lost=True)
def dies_once():
    if note("dies_once") == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return "ran again"


@app.task(name="rejects", acks_late=True)
def rejects():
    if note("rejects") == 1:
        raise Reject("later", requeue=True)
    return "came back"


@app.task(name="ignores", bind=True)
def ignores(self):
    self.update_state(state="SUCCESS", meta=note("ignores"))
    raise Ignore


@app.task(name="replaces", bind=True)
def replaces(self):
    return self.replace(add.s(20, 22))


@app.task(name="paced", rate_limit="2/s")
def paced():
    return time.time()


@app.task(name="unwanted")
def unwanted():
    note("unwanted")


@app.task(name="endless")
def endless(name):
    try:
        note(f"{name} begun")
        time.sleep(600)
    except BaseException as error:
        if isinstance(error, SoftTimeLimitExceeded):
            time.sleep(2.5)
        note(f"{name} {type(error).__name__}")
        raise


class SlowToReport(app.Task):
    def on_success(self, *_):
        note("reporting")
        time.sleep(1)
        note("reported")


@app.task(name="reports", base=SlowToReport, soft_time_limit=0.5)
def reports():
    pass


@signals.task_revoked.connect(weak=False)
def on_revoked(request, terminated, signum, **_):
    if terminated:
        note(f"{request.args[0]} terminated by {int(signum)}")


def notes(prefix, count):
    while len(found := sorted(name for name in os.listdir(folder) if name.startswith(prefix))) < count:
        time.sleep(0.05)
    return found


def call():
    results = {
        "keywords": echo.delay(Point(2), z=1, a=2, m=3),
        "pickle": echo.apply_async(({1},), serializer="pickle", compression="gzip"),
        "values": values.delay(),
        "priority": here.apply_async(priority=3, countdown=0.5),
        "routed": (add.s(1, 2) | routed.s())(),
        "placed": (add.s(1, 2) | placed.s())(),
        "back": (routed.s() | here.s())(),
        "chord": chord(add.s(n, n) for n in range(3))(total.s()),
        "boom": boom.apply_async(("boom",), link_error=errback.s()),
        "retried": flaky.delay(2),
        "given up": flaky.delay(5),
        "expired": add.apply_async((1, 1), headers={"expires": "2020-01-01T00:00:00+00:00"}),
        "replaced": replaces.delay(),
        "unknown": app.send_task("unknown"),
        **{task.name: task.delay() for task in (soft, hard, dies, dies_once, rejects, ignores)},
    }
    for name, result in results.items():
        value = result.get(timeout=90, propagate=False, interval=0.05)
        print(name, result.state, type(value).__name__ if name == "dies" else ascii(value))
    times = [result.get(timeout=90, interval=0.05) for result in [paced.delay() for _ in range(4)]]
    print("paced", max(times) - min(times) > 0.9)
    waiting, stamped = unwanted.apply_async(countdown=3), unwanted.s()
    stamped.stamp(order=42)
    waiting.revoke()
    app.control.revoke_by_stamped_headers({"order": 42})
    stamped = stamped.apply_async(countdown=3)
    running, warned = endless.delay("running"), endless.delay("warned")
    notes(("running begun", "warned begun"), 2)
    running.revoke(terminate=True)
    warned.revoke(terminate=True, signal="SIGUSR1")
    print(notes(("running", "warned"), 6))
    for result in waiting, stamped, running:
        value = result.get(timeout=90, propagate=False, interval=0.05)
        print("revoked", result.state, type(value).__name__)
    print("runs", [note(name) - 1 for name in ("boom", "errback", "dies", "ignores", "unwanted")])


if __name__ == "__main__":
    if sys.argv[1] == "call":
        call()
    elif sys.argv[1] == "revoke-late":
        result = reports.delay()
        notes("reporting", 1)
        result.revoke(terminate=True)
        print(notes("report", 2), result.state)
    else:
        import warren

        warren.celery(app)
        warren.run()
