import Foundation
import WarrenAMQP
import WarrenSQL
import WarrenSupport

/// A row of `warren_jobs`, as one transaction has it. A ``JobTable`` writes back what has changed.
final class JobRow {
    /// Counts the jobs in the order of their publishing. It is 0 until the row is inserted.
    var seq = 0
    /// Random. A restored database gives `seq` out again, so only this says which job a row is.
    let uid: Int
    let id: String
    let createdAt: Int
    let key: String?
    let group: String?
    let uniqueKey: String?
    let uniqueUntil: Int?
    let afterGroup: String?
    let isUrgent: Bool

    var queue: String
    var name: String?
    /// The bytes of its body.
    var size: Int
    var state = JobState.waiting
    /// Raised whenever its message is replaced, so that the earlier one is known to be stale.
    var generation = 1
    var runAt: Int
    /// When a relay is to look at it: to let it through, to send it, or to see whether its worker lives.
    var dueAt: Int?
    var waitsFor: WaitReason?
    /// Its place in its queue's line.
    var lineAt: Int?
    /// Whether it has prerequisites that have not yet been met.
    var isBlocked = false
    /// Whether it counts against its key's concurrency.
    var holdsKey = false
    var hasDependents = false
    var attempts = 0
    /// Names its present run.
    var token: Int?
    var process: Int?
    var worker: String?
    var startedAt: Int?
    var endedAt: Int?
    /// In thousandths.
    var progress: Int?
    var error: String?
    /// Set from a cancel of a running job until that has ended.
    var cancelReason: String?
    var hasCheckpoint = false
    var resultSize: Int?
    /// As JSON, the runs that have ended without success.
    private var runs: String?
    /// That of the message which it was published with, once it has another.
    var firstFingerprint: Int?

    /// Its message, if this transaction has it.
    var envelope: Envelope?
    /// What the database has of its changing columns.
    var saved: [SQLValue] = []

    static let fixedColumns: SQL =
        "id, created_at, job_key, group_id, unique_key, unique_until, after_group, is_urgent, uid"
    static let changingColumns: [SQL] = [
        "queue", "name", "size", "state", "generation", "run_at", "due_at", "waits_for", "line_at",
        "is_blocked",
        "holds_key", "has_dependents", "attempts", "token", "process", "worker", "started_at", "ended_at",
        "progress",
        "error", "cancel_reason", "has_checkpoint", "result_size", "runs", "first_fingerprint",
    ]
    static let columns: SQL = "seq, \(fixedColumns), \(changingColumns.joined(by: ", "))"
    private static let mostRuns = 50

    init(_ envelope: Envelope, id: String, uid: Int, in queue: String, placement: Placement, at now: Int) {
        self.uid = uid
        (self.id, createdAt, key, group, isUrgent) = (
            id, now, placement.key, placement.group, envelope.isUrgent
        )
        (uniqueKey, uniqueUntil) = (
            placement.unique?.key, placement.unique?.period.map { now + $0.milliseconds }
        )
        (afterGroup, isBlocked) = (placement.after.group, placement.after != Prerequisite())
        (self.envelope, self.queue, name, size, runAt) = (
            envelope, queue, Message(envelope).name, envelope.body.count, now
        )
    }

    init(_ row: inout Row) throws {
        (seq, id, createdAt, key, group) = try (row.next(), row.next(), row.next(), row.next(), row.next())
        (uniqueKey, uniqueUntil, afterGroup, isUrgent) = try (row.next(), row.next(), row.next(), row.next())
        uid = try row.next()
        (queue, name, size, state, generation) = try (
            row.next(), row.next(), row.next(), row.next(), row.next()
        )
        (runAt, dueAt, waitsFor, lineAt, isBlocked) = try (
            row.next(), row.next(), row.next(), row.next(), row.next()
        )
        (holdsKey, hasDependents, attempts, token) = try (row.next(), row.next(), row.next(), row.next())
        (process, worker, startedAt, endedAt) = try (row.next(), row.next(), row.next(), row.next())
        (progress, error, cancelReason, hasCheckpoint) = try (row.next(), row.next(), row.next(), row.next())
        (resultSize, runs, firstFingerprint) = try (row.next(), row.next(), row.next())
        saved = changingValues
    }

    var fixedValues: [SQLValue] {
        [
            id.sql, createdAt.sql, key.sql, group.sql, uniqueKey.sql, uniqueUntil.sql, afterGroup.sql,
            isUrgent.sql, uid.sql,
        ]
    }

    var changingValues: [SQLValue] {
        [
            queue.sql, name.sql, size.sql, state.sql, generation.sql, runAt.sql, dueAt.sql, waitsFor.sql,
            lineAt.sql,
            isBlocked.sql, holdsKey.sql, hasDependents.sql, attempts.sql, token.sql, process.sql, worker.sql,
            startedAt.sql, endedAt.sql, progress.sql, error.sql, cancelReason.sql, hasCheckpoint.sql,
            resultSize.sql,
            runs.sql, firstFingerprint.sql,
        ]
    }

    var locks: [Lock] {
        Lock.all(for: Placement(key: key, group: group, after: Prerequisite(group: afterGroup)), in: queue)
    }

    // MARK: Its timeline

    /// A run as the column `runs` has it.
    private struct Run: Codable {
        let attempt: Int
        let worker: String
        let startedAt: Date
        let endedAt: Date?
        let outcome: String
        let error: String?

        var snapshot: TrackedJob.Run {
            TrackedJob.Run(
                attempt: attempt, worker: worker, startedAt: startedAt, finishedAt: endedAt, outcome: outcome,
                error: error)
        }
    }

    /// Notes the end of its present run, which did not succeed.
    func endRun(_ outcome: String, error: String? = nil, at now: Int) {
        runs =
            (pastRuns + [run(outcome, error: error, endedAt: now)]).suffix(Self.mostRuns).map { $0 }.jsonText
    }

    private var pastRuns: [Run] {
        runs.flatMap { try? JobCoding.decoder.decode([Run].self, from: Data($0.utf8)) } ?? []
    }

    private func run(_ outcome: String, error: String?, endedAt: Int?) -> Run {
        Run(
            attempt: attempts, worker: worker ?? "",
            startedAt: Date(millisecondsSince1970: startedAt ?? createdAt),
            endedAt: endedAt.map(Date.init(millisecondsSince1970:)), outcome: outcome, error: error)
    }

    var snapshot: TrackedJob {
        let present =
            state == .running || state == .succeeded
            ? [run(state.rawValue, error: nil, endedAt: endedAt)] : []
        return TrackedJob(
            id: id, queue: queue, name: name, key: key, group: group, state: state, waitsFor: waitsFor,
            isCancelling: cancelReason != nil, attempts: attempts, error: error,
            publishedAt: Date(millisecondsSince1970: createdAt), runAt: Date(millisecondsSince1970: runAt),
            finishedAt: endedAt.map(Date.init(millisecondsSince1970:)),
            runs: (pastRuns + present).suffix(Self.mostRuns).map(\.snapshot),
            progress: progress.map { Double($0) / 1000 })
    }
}
