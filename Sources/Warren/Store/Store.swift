import WarrenSQL
import WarrenSupport

/// A database in which Warren remembers jobs. `WarrenStore` opens one; give it to each worker's and publisher's settings.
///
/// Share one store in a process: it keeps a few connections. Its description leaves the password out.
public final class Store: Sendable, CustomStringConvertible {
    package let database: Database
    /// Random, and in every message that the store sends. It is known once a connection has been made.
    private let id = Locked(0)

    /// `onThread` runs work that blocks.
    package init(
        _ driver: any SQLDriver,
        onThread: @escaping @Sendable (@escaping @Sendable () -> Void) throws -> Void = {
            try BlockingThreads.shared.run($0)
        }
    ) {
        database = Database(
            driver,
            prepare: { [id] sql in try Schema.read(sql).map { found in id.withLock { $0 = found } } != nil },
            migrate: { [id] sql in
                let found = try Schema.migrate(sql)
                id.withLock { $0 = found }
            }, onThread: onThread)
    }

    /// Where the store is.
    public var description: String { database.driver.description }

    /// Creates the store's tables or brings them up to date, as its first use would.
    public func migrate() async throws(WarrenError) {
        try await read { _ in }
    }

    /// Records the settings that were given for these queues.
    package func declare(_ queues: [String], _ given: RecordedSettings) async throws(WarrenError) {
        try await write { sql in for name in queues { try QueueRecord.set(given, of: name, in: sql) } }
    }

    var knownID: Int { id.withLock { $0 } }

    package func read<Value: Sendable>(_ body: @escaping @Sendable (Transaction) throws -> Value)
        async throws(WarrenError) -> Value
    {
        try await transaction(writing: false, body)
    }

    /// For a change that concerns no job's place.
    package func write<Value: Sendable>(_ body: @escaping @Sendable (Transaction) throws -> Value)
        async throws(WarrenError) -> Value
    {
        try await transaction(writing: true, body)
    }

    /// Changes jobs, and returns with the messages that the caller is to publish. Without `sends`, it leaves all to the relays.
    func change<Value: Sendable>(
        _ runtime: any Runtime, sends: Bool, isAlone: Bool = false,
        _ body: @escaping @Sendable (Gate) throws -> Value
    )
        async throws(WarrenError) -> (value: Value, dispatches: [Dispatch])
    {
        try await write { [self] sql in
            let table = try JobTable(sql, runtime: runtime, isAlone: isAlone)
            let gate = Gate(table: table, dispatches: Dispatches(table: table, store: knownID, sends: sends))
            return (try body(gate), try gate.close())
        }
    }

    /// Gives the rows that the outbox has now their jobs, as a relay would, so that what follows finds those.
    func takeOutbox(_ runtime: any Runtime) async throws(WarrenError) {
        let query: SQL = "SELECT max(seq) FROM warren_outbox WHERE error IS NULL"
        guard let last = try await read({ try $0.column(query, of: Int?.self).first ?? nil }) else { return }
        repeat {
            _ = try await change(runtime, sends: false) { try OutboxRows(gate: $0).take() }
        } while try await read({
            try $0.exists("SELECT 1 FROM warren_outbox WHERE error IS NULL AND seq <= \(last)")
        })
    }

    private func transaction<Value: Sendable>(
        writing: Bool, _ body: @escaping @Sendable (Transaction) throws -> Value
    )
        async throws(WarrenError) -> Value
    {
        do { return try await database.transaction(writing: writing, body) } catch {
            let code: WarrenError.Code =
                switch error.kind {
                case .unavailable, .conflict: .unavailable
                case .refused: .accessRefused
                case .failed: .refused
                case .cancelled: .cancelled
                }
            throw WarrenError(
                code, "cannot use the store \(description): \(error)",
                mayHaveBeenStored: writing && error.mayHaveCommitted)
        }
    }
}
