// bench-latency QUEUE CONCURRENCY COUNT: prints how long each job took to reach its handler, in microseconds.
// A job's id is the time at which it was published.
import Foundation
import Synchronization
import Warren

struct Note: Job {
    static let name = "note"
    let id: Int
    let text: String
}

let numbers = CommandLine.arguments.dropFirst(2).compactMap { Int($0) }
let latencies = Mutex<[Int]>([])

let worker = Worker(try .fromEnvironment())
let queue = worker.queue(CommandLine.arguments[1])
queue.maxConcurrentOperationCount = numbers[0]
queue.handle(Note.self) { note, _ in
    let latency = Int(Date().timeIntervalSince1970 * 1e6) - note.id
    let count = latencies.withLock { latencies in
        latencies.append(latency)
        return latencies.count
    }
    if count == numbers[1] { worker.stop() }
}
try await worker.run(stopOnSignals: true)
for latency in latencies.withLock({ $0 }) { print(latency) }
