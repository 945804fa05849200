// A worker for the tests that need a process to signal or to crash: TestWorker QUEUE LEDGER.
// It appends "start ID" and "done ID" to the ledger, which outlives it. With a store it also appends
// "run PID ID START END", in microseconds, to LEDGER.times.
import Foundation
import Warren
import WarrenHTTP
import WarrenStore

struct Chore: Job {
    static let name = "chore"
    let id: Int
    var milliseconds: Int?
    var failures: Int?
    var crashes: Bool?
    var ignoresCancellation: Bool?
    /// Keeps a thread of the task pool busy until it is cancelled, or if it ignores that, for ten minutes.
    var computes: Bool?
    /// Where to send two follow-ups, whose ids are ten times this one's and the next.
    var next: String?
}

let ledger = open(CommandLine.arguments[2], O_WRONLY | O_APPEND | O_CREAT, 0o644)

let times =
    getenv("WARREN_STORE") == nil
    ? -1 : open(CommandLine.arguments[2] + ".times", O_WRONLY | O_APPEND | O_CREAT, 0o644)

@Sendable func record(_ line: String, in file: Int32 = ledger) {
    _ = write(file, line + "\n", line.utf8.count + 1)
}

let worker = Worker(try .fromEnvironment())
let queue = worker.queue(CommandLine.arguments[1])
queue.handle(Chore.self) { chore, context in
    let start = Date()
    record("start \(chore.id)")
    defer {
        let span = [start, Date()].map { String(Int($0.timeIntervalSince1970 * 1e6)) }.joined(separator: " ")
        if times >= 0 { record("run \(getpid()) \(chore.id) \(span)", in: times) }
    }
    if let next = chore.next {
        for id in [chore.id * 10, chore.id * 10 + 1] { try context.publish(Chore(id: id), to: next) }
    }
    if chore.computes == true {
        // A job begins on one of Dispatch's threads, and after a suspension goes on in the task pool.
        if chore.id % 2 == 0 { await Task.yield() }
        let end = Date() + 600
        while Date() < end {
            if chore.ignoresCancellation != true { try Task.checkCancellation() }
        }
    }
    if let milliseconds = chore.milliseconds {
        let sleep: @Sendable () async throws -> Void = {
            try await Task.sleep(for: .milliseconds(milliseconds))
        }
        if chore.ignoresCancellation == true {
            try await Task(operation: sleep).value
        } else {
            try await sleep()
        }
    }
    precondition(chore.crashes != true, "the chore asked for a crash")
    if context.attempt <= chore.failures ?? 0 { throw POSIXError(.EIO) }
    record("done \(chore.id)")
}
do {
    try await worker.run(stopOnSignals: true, http: .fromEnvironment())
} catch {
    print(error)
    exit(1)
}
