// A worker for the tests that need a process to signal or to crash: TestWorker QUEUE LEDGER.
// It appends "start ID" and "done ID" to the ledger, which outlives it.
import Foundation
import Warren
import WarrenHTTP

struct Chore: Job {
    static let name = "chore"
    let id: Int
    var milliseconds: Int?
    var failures: Int?
    var crashes: Bool?
    var ignoresCancellation: Bool?
}

let ledger = open(CommandLine.arguments[2], O_WRONLY | O_APPEND | O_CREAT, 0o644)

@Sendable func record(_ line: String) {
    _ = write(ledger, line + "\n", line.utf8.count + 1)
}

let worker = Worker(try .fromEnvironment())
worker.queue(CommandLine.arguments[1]).handle(Chore.self) { chore, context in
    record("start \(chore.id)")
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
