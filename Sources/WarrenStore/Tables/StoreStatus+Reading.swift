import Foundation
import Warren
import WarrenSQL
import WarrenSupport

extension StoreStatus {
    private static let mostShown = 10
    /// How long a queue wants attention after a lost message was sent again. Resends of one job are closer than this.
    private static let attention = Duration.seconds(600)

    /// With no names, of every queue.
    init(description: String, queues names: [String], in sql: Transaction) throws {
        self.init(description: description)
        let (now, records) = (try sql.readClock(), try QueueRecord.read(names.isEmpty ? nil : names, in: sql))
        let isShown: SQL = names.isEmpty ? "true" : "queue \(sql.dialect.isAny(of: names))"
        var byName = Dictionary(records.map { ($0.name, Queue($0, at: now)) }) { first, _ in first }
        for row in try sql.run(
            "SELECT queue, state, waits_for, count(*) AS count FROM warren_job WHERE state IN ('waiting', 'retrying', 'dead') AND \(isShown) GROUP BY 1, 2, 3"
        ) {
            let (name, state, reason, count): (String, JobState, WaitReason?, Int) = try (
                row["queue"], row["state"], row["waits_for"], row["count"]
            )
            guard let queue = byName[name] else { continue }
            switch state {
            case .retrying: byName[name]?.retrying += count
            case .dead: byName[name]?.dead += count
            default:
                byName[name]?.waiting[
                    try reason.flatMap { Reason(rawValue: $0.rawValue) } ?? Self.limit(of: queue, in: sql),
                    default: 0] += count
            }
        }
        let patience = Step.patience.milliseconds
        for row in try sql.run(
            """
            SELECT queue, count(CASE WHEN due_at < \(now - patience) THEN 1 END) AS overdue, count(CASE WHEN state = 'ready' THEN 1 END) AS unsent
            FROM warren_job WHERE due_at <= \(now + patience - 2 * Step.lag.milliseconds) AND \(isShown) GROUP BY 1
            """)
        {
            let name: String = try row["queue"]
            byName[name]?.overdue = try row["overdue"]
            byName[name]?.unsent = try row["unsent"]
        }
        for (name, overdue, skipping) in try ScheduleTable(sql: sql).troubles(at: now) {
            byName[name]?.overdueSchedules = overdue
            byName[name]?.skippingSchedules = skipping
        }
        presences = try WorkerTable(sql: sql).presences()
        queues = records.compactMap { byName[$0.name] }
        (keys, groups) = (
            try Self.busiestKeys(where: isShown, in: sql), try Self.unfinishedGroups(where: isShown, in: sql)
        )
        for row in try sql.run(
            "SELECT count(*) - count(error) AS waiting, count(error) AS rejected FROM warren_outbox")
        {
            (outbox, rejectedOutbox) = try (row["waiting"], row["rejected"])
        }
    }

    /// Which of its limits holds a queue's line up.
    private static func limit(of queue: Queue, in sql: Transaction) throws -> Reason {
        guard let most = queue.limits.concurrency, queue.heldUntil == nil else { return .rate }
        let active = try JobSearch(sql: sql).counts(
            matching: JobFilter(queue: queue.name, states: [.ready, .running])
        ).total
        return queue.limits.rate == nil || active >= most ? .concurrency : .rate
    }

    private static func busiestKeys(where isShown: SQL, in sql: Transaction) throws -> [Key] {
        let holders: SQL =
            "SELECT count(*) FROM warren_job WHERE holds_key = 1 AND queue = line.queue AND job_key = line.job_key"
        return try sql.map(
            """
            SELECT queue, job_key, length, (\(holders)) AS active, (\(holders) AND ended_at IS NOT NULL) AS dead FROM (
                SELECT queue, job_key, count(*) AS length FROM warren_job WHERE waits_for = 'key' AND \(isShown)
                GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT \(mostShown)) AS line
            ORDER BY 3 DESC, 1, 2
            """
        ) {
            try Key(
                queue: $0["queue"], key: $0["job_key"], waiting: $0["length"], active: $0["active"],
                dead: $0["dead"])
        }
    }

    private static func unfinishedGroups(where isShown: SQL, in sql: Transaction) throws -> [Group] {
        var groups: [Group] = []
        while groups.count < mostShown,
            let id = try sql.value(
                "SELECT group_id FROM warren_job WHERE group_id > \(groups.last?.id ?? "") AND ended_at IS NULL AND \(isShown) ORDER BY group_id LIMIT 1",
                of: String.self)
        {
            groups.append(
                Group(id: id, counts: try JobSearch(sql: sql).counts(matching: JobFilter(group: id))))
        }
        return groups
    }

    fileprivate static func isRecent(_ time: Int, at now: Int) -> Bool { now - time < attention.milliseconds }
}

extension StoreStatus.Queue {
    fileprivate init(_ record: QueueRecord, at now: Int) {
        self.init(
            name: record.name, isTracked: record.isTracked, limits: record.limits,
            heldUntil: record.heldUntil > now ? Date(millisecondsSince1970: record.heldUntil) : nil)
        resentAt = record.resentAt.flatMap {
            StoreStatus.isRecent($0, at: now) ? Date(millisecondsSince1970: $0) : nil
        }
    }
}
