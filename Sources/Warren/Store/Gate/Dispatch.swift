import WarrenAMQP
import WarrenSQL
import WarrenSupport

/// A message that the store has committed, and that is now to be published. Unless it is marked as sent, it goes again.
struct Dispatch: Sendable {
    enum Source: Sendable {
        case job(seq: Int, uid: Int, generation: Int)
        /// A row of `warren_outgoing`.
        case outgoing(seq: Int)
    }

    /// How long its sender has.
    static let patience = Duration.seconds(10)

    let source: Source
    let message: LooseMessage
    let readyAt: Int

    /// Marks messages as sent.
    static func confirm(_ sources: [Source], in sql: Transaction) throws {
        var (jobs, others) = ([(seq: Int, uid: Int, generation: Int)](), [Int]())
        for source in sources {
            switch source {
            case .job(let seq, let uid, let generation): jobs.append((seq, uid, generation))
            case .outgoing(let seq): others.append(seq)
            }
        }
        // A row that is locked is most likely being claimed. At worst, its message goes once more.
        let unsent = Set(
            try jobs.isEmpty
                ? []
                : sql.column(
                    "SELECT seq FROM warren_jobs WHERE seq \(sql.dialect.isAny(of: jobs.map { $0.seq })) AND state || '' = 'ready' \(sql.dialect.unlessLocked)",
                    of: Int.self))
        try sql.run(
            with: "job, number, ticket",
            jobs.filter { unsent.contains($0.seq) }.map { [$0.seq.sql, $0.uid.sql, $0.generation.sql] },
            "UPDATE warren_jobs SET due_at = NULL FROM v WHERE seq = v.job AND uid = v.number AND generation = v.ticket"
        )
        if !others.isEmpty {
            try sql.run("DELETE FROM warren_outgoing WHERE seq \(sql.dialect.isAny(of: others))")
        }
    }
}

/// A message and where it goes. One that is no tracked job waits in `warren_outgoing`: a dead letter, a reply, or a
/// follow-up for a queue that is not tracked.
struct LooseMessage: Sendable {
    let envelope: Envelope
    let layout: QueueLayout
    /// The job queue of `layout`, its dead-letter queue, or a caller's queue.
    let target: String
    var isReply = false
    var delay = Duration.zero
}

/// The messages that one transaction leaves to be published.
final class Dispatches {
    private let table: JobTable
    private let store: Int
    /// What its own process can still take on. The rest is left to the relays.
    private var room: (count: Int, bytes: Int)
    private var jobs: [JobRow] = []
    private var others: [Dispatch] = []

    init(table: JobTable, store: Int, sends: Bool) {
        (self.table, self.store, room) = (table, store, (sends ? 4 * JobTable.step : 0, JobTable.stepBytes))
    }

    func add(_ job: JobRow) {
        job.dueAt = table.now
        guard takeRoom(for: job.size) else { return }
        job.dueAt = table.now + Dispatch.patience.milliseconds
        jobs.append(job)
    }

    func add(_ messages: [LooseMessage]) throws {
        for part in messages.chunks(of: JobTable.step, bytes: JobTable.stepBytes, size: \.envelope.body.count)
        {
            let goesNow = part.map { $0.delay <= .zero && takeRoom(for: $0.envelope.body.count) }
            let rows = zip(part, goesNow).map { message, goesNow in
                [
                    (table.now + (goesNow ? Dispatch.patience : message.delay).milliseconds).sql,
                    message.layout.name.sql,
                    message.target.sql, message.isReply.sql, message.envelope.encodedProperties.sql,
                    message.envelope.body.sql,
                ]
            }
            let numbers = try table.sql.insert(
                into: "warren_outgoing", "due_at, queue, target, is_reply, properties, body", rows)
            for (seq, (message, goesNow)) in zip(numbers, zip(part, goesNow)) where goesNow {
                others.append(Dispatch(source: .outgoing(seq: seq), message: message, readyAt: table.now))
            }
        }
    }

    /// Takes the rows of `warren_outgoing` that are due.
    func addOverdue() throws {
        let (sql, now) = (table.sql, table.now)
        let due: [(seq: Int, size: Int)] = try sql.map(
            "SELECT seq, length(body) FROM warren_outgoing WHERE due_at <= \(now) ORDER BY due_at, seq LIMIT \(JobTable.step) \(sql.dialect.forUpdate)"
        ) { (try $0.next(), try $0.next()) }
        let taken = due.filter { takeRoom(for: $0.size) }.map(\.seq)
        guard !taken.isEmpty else { return }
        let condition: SQL = "seq \(sql.dialect.isAny(of: taken))"
        try sql.run(
            "UPDATE warren_outgoing SET due_at = \(now + Dispatch.patience.milliseconds) WHERE \(condition)")
        for var row in try sql.run(
            "SELECT seq, queue, target, is_reply, properties, body FROM warren_outgoing WHERE \(condition) ORDER BY seq"
        ) {
            let (seq, queue, target, isReply): (Int, String, String, Bool) = try (
                row.next(), row.next(), row.next(), row.next()
            )
            guard let envelope = try Envelope(properties: row.next(), body: row.next()) else { continue }
            let message = LooseMessage(
                envelope: envelope, layout: try table.queue(queue).layout, target: target, isReply: isReply)
            others.append(Dispatch(source: .outgoing(seq: seq), message: message, readyAt: now))
        }
    }

    /// `lose` is called for a job whose message cannot be read.
    func take(orElse lose: (JobRow) throws -> Void) throws -> [Dispatch] {
        var seen: Set<Int> = []
        let unsent = exchange(&jobs, with: []).filter {
            $0.state == .ready && $0.dueAt != nil && seen.insert($0.uid).inserted
        }
        try table.loadMessages(of: unsent)
        var taken = exchange(&others, with: [])
        for job in unsent {
            guard var envelope = job.envelope else {
                try lose(job)
                continue
            }
            var record = JobRecord()
            record.ticket = JobRecord.Ticket(
                store: store, generation: job.generation, uid: job.uid, uniqueKey: job.uniqueKey)
            envelope.headers.entries += record.headers
            let message = LooseMessage(
                envelope: envelope, layout: try table.queue(job.queue).layout, target: job.queue)
            taken.append(
                Dispatch(
                    source: .job(seq: job.seq, uid: job.uid, generation: job.generation), message: message,
                    readyAt: job.runAt))
        }
        return taken
    }

    private func takeRoom(for size: Int) -> Bool {
        guard room.count > 0, room.bytes > 0 else { return false }
        room = (room.count - 1, room.bytes - size)
        return true
    }
}
