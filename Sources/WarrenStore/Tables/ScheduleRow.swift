import Foundation
import Warren
import WarrenAMQP
import WarrenSQL
import WarrenSupport

extension ScheduleOptions.Overlap: SQLConvertible {}

/// A row of `warren_schedule`.
struct ScheduleRow {
    var schedule: Recurrence
    var timetable = Timetable()
    var isPaused = false
    /// While an occurrence waits for the last job: when to look at that again.
    var recheckAt: Int?
    /// Its number is `nil` if its queue is not tracked, or it has been pruned. Only then does the row have its state.
    var lastJob: (seq: Int?, id: String?, state: JobState?)
    /// For one that is written in a program: the process of the worker that vouches for it, and the program's queues.
    var declaration: (process: Int, queues: Set<String>)?
    /// No program declares it now. It is kept for a while, so that its pause outlasts a rollback.
    var retiredAt: Int?
    /// A program with no handler for its job has retired it. That may have been another program, while its own was down.
    var isOrphaned = false
    private(set) var savedDueAt: Int?

    init(_ schedule: Recurrence) {
        self.schedule = schedule
    }

    /// `zones` has the rules that have been read so far.
    init(_ row: Row, zones: inout [String: ZoneRules]) throws {
        func date(_ column: String) throws -> Date? {
            try row[column, as: Int?.self].map(Date.init(millisecondsSince1970:))
        }
        let zone: String = try row["zone"]
        let rules = try zones[zone] ?? ZoneRules(named: zone)
        zones[zone] = rules
        guard let envelope = try Envelope(properties: row["properties"], body: row["body"]) else {
            throw WarrenError(.invalidMessage, "its job cannot be read from the store")
        }
        let options = try ScheduleOptions(
            overlap: row["overlap"], start: date("starts_at"), end: date("ends_at"),
            jitter: .milliseconds(row["jitter_ms", as: Int.self]),
            catchUp: .milliseconds(row["catch_up_ms", as: Int.self]),
            priority: row["is_urgent"] ? .high : .normal,
            expiresAfter: row["expire_ms", as: Int?.self].map(Duration.milliseconds), key: row["job_key"],
            unique: row["unique_key"])
        schedule = try Recurrence(
            row["name"], Message(envelope), to: row["queue"],
            on: Schedule(row["expression"], timeZone: zone, rules: rules), options: options)
        (timetable.next, timetable.last, timetable.skipsInARow) = try (
            row["next_at"], row["last_at"], row["skips_in_a_row"]
        )
        timetable.skipped =
            try row["skipped", as: String?.self].flatMap { .init(json: RawJSON(Data($0.utf8))) } ?? []
        (isPaused, retiredAt, savedDueAt) = try (row["is_paused"], row["retired_at"], row["due_at"])
        isOrphaned = try row["is_orphaned"]
        lastJob = try (row["last_job"], row["last_job_id"], row["last_state"])
        declaration = try row["declared_by", as: Int?.self].map {
            ($0, Self.queues(in: try row["declared_with"]))
        }
    }

    static func queues(in lines: String) -> Set<String> {
        Set(lines.unicodeScalars.split(separator: "\n").map(String.init))
    }

    var dueAt: Int? {
        isPaused || retiredAt != nil ? nil : timetable.dueTime(of: schedule).map { max($0, recheckAt ?? $0) }
    }

    /// The columns that `set` decides.
    var settings: KeyValuePairs<SQL, SQLValue> {
        let (options, (expression, zone)) = (schedule.options, schedule.times.parts)
        return [
            "queue": schedule.queue.sql, "expression": expression.sql, "zone": zone.sql,
            "overlap": options.overlap.sql,
            "starts_at": (options.start?.millisecondsSince1970).sql,
            "ends_at": (options.end?.millisecondsSince1970).sql,
            "jitter_ms": options.jitter.milliseconds.sql, "catch_up_ms": options.catchUp.milliseconds.sql,
            "is_urgent": (options.priority != .normal).sql,
            "expire_ms": (options.expiresAfter?.milliseconds).sql,
            "job_key": options.key.sql, "unique_key": options.unique.sql,
            "properties": schedule.message.envelope.encodedProperties.sql, "body": schedule.message.body.sql,
        ]
    }

    /// All the other columns.
    var standing: KeyValuePairs<SQL, SQLValue> {
        [
            "name": schedule.name.sql, "next_at": timetable.next.sql, "due_at": dueAt.sql,
            "last_at": timetable.last.sql,
            "skipped": (timetable.skipped.isEmpty ? nil : timetable.skipped.map(\.json).jsonText).sql,
            "skips_in_a_row": (dueAt == nil ? 0 : timetable.skipsInARow).sql, "is_paused": isPaused.sql,
            "last_job": lastJob.seq.sql, "last_job_id": lastJob.id.sql, "last_state": lastJob.state.sql,
            "declared_by": (declaration?.process).sql,
            "declared_with": (declaration?.queues.sorted().joined(separator: "\n")).sql,
            "retired_at": retiredAt.sql, "is_orphaned": isOrphaned.sql,
        ]
    }

    /// Returns whether that is a change.
    mutating func replace(with new: Recurrence, at now: Int) -> Bool {
        guard ScheduleRow(new).settings.map(\.value) != settings.map(\.value) else { return false }
        if isPaused { timetable.skipAll(of: schedule, at: now, because: Timetable.Reason.paused) }
        timetable.begin(new, replacing: schedule, at: now)
        schedule = new
        return true
    }

    func snapshot(lastJobState: JobState?, at now: Int) -> StoredSchedule {
        var stored = StoredSchedule.blank
        (stored.name, stored.queue, stored.message, stored.options) = (
            schedule.name, schedule.queue, schedule.message, schedule.options
        )
        (stored.expression, stored.timeZone) = schedule.times.parts
        (stored.isDeclared, stored.skipped) = (declaration != nil, timetable.skipped)
        (stored.lastJobID, stored.lastJobState) = (lastJob.id, lastJobState ?? lastJob.state)
        stored.state =
            if isPaused {
                .paused
            } else if timetable.next == nil {
                .ended
            } else if savedDueAt ?? .max < now - ScheduleTable.patience {
                .overdue
            } else {
                timetable.skipsInARow >= Timetable.tooManySkips ? .skipping : .active
            }
        if !isPaused, let next = timetable.next {
            stored.nextTimes = sequence(first: next, next: schedule.occurrence).prefix(3).map {
                Date(millisecondsSince1970: $0 + schedule.offset)
            }
        }
        return stored
    }
}
