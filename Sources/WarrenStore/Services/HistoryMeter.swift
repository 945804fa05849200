import Foundation
import Warren
import WarrenSupport

/// Turns a worker's running totals into what it has done in each minute.
struct HistoryMeter {
    private var totals: [String: History.Counts] = [:]
    /// The present minute, and those that are not written yet.
    private var minutes: [History.Minute: History.Counts] = [:]
    private var present = 0
    private var hasNews = false

    /// Adds what has happened since the last call to the present minute.
    mutating func unwritten(of queues: [any ServedQueue], at date: Date) -> [History.Minute: History.Counts] {
        present = date.millisecondsSince1970 / 60_000
        for queue in queues {
            let (name, sums) = (queue.layout.name, queue.totals)
            let now = History.Counts(
                acks: sums.acks, failures: sums.failures, runs: sums.runs,
                microseconds: Int(min(sums.seconds, 1e12) * 1e6))
            let (minute, before) = (History.Minute(number: present, queue: name), totals[name] ?? .init())
            if now != before {
                (minutes[minute], hasNews) = (now - (before - (minutes[minute] ?? .init())), true)
            }
            totals[name] = now
        }
        return hasNews ? minutes : [:]
    }

    mutating func noteWritten() {
        (minutes, hasNews) = (minutes.filter { $0.key.number >= present }, false)
    }
}
