import Foundation
import TestSupport

/// Real Celery, with an app whose default queue is the test's.
struct CeleryApp {
    let queue = Rabbit.queue()
    let url: String
    private let folder = Sandbox.path()
    private let python: String

    static func python() async throws -> String { try await installPython("celery", "celery==5.*", "gevent") }

    init(settings: String = "", url: String = Rabbit.url) async throws {
        self.url = url
        // With this in the shared virtual host, later tests' foreign queues would pass for Celery's.
        Sandbox.afterwards { try? await Rabbit.request([.deleteExchange("celery.pidbox")]) }
        python = try await Self.python()
        try FileManager.default.createDirectory(atPath: folder, withIntermediateDirectories: true)
        _ = makeFile(
            """
            import datetime, decimal, time, uuid
            from celery import Celery, chain, chord, group, signature
            app = Celery(broker="\(url)", backend="rpc://")
            app.conf.update(task_default_queue="\(queue)", task_track_started=True, \(settings))

            @app.task(name="add")
            def add(x, y): return x + y

            @app.task(name="describe")
            def describe(*args, **kwargs): return repr([args, dict(sorted(kwargs.items()))])

            @app.task(name="tomorrow", bind=True)
            def tomorrow(self, day):
                if not self.request.retries: raise self.retry(countdown=0)
                return day + datetime.timedelta(days=1)

            @app.task(name="boom")
            def boom(): raise ValueError("no such user")

            def outcome(result):
                value = result.get(timeout=60, propagate=False)
                print(result.state, repr(value))
            """, at: folder + "/tasks.py")
    }

    /// Runs a producer, and returns the lines that it printed.
    @discardableResult
    func run(_ script: String) async throws -> [String] {
        let child = try await Child.run(
            [python, "-B", "-c", "from tasks import *\n" + script], environment: ["PYTHONPATH": folder])
        guard child.status == 0 else { throw Oops(child.errors) }
        return child.output.split(separator: "\n").map(String.init)
    }

    @discardableResult
    func startWorker(mingles: Bool = false) async throws -> Child {
        let child = try Child(
            [
                python, "-B", "-m", "celery", "-A", "tasks", "worker", "-P", "solo", "-l", "info",
                "--without-gossip",
            ] + (mingles ? [] : ["--without-mingle"]),
            environment: ["PYTHONPATH": folder])
        try await eventually { child.errors.contains("ready.") || child.status != nil }
        guard child.status == nil else { throw Oops(child.errors) }
        return child
    }
}
