"""Runs one contender once, and measures it from outside."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Self

import pika

Figures = dict[str, float]
RATE, CPU, MEMORY = "jobs/s", "CPU µs/job", "MiB"
PATIENCE = 180


def run(*words: object) -> None:
    subprocess.run([str(word) for word in words], check=True, stdout=subprocess.DEVNULL, timeout=PATIENCE)


def broker_cpu() -> float:
    """The seconds of CPU that RabbitMQ has used."""
    fields = Path(f"/proc/{os.environ['BROKER_PID']}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Queue:
    """A new, empty queue. Unless it is a peer's own, it has the arguments that Warren gives one."""

    def __init__(self, name: str = "bench", kind: str | None = "quorum") -> None:
        self.name = name
        parameters = pika.URLParameters(os.environ["WARREN_URL"])
        # It sends no heartbeats while a contender runs, which can take minutes.
        parameters.heartbeat = 0
        self.channel = pika.BlockingConnection(parameters).channel()
        self.channel.queue_delete(name)
        if kind:
            run("warren", "declare", name, "--queue-kind", kind)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.channel.queue_delete(self.name)
        self.channel.queue_delete(f"warren.control.store.{self.name}")
        self.channel.connection.close()

    @property
    def ready(self) -> int:
        return int(self.channel.queue_declare(self.name, passive=True).method.message_count)

    @property
    def consumers(self) -> int:
        return int(self.channel.queue_declare(self.name, passive=True).method.consumer_count)

    def check_emptied(self) -> None:
        """Whatever was not acked is ready again soon after its consumer has gone."""
        for _ in ticks():
            if self.consumers == 0:
                break
        time.sleep(0.2)
        if left := self.ready:
            raise RuntimeError(f"{left} jobs were left in the queue")


def ticks(interval: float = 0.02) -> Iterator[float]:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        yield time.monotonic()
        time.sleep(interval)
    raise TimeoutError("a contender did not finish")


class Process:
    def __init__(self, words: list[object], output: IO[bytes], errors: IO[bytes]) -> None:
        self.output = output
        self.errors = errors
        self.child = subprocess.Popen([str(word) for word in words], stdout=output, stderr=errors)
        self.peaks: dict[int, int] = {}
        self.threads = 0
        self.cpu = 0.0

    def sample(self, with_children: bool = False) -> None:
        """Notes the peak memory. The figure that wait4 gives would count this script's own."""
        pids = [self.child.pid]
        for pid in pids:
            with suppress(OSError, KeyError):
                lines = Path(f"/proc/{pid}/status").read_text().splitlines()
                status = {line.split(":")[0]: line.split()[1:] for line in lines}
                self.peaks[pid] = int(status["VmHWM"][0])
                self.threads = max(self.threads, int(status["Threads"][0]))
                if with_children:
                    for children in Path(f"/proc/{pid}/task").glob("*/children"):
                        pids += map(int, children.read_text().split())

    @property
    def has_failed(self) -> bool:
        ending = os.waitid(os.P_PID, self.child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return ending is not None and ending.si_status != 0

    @property
    def mebibytes(self) -> float:
        return sum(self.peaks.values()) / 1024

    @property
    def cpu_so_far(self) -> float:
        tasks = Path(f"/proc/{self.child.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    def wait(self, interval: float = 0.002) -> None:
        for _ in ticks(interval):
            self.sample()
            pid, status, usage = os.wait4(self.child.pid, os.WNOHANG)
            if pid:
                self.child.returncode = os.waitstatus_to_exitcode(status)
                self.cpu = usage.ru_utime + usage.ru_stime
                break
        if self.child.returncode not in (0, -signal.SIGTERM):
            self.errors.seek(0)
            raise RuntimeError(f"{self.child.args!r} failed: {self.errors.read().decode()[-2000:]}")


@contextmanager
def running(words: list[object], copies: int = 1) -> Iterator[list[Process]]:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        processes = [Process(words, output, errors) for _ in range(copies)]
        try:
            yield processes
        finally:
            for process in processes:
                process.child.kill()
                process.child.wait()


def drain(
    queue: Queue, words: list[object], limit: int, copies: int = 1, stays: bool = False, is_tree: bool = False
) -> Figures:
    """The rate is that at which the queue's ready count falls, once the contender is under way.

    With `is_tree`, the memory is that of all copies and their descendants.
    """
    count = queue.ready
    # Whole waves of the limit, so that jobs that wait in step are measured from one wave to another.
    wave = limit * copies
    start_at = count - max(2, count // 10 // wave) * wave
    start = None
    with running(words, copies) as processes:
        for tick, now in enumerate(ticks(0.01)):
            ready = queue.ready
            if tick % 10 == 0:
                for process in processes if is_tree else processes[:1]:
                    process.sample(with_children=is_tree)
                    if process.has_failed:
                        process.wait()
            if ready == 0:
                seconds, jobs = (now - start[0], start[1]) if start else (float("inf"), 0)
                break
            if not start and ready <= start_at:
                start = (now, ready)
        if stays:
            time.sleep(1)
            for process in processes:
                process.child.terminate()
        for process in processes:
            process.wait()
    queue.check_emptied()
    return {
        RATE: jobs / seconds,
        CPU: sum(process.cpu for process in processes) / count * 1e6,
        MEMORY: sum(process.mebibytes for process in processes) if is_tree else processes[0].mebibytes,
        "threads": processes[0].threads,
    }
