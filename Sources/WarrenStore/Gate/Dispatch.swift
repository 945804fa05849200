import Warren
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

    let source: Source
    let message: AddressedMessage
    let readyAt: Int

    /// Marks messages as sent.
    static func confirm(_ sources: [Source], in sql: Transaction) throws {
        var (jobs, others) = ([[SQLValue]](), [Int]())
        for source in sources {
            switch source {
            case .job(let seq, let uid, let generation): jobs.append([seq.sql, uid.sql, generation.sql])
            case .outgoing(let seq): others.append(seq)
            }
        }
        // A row that is locked is most likely being claimed. At worst, its message goes once more.
        let unsent: SQL = """
            SELECT seq FROM v JOIN warren_job ON seq = v.job
            WHERE uid = v.number AND generation = v.ticket AND state || '' = 'ready' \(sql.dialect.unlessLocked)
            """
        try sql.run(
            with: "job, number, ticket", jobs,
            "UPDATE warren_job SET due_at = NULL, sent_at = \(sql.now) WHERE seq \(sql.dialect.isAny(in: unsent))"
        )
        if !others.isEmpty {
            try sql.run("DELETE FROM warren_outgoing WHERE seq \(sql.dialect.isAny(of: others))")
        }
    }
}

/// A message and where it goes. One that is no tracked job waits in `warren_outgoing`: a reply, or a job for a queue
/// that is not tracked.
struct AddressedMessage: Sendable {
    let envelope: Envelope
    let layout: QueueLayout
    /// The job queue of `layout`, or a caller's queue.
    let target: String
    var isReply = false
    var delay = Duration.zero
}

extension AddressedMessage {
    init(untracked job: NewJob) {
        self.init(envelope: job.envelope, layout: job.layout, target: job.layout.name, delay: job.delay)
    }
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
        (self.table, self.store, room) = (table, store, (sends ? 4 * Step.rows : 0, Step.bytes))
    }

    func add(_ job: JobRow) {
        job.dueAt = table.now
        guard takeRoom(for: job.size) else { return }
        job.dueAt = table.now + Step.patience.milliseconds
        jobs.append(job)
    }

    func add(_ messages: [AddressedMessage]) throws {
        for part in messages.inSteps(size: \.envelope.body.count) {
            let goesNow = part.map { $0.delay <= .zero && takeRoom(for: $0.envelope.body.count) }
            let rows = zip(part, goesNow).map { message, goesNow in
                let due = table.now + (goesNow ? Step.patience : message.delay).milliseconds
                table.noteDue(at: due)
                return [
                    due.sql, message.layout.name.sql, message.target.sql, message.isReply.sql,
                    message.envelope.encodedProperties.sql, message.envelope.body.sql,
                ]
            }
            let numbers = try table.sql.insert(
                into: "warren_outgoing", "due_at, queue, target, is_reply, properties, body", rows)
            for (seq, (message, goesNow)) in zip(numbers, zip(part, goesNow)) where goesNow {
                others.append(Dispatch(source: .outgoing(seq: seq), message: message, readyAt: table.now))
            }
        }
    }

    /// Takes the rows of `warren_outgoing` that are due, and returns how many.
    func addOverdue(atMost limit: Int) throws -> Int {
        let (sql, now) = (table.sql, table.now)
        let due: [(seq: Int, size: Int)] = try sql.map(
            "SELECT seq, length(body) AS size FROM warren_outgoing WHERE due_at <= \(now) ORDER BY due_at, seq LIMIT \(limit) \(sql.dialect.unlessLocked)"
        ) { try ($0["seq"], $0["size"]) }
        let taken = due.filter { takeRoom(for: $0.size) }.map(\.seq)
        guard !taken.isEmpty else { return 0 }
        let condition: SQL = "seq \(sql.dialect.isAny(of: taken))"
        try sql.run(
            "UPDATE warren_outgoing SET due_at = \(now + Step.patience.milliseconds) WHERE \(condition)")
        for row in try sql.run("SELECT * FROM warren_outgoing WHERE \(condition) ORDER BY seq") {
            guard let envelope = try Envelope(properties: row["properties"], body: row["body"]) else {
                continue
            }
            let message = try AddressedMessage(
                envelope: envelope, layout: table.queue(row["queue"]).layout, target: row["target"],
                isReply: row["is_reply"])
            others.append(Dispatch(source: .outgoing(seq: try row["seq"]), message: message, readyAt: now))
        }
        return taken.count
    }

    /// `lose` is called for a job whose message cannot be read.
    func take(orElse lose: (JobRow) throws -> Void) throws -> [Dispatch] {
        var seen: Set<Int> = []
        let unsent = exchange(&jobs, with: []).filter {
            $0.state == .ready && $0.dueAt != nil && seen.insert($0.seq).inserted
        }
        try table.loadMessages(of: unsent)
        var taken = exchange(&others, with: [])
        for job in unsent {
            guard var envelope = job.envelope else {
                try lose(job)
                continue
            }
            let ticket = Ticket(
                store: store, generation: job.generation, uid: job.uid, seq: job.seq, sentAt: table.now,
                uniqueKey: job.uniqueKey)
            envelope.headers.entries += ticket.headers
            let message = AddressedMessage(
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
