import Foundation
import Warren
import WarrenSQL
import WarrenSupport

/// The rows of `warren_history`. Each worker has its own for each minute and queue, so no two write to one.
enum History {
    struct Counts: Equatable, Sendable {
        var acks = 0
        var failures = 0
        var runs = 0
        var microseconds = 0

        static func - (left: Counts, right: Counts) -> Counts {
            Counts(
                acks: left.acks - right.acks, failures: left.failures - right.failures,
                runs: left.runs - right.runs,
                microseconds: left.microseconds - right.microseconds)
        }
    }

    struct Minute: Hashable, Sendable {
        /// Since 1970.
        let number: Int
        let queue: String
    }

    static let kept = Duration.seconds(31 * 86_400)

    /// Each replaces what the worker last wrote for its minute.
    static func write(_ minutes: [Minute: Counts], of process: Int, in sql: Transaction) throws {
        try sql.run(
            with: "minute, queue, process, acks, failures, runs, run_us",
            minutes.map {
                [
                    $0.number.sql, $0.queue.sql, process.sql, $1.acks.sql, $1.failures.sql, $1.runs.sql,
                    $1.microseconds.sql,
                ]
            },
            """
            INSERT INTO warren_history SELECT * FROM v WHERE true ON CONFLICT (minute, queue, process)
            DO UPDATE SET acks = excluded.acks, failures = excluded.failures, runs = excluded.runs, run_us = excluded.run_us
            """)
    }

    /// With no queues, of all. A span in which nothing happened has no point.
    static func read(queues: [String], since: Date, step minutes: Int, in sql: Transaction) throws
        -> [HistoryPoint]
    {
        let condition: SQL = queues.isEmpty ? "true" : "queue \(sql.dialect.isAny(of: queues))"
        let sums = (["acks", "failures", "runs", "run_us"] as [SQL]).map {
            "CAST(sum(\($0)) AS BIGINT) AS \($0)"
        }
        .joined(by: ", ")
        return try sql.map(
            """
            SELECT minute / \(minutes) AS span, \(sums) FROM warren_history
            WHERE minute >= \(since.millisecondsSince1970 / 60_000 / minutes * minutes) AND \(condition) GROUP BY 1 ORDER BY 1
            """
        ) { row in
            let (span, acks, failures, runs, time): (Int, Int, Int, Int, Int) = try (
                row["span"], row["acks"], row["failures"], row["runs"], row["run_us"]
            )
            return HistoryPoint(
                start: Date(timeIntervalSince1970: Double(span) * Double(minutes) * 60), acks: acks,
                failures: failures,
                meanDuration: runs > 0 ? .microseconds(time / runs) : nil)
        }
    }
}
