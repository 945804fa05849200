import Foundation
import WarrenAMQP
import WarrenSQL
import WarrenSupport

/// The jobs and queues as one transaction has them. It locks rows as it loads them, and writes all changes together.
///
/// Take the named locks before the rows. One that is taken later is just as safe, but can cause a deadlock, after
/// which the transaction is repeated.
final class JobTable {
    let sql: Transaction
    private(set) var now = 0
    /// This process's uptime just before `now` was read.
    private(set) var uptime = Duration.zero

    private let runtime: any Runtime
    private var rows: [Int: JobRow] = [:]
    private var queues: [String: QueueRecord] = [:]
    private var heldLocks: Set<Int> = []

    /// How many rows one step of any work takes.
    static let step = 500
    /// About how many bytes of bodies one step takes.
    static let stepBytes = 16 << 20
    /// Relays look at least this often, so only what is due sooner needs to wake them.
    static let pollInterval = Duration.milliseconds(250)

    /// Only a transaction that `isAlone` changes limits, so they hold for as long as any other lasts.
    init(_ sql: Transaction, runtime: any Runtime, isAlone: Bool) throws {
        (self.sql, self.runtime, uptime) = (sql, runtime, runtime.uptime)
        if isAlone { try sql.lock([Lock.limits.number]) }
        now = try sql.readClock(sharing: Lock.limits.number)
    }

    // MARK: Locking

    /// Also locks each of the queues that has a line. What was read before a lock was taken is read again.
    func lock(_ locks: [Lock], in names: some Sequence<String>) throws {
        var wanted = Set(locks.map(\.number))
        repeat {
            for name in Set(names) where try queue(name).isLimited(at: now) {
                wanted.insert(Lock.queue(name).number)
            }
        } while try lock(numbers: wanted)
    }

    func lock(_ job: JobRow) throws {
        try lock(job.locks, in: [job.queue])
    }

    @discardableResult
    private func lock(numbers: Set<Int>) throws -> Bool {
        guard sql.dialect == .postgres, !numbers.isSubset(of: heldLocks) else { return false }
        try sql.lock(numbers.subtracting(heldLocks).sorted())
        heldLocks.formUnion(numbers)
        (queues, uptime, now) = ([:], runtime.uptime, try sql.readClock())
        return true
    }

    // MARK: Queues

    func queue(_ name: String) throws -> QueueRecord {
        if let known = queues[name] { return known }
        let record = try QueueRecord.read([name], in: sql).first ?? QueueRecord(name: name)
        queues[name] = record
        return record
    }

    /// Gives a queue a row if it has none, and lets `change` update that.
    func changeQueue(_ layout: QueueLayout, _ change: () throws -> Void = {}) throws {
        if try !queue(layout.name).isStored { try QueueRecord.add(layout, in: sql) }
        try change()
        queues[layout.name] = nil
    }

    // MARK: Loading

    /// In the order of their publishing. A row that this transaction has already is returned as it has it.
    func load(where condition: SQL, with values: SQL = "") throws -> [JobRow] {
        try sql.map(
            "\(values) SELECT \(JobRow.columns) FROM warren_jobs WHERE \(condition) ORDER BY seq \(sql.dialect.forUpdate)"
        ) {
            let row = try JobRow(&$0)
            if rows[row.seq] == nil { rows[row.seq] = row }
            return rows[row.seq] ?? row
        }
    }

    func load(_ column: SQL, in values: [some SQLConvertible]) throws -> [JobRow] {
        try values.chunks(of: Self.step).flatMap { try load(where: "\(column) \(sql.dialect.isAny(of: $0))") }
    }

    /// Loads the rows whose numbers `query` gives, with the locks that changing them needs. They may have changed since.
    func lockAndLoad(_ query: SQL) throws -> [JobRow] {
        try lockAndLoad(
            sql.map(
                "SELECT \(JobRow.columns) FROM warren_jobs WHERE seq \(sql.dialect.isAny(in: query))",
                JobRow.init))
    }

    func lockAndLoad(_ seen: [JobRow]) throws -> [JobRow] {
        try lock(seen.flatMap(\.locks), in: seen.map(\.queue))
        return try load("seq", in: seen.map(\.seq).sorted())
    }

    /// A row whose message cannot be read is left without one.
    func loadMessages(of jobs: [JobRow]) throws {
        for part in jobs.filter({ $0.envelope == nil }).chunks(of: Self.step) {
            let query: SQL =
                "SELECT job, properties, body FROM warren_payloads WHERE job \(sql.dialect.isAny(of: part.map(\.seq)))"
            for var row in try sql.run(query) {
                let job = rows[try row.next()]
                job?.envelope = try Envelope(properties: row.next(), body: row.next())
            }
        }
    }

    // MARK: Writing

    func insert(_ jobs: [JobRow]) throws {
        let columns: SQL = "\(JobRow.fixedColumns), \(JobRow.changingColumns.joined(by: ", "))"
        for job in jobs { job.saved = job.changingValues }
        let numbers = try sql.insert(into: "warren_jobs", columns, jobs.map { $0.fixedValues + $0.saved })
        for (job, seq) in zip(jobs, numbers) { (job.seq, rows[seq]) = (seq, job) }
        for part in jobs.chunks(of: Self.step, bytes: Self.stepBytes, size: \.size) {
            try sql.run(
                with: "job, properties, body",
                part.map { [$0.seq.sql, ($0.envelope?.encodedProperties).sql, ($0.envelope?.body).sql] },
                "INSERT INTO warren_payloads (job, properties, body) SELECT * FROM v")
        }
        try notify(ifDueSoon: jobs)
    }

    /// Whether a job was published with this name and body, or has them now.
    func job(_ job: JobRow, matches envelope: Envelope) throws -> Bool {
        // Not kept, since the messages of many such jobs would not fit in memory.
        let stored = try job.envelope ?? JobSearch(sql: sql).message(of: job)?.envelope
        if stored?.type == envelope.type, stored?.body == envelope.body { return true }
        return [job.firstFingerprint, stored?.fingerprint].contains(envelope.fingerprint)
    }

    func replaceMessage(of job: JobRow, with envelope: Envelope) throws {
        try loadMessages(of: [job])
        job.firstFingerprint = job.firstFingerprint ?? job.envelope?.fingerprint
        (job.envelope, job.name, job.size) = (envelope, Message(envelope).name, envelope.body.count)
        try sql.run(
            "UPDATE warren_payloads SET properties = \(envelope.encodedProperties), body = \(envelope.body) WHERE job = \(job.seq)"
        )
    }

    /// Writes the columns that have changed in any row.
    func save() throws {
        let changes = rows.values.map { ($0, $0.changingValues) }.filter { $0.saved != $1 }
        let changed = JobRow.changingColumns.indices.filter { column in
            changes.contains { $0.saved[column] != $1[column] }
        }
        let names = changed.map { JobRow.changingColumns[$0] }
        try sql.run(
            with: "seq, \(names.joined(by: ", "))",
            changes.map { job, values in [job.seq.sql] + changed.map { values[$0] } },
            "UPDATE warren_jobs SET \(names.map { "\($0) = v.\($0)" }.joined(by: ", ")) FROM v WHERE warren_jobs.seq = v.seq"
        )
        for (job, values) in changes { job.saved = values }
        try notify(ifDueSoon: changes.map(\.0))
    }

    private func notify(ifDueSoon jobs: [JobRow]) throws {
        let soon = now + Self.pollInterval.milliseconds
        if jobs.contains(where: { $0.dueAt ?? .max < soon }) { try sql.notify() }
    }
}
