import Warren
import WarrenSQL
import WarrenSupport

/// One run of a worker, told from any other with its id.
struct WorkerName: Sendable {
    let id: String
    var process = Int.random(in: 1..<1 << 53)
}

/// The rows of `warren_worker`: who has lately said that it lives.
struct WorkerTable {
    static let heartbeat = Duration.seconds(2)
    /// A worker that has been silent for longer is passed over when duties are shared out.
    static let lapse = heartbeat * 3

    let sql: Transaction

    private var isAlive: SQL { "seen_at > \(sql.now) - \(Self.lapse.milliseconds)" }

    /// One statement. Returns whether this worker is to do what only one need: watch the store closely, and prune it.
    func beat(
        of worker: WorkerName, in virtualHost: String?, on broker: String? = nil, presence: String? = nil
    )
        throws -> Bool
    {
        let first = try sql.value(
            """
            INSERT INTO warren_worker (process, id, virtual_host, seen_at, broker, presence) VALUES (\(worker.process), \(worker.id), \(virtualHost), \(sql.now), \(broker), \(presence))
            ON CONFLICT (process) DO UPDATE SET seen_at = excluded.seen_at, presence = excluded.presence
            RETURNING (SELECT min(other.process) FROM warren_worker other WHERE other.\(isAlive))
            """, of: Int.self)
        return worker.process <= first ?? .max
    }

    /// Any worker sends any of the store's jobs to its own broker, so they must all have the same.
    func refuseOthers(than virtualHost: String?) throws {
        func broker(_ virtualHost: String?) -> String {
            virtualHost.map { $0.hasPrefix(Broker.embeddedPrefix) ? $0 : "the virtual host '\($0)'" }
                ?? "a broker in memory"
        }
        try sql.readClock(locking: [Lock.workers.number])
        for row in try sql.run("SELECT id, virtual_host FROM warren_worker WHERE \(isAlive)")
        where try row["virtual_host"] != virtualHost {
            throw SQLError(
                .refused,
                try
                    "its worker \(row["id", as: String.self]) serves \(broker(row["virtual_host"])), and this one \(broker(virtualHost)); give each a store of its own"
            )
        }
    }

    /// Those that living workers keep up.
    func presences() throws -> [Presence] {
        try sql.map(
            """
            SELECT presence, id, broker FROM warren_worker
            WHERE process IN (SELECT min(process) FROM warren_worker WHERE presence IS NOT NULL AND \(isAlive) GROUP BY presence)
            """
        ) { try Presence(id: $0["presence"], worker: $0["id"], broker: $0["broker"]) }
    }

    /// Gives the worker a presence, unless another has one.
    func beginPresence(_ id: String, of worker: WorkerName) throws -> Bool {
        try sql.readClock(locking: [Lock.workers.number])
        guard try presences().isEmpty else { return false }
        try sql.run("UPDATE warren_worker SET presence = \(id) WHERE process = \(worker.process)")
        return true
    }

    func hasAny() throws -> Bool {
        try sql.exists("SELECT 1 FROM warren_worker WHERE \(isAlive)")
    }

    /// A query of the processes that live.
    var living: SQL { "SELECT process FROM warren_worker WHERE \(isAlive)" }

    func remove(_ worker: WorkerName) throws {
        try sql.run("DELETE FROM warren_worker WHERE process = \(worker.process)")
    }
}
