import WarrenSQL
import WarrenSupport

/// A row of `warren_queues`.
package struct QueueRecord: Sendable {
    /// How a relay declares the queue if it is missing.
    private(set) var layout: QueueLayout
    package private(set) var isTracked = true
    private(set) var retention = QueueRecord.defaultRetention
    package private(set) var limits = QueueLimits()
    package private(set) var heldUntil = 0
    private(set) var isStored = false

    private static let defaultRetention = RecordedSettings.defaultRetention

    package var name: String { layout.name }

    /// Whether its jobs go through a line for the whole queue.
    func isLimited(at now: Int) -> Bool { limits.rate != nil || limits.concurrency != nil || heldUntil > now }

    init(name: String) {
        layout = QueueLayout(name: name)
    }

    /// With `nil`, every queue.
    static func read(_ names: [String]? = nil, in sql: Transaction) throws -> [QueueRecord] {
        guard names?.isEmpty != true else { return [] }
        let query: SQL = """
            SELECT name, kind, format, is_tracked, retention_ms, rate_count, rate_period_ms, rate_burst, concurrency,
                key_rate_count, key_rate_period_ms, key_rate_burst, key_concurrency, dead_holds_key, held_until
            FROM warren_queues \(names.map { "WHERE name \(sql.dialect.isAny(of: $0))" } ?? "" as SQL) ORDER BY name
            """
        return try sql.map(query) { row in
            func rate() throws -> Rate? {
                let (count, period, burst): (Int?, Int?, Int?) = try (row.next(), row.next(), row.next())
                return count.map { Rate($0, per: .milliseconds(period ?? 1000), burst: burst) }
            }
            let (name, kind, format): (String, String, String) = try (row.next(), row.next(), row.next())
            var queue = QueueRecord(name: name)
            queue.layout = QueueLayout(
                name: name, kind: QueueKind.all.first { $0.key == kind }?.value ?? .quorum,
                format: JobFormat.all.first { $0.key == format }?.value ?? .warren)
            (queue.isStored, queue.isTracked) = (true, try row.next())
            queue.retention = try row.next(Int?.self).map(Duration.milliseconds) ?? defaultRetention
            queue.limits = try QueueLimits(
                rate: rate(), concurrency: row.next(), keyRate: rate(), keyConcurrency: row.next(),
                deadJobHoldsKey: row.next())
            queue.heldUntil = try row.next()
            return queue
        }
    }

    /// Does nothing if the queue has a row.
    static func add(_ layout: QueueLayout, in sql: Transaction) throws {
        try sql.run(
            "INSERT INTO warren_queues (name, kind, format) VALUES (\(layout.name), \(layout.kindName), \(layout.format.name)) ON CONFLICT DO NOTHING"
        )
    }

    /// Records the settings that a worker or `warren declare` was given.
    static func set(_ given: RecordedSettings, of name: String, in sql: Transaction) throws {
        let layout = QueueLayout(name: name, kind: given.kind ?? .quorum, format: given.format ?? .warren)
        try add(layout, in: sql)
        try sql.run(
            """
            UPDATE warren_queues SET kind = coalesce(\(given.kind == nil ? nil : layout.kindName), kind),
                format = coalesce(\(given.format?.name), format), is_tracked = coalesce(\(given.isTracked), is_tracked),
                retention_ms = coalesce(\(given.retention?.milliseconds), retention_ms)
            WHERE name = \(name)
            """)
    }

    static func set(_ limits: QueueLimits, of name: String, in sql: Transaction) throws {
        let (rate, keyRate) = (limits.rate, limits.keyRate)
        try sql.run(
            """
            UPDATE warren_queues SET rate_count = \(rate?.count), rate_period_ms = \(rate?.period.milliseconds),
                rate_burst = \(rate?.burst), concurrency = \(limits.concurrency), key_rate_count = \(keyRate?.count),
                key_rate_period_ms = \(keyRate?.period.milliseconds), key_rate_burst = \(keyRate?.burst),
                key_concurrency = \(limits.keyConcurrency), dead_holds_key = \(limits.deadJobHoldsKey)
            WHERE name = \(name)
            """)
    }
}

extension QueueLayout {
    fileprivate var kindName: String { QueueKind.all.first { $0.value == kind }?.key ?? kind.name }
}
