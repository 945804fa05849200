import Foundation
import TestSupport
import Testing
import Warren
import WarrenAMQP

/// The job that TestWorker knows, and that most tests use.
struct Chore: Job {
    static let name = "chore"
    let id: Int
    var milliseconds: Int?
    var failures: Int?
    var crashes: Bool?
    var ignoresCancellation: Bool?
    var computes: Bool?
    var next: String?
}

final class Logs: Sendable {
    private let lines = Shared<[String]>([])

    var log: Log {
        Log {
            self.lines.append(
                ([$0.message] + $0.fields.map { "\($0.name)=\($0.value)" }).joined(separator: " "))
        }
    }
    var all: [String] { lines.value }

    func count(_ text: String) -> Int { all.count { $0.contains(text) } }

    func expect(_ text: String, file: String = #fileID, line: Int = #line) async throws {
        do { try await eventually { count(text) > 0 } } catch {
            throw Oops("\(file):\(line): no '\(text)' in \(all.suffix(20))")
        }
    }
}

/// A worker in this process with one queue, which is stopped when the test ends.
final class Rig: Sendable {
    let name: String
    let worker: Worker
    let queue: JobQueue
    let logs = Logs()
    private let kind: QueueKind
    private let task = Shared<Task<Void, any Error>?>(nil)

    init(
        _ name: String = Rabbit.queue(), limit: Int = 4, kind: QueueKind = .quorum, attempts: Int = 1,
        url: String = Rabbit.url,
        configure: (inout WorkerSettings) -> Void = { _ in }
    ) throws {
        var settings = WorkerSettings(broker: try Broker(url: url))
        settings.log = logs.log
        (settings.queueDefaults.limit, settings.queueDefaults.kind) = (limit, kind)
        settings.queueDefaults.retry = RetryPolicy(
            attempts: attempts, backoff: .milliseconds(100), maxBackoff: .milliseconds(100))
        configure(&settings)
        (self.name, self.kind, worker) = (name, kind, Worker(settings))
        queue = worker.queue(name)
    }

    var dead: String { name + ".dead" }
    var status: QueueStatus { worker.status.queues[0] }

    func launch() {
        let task = Task { [worker] in try await worker.run() }
        self.task.update { $0 = task }
        Sandbox.afterwards {
            task.cancel()
            _ = await task.result
        }
    }

    func start() async throws {
        launch()
        do { try await eventually { worker.status.isReady } } catch { throw Oops("not ready: \(logs.all)") }
    }

    func cancelTask() { task.value?.cancel() }

    /// Waits for `run()`, and throws what it throws.
    func finished() async throws { try await task.value?.value }

    func stop() async throws {
        worker.stop()
        try await finished()
    }

    func publish(_ ids: Range<Int>) async throws {
        try await makePublisher { $0.queueKind = kind }.publish(
            contentsOf: ids.map { Chore(id: $0) }, to: name)
    }

    func deadLetters(_ count: Int, file: String = #fileID, line: Int = #line) async throws -> [DeadLetter] {
        try await Rabbit.expect(dead, ready: count, file: file, line: line)
        return try await DeadLetters(of: name, publisherSettings()).list()
    }
}

func publisherSettings(url: String = Rabbit.url) throws -> PublisherSettings {
    var settings = PublisherSettings(broker: try Broker(url: url))
    settings.log = Logs().log
    return settings
}

func makePublisher(url: String = Rabbit.url, configure: (inout PublisherSettings) -> Void = { _ in }) throws
    -> Publisher
{
    var settings = try publisherSettings(url: url)
    configure(&settings)
    let publisher = Publisher(settings)
    Sandbox.afterwards { await publisher.close() }
    return publisher
}

/// A gate that opens by itself when the test ends, so that no job outlives it.
func makeGate() -> Gate {
    let gate = Gate()
    Sandbox.afterwards { gate.open() }
    return gate
}

/// What TestWorker processes have done, in a file that outlives them.
struct Ledger {
    let path = Sandbox.path()

    func worker(_ queue: String, limit: Int, _ environment: [String: String] = [:]) throws -> Child {
        try Child(
            [Child.binaries + "/TestWorker", queue, path],
            environment: environment.merging(["WARREN_CONCURRENCY": "\(limit)"]) { $1 })
    }

    var started: [Int] { ids("start ") }
    var done: [Int] { ids("done ") }

    private func ids(_ prefix: String) -> [Int] {
        let length = prefix.utf8.count
        return lines(of: path).compactMap { line in
            line.hasPrefix(prefix) ? line.withCString { strtol($0 + length, nil, 10) } : nil
        }
    }
}

extension Envelope {
    init(_ text: String, _ configure: (inout Envelope) -> Void = { _ in }) {
        self.init(body: Data(text.utf8))
        configure(&self)
    }

    var text: String { String(decoding: body, as: UTF8.self) }
}

let queueKinds = [QueueKind.quorum, .classic]
