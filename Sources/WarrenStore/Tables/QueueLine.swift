import Warren
import WarrenSQL

/// What a limited queue's line needs to know of its rows, kept in `warren_line` under the line's lock.
///
/// While anybody has a snapshot open, as `pg_dump` does, counting the rows themselves or looking for the first would
/// read an index entry for every job that has passed. Each version of this has a higher key, so the latest is read first.
final class QueueLine {
    /// The jobs that are past the gate.
    struct Counts: Equatable {
        var ready = 0
        var running = 0

        mutating func add(_ count: Int, in state: JobState) {
            if state == .ready { ready += count }
            if state == .running { running += count }
        }
    }

    /// The rows are the truth, so it is made from them again this often.
    private static let life = 10_000

    var counts = Counts()
    /// No job of the line has a place before `head`, or after `tail`.
    var head = Int.min
    var tail = 0
    /// Whether the counts were just taken from the rows, and so have this transaction's saved changes in them.
    private(set) var isRecounted = false
    private let queue: String
    private var countedAt: Int
    private var saved: (version: Int, values: [Int])?

    private var values: [Int] { [counts.ready, counts.running, head, tail, countedAt] }

    init(of record: QueueRecord, at now: Int, in sql: Transaction) throws {
        (queue, countedAt) = (record.name, now)
        if let row = try sql.run(
            "SELECT * FROM warren_line WHERE queue = \(queue) ORDER BY queue DESC, version DESC LIMIT 1"
        ).first {
            (counts.ready, counts.running, countedAt) = try (row["ready"], row["running"], row["counted_at"])
            (head, tail) = try (row["head"], row["tail"])
            saved = (try row["version"], values)
            if (0..<Self.life).contains(now - countedAt) { return }
        }
        func count(_ state: JobState) throws -> Int {
            try record.isCounted
                ? sql.value("SELECT count(*) FROM warren_job WHERE state = \(state) AND queue = \(queue)")
                    ?? 0 : 0
        }
        (counts, head, countedAt, isRecounted) = (
            try Counts(ready: count(.ready), running: count(.running)), .min, now, true
        )
        tail = max(
            tail,
            try sql.value(
                "SELECT max(line_at) FROM warren_job WHERE waits_for = 'limit' AND queue = \(queue)") ?? 0)
    }

    func save(in sql: Transaction) throws {
        guard saved?.values != values else { return }
        let version = (saved?.version ?? 0) + 1
        try sql.run(
            saved == nil
                ? "INSERT INTO warren_line VALUES (\(queue), \(version), \(counts.ready), \(counts.running), \(head), \(tail), \(countedAt))"
                : """
                UPDATE warren_line SET version = \(version), ready = \(counts.ready), running = \(counts.running), head = \(head),
                    tail = \(tail), counted_at = \(countedAt) WHERE queue = \(queue) AND version = \(version - 1)
                """)
        saved = (version, values)
    }
}
