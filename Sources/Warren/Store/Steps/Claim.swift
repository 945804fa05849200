import Foundation
import WarrenAMQP
import WarrenSQL
import WarrenSupport

/// A worker's request to run the job whose message it holds. Repeating it with the same token is safe.
struct ClaimRequest: Sendable {
    let id: String
    let layout: QueueLayout
    let ticket: JobRecord.Ticket?
    /// When the message was sent, if it says.
    let readyAt: Date?
    let attempt: Int
    let token: Int
    /// Whether the message came without an id, so that the store must send it again under this one.
    let isNew: Bool
    /// Whether a worker was given the message before, so that a run which seems to be under way is over.
    let mayTakeOver: Bool
    var isReplay = false
    var needsPermit = true
    let size: Int
    /// The message as the store would keep it, which only one that has no row needs.
    let job: @Sendable () -> NewJob
}

/// A run that the store has granted.
final class Claim: Sendable {
    let seq: Int
    let uid: Int
    let generation: Int
    let token: Int
    /// By the store's clock.
    let startedAt: Int
    let placement: Placement
    let checkpoint: Data?

    init(
        seq: Int, uid: Int, generation: Int, token: Int, startedAt: Int, placement: Placement,
        checkpoint: Data? = nil
    ) {
        (self.seq, self.uid, self.generation, self.token) = (seq, uid, generation, token)
        (self.startedAt, self.placement, self.checkpoint) = (startedAt, placement, checkpoint)
    }
}

/// The right to start one job of a queue that has a rate, in this process's uptime.
struct Permit: Sendable {
    let start: Duration
    let life: Duration
}

enum ClaimAnswer: Sendable {
    case run(Claim, Permit?)
    /// Ask again when the permit begins.
    case wait(Permit)
    /// The store holds the job, and sends it again when it may run.
    case putOff
    /// The message is stale or a duplicate.
    case drop(String)
    /// The job cannot be tracked as it is, and is now a dead letter.
    case rejected(String)
    case cancelled
    case otherStore
}

/// Answers the claims of one worker, in one transaction.
struct Claims {
    /// How long after a duplicate was dropped, or a cancel was asked for, a relay sees whether the job's worker lives.
    static let workerCheck = Duration.seconds(60)

    let gate: Gate
    let store: Int
    let worker: (id: String, process: Int)

    private var table: JobTable { gate.table }

    func answer(_ requests: [ClaimRequest]) throws -> [ClaimAnswer] {
        let granted = try Shortcuts(gate: gate).claim(
            requests.filter { $0.ticket?.store == store }, for: worker)
        var others = try examine(requests.filter { granted[$0.token] == nil })[...]
        return requests.compactMap { granted[$0.token].map { .run($0, nil) } ?? others.popFirst() }
    }

    private func examine(_ requests: [ClaimRequest]) throws -> [ClaimAnswer] {
        let (intake, own) = (Intake(gate), requests.filter { $0.ticket?.store ?? store == store })
        try intake.prepare(for: [], otherIDs: own.map(\.id), in: own.map(\.layout.name))
        let unknown = own.filter { $0.ticket == nil || row(of: $0, in: intake) == nil }.map { ($0, $0.job()) }
        try intake.prepare(for: unknown.map(\.1))
        var refusals: [Int: ClaimAnswer] = [:]
        for (request, job) in unknown {
            refusals[request.token] =
                try request.ticket.map { try bringBack(job, with: $0, for: request, by: intake) }
                ?? adopt(job, for: request, by: intake)
        }
        try intake.finish()
        try gate.advance()

        var buckets: [String: RateBucket] = [:]
        let answers = try requests.map { request -> ClaimAnswer in
            guard request.ticket?.store ?? store == store else { return .otherStore }
            if let refusal = refusals[request.token] { return refusal }
            guard let job = row(of: request, in: intake) else {
                return .drop("another job has its unique key")
            }
            if let refusal = try refusal(of: request, for: job) { return refusal }
            return try start(job, for: request, &buckets)
        }
        for (queue, bucket) in buckets {
            try RateTable(queue: queue, sql: table.sql).write([RateTable.wholeQueue: bucket])
        }
        return answers
    }

    private func row(of request: ClaimRequest, in intake: Intake) -> JobRow? {
        let own = intake.job(request.id, uid: request.ticket?.uid, in: request.layout.name)
        let moved = intake.jobs(request.id).first { $0.generation > request.ticket?.generation ?? .max }
        return (own ?? (request.ticket?.uid == nil ? moved : nil)).flatMap {
            ScopedName($0.id) == ScopedName(request.id) ? $0 : nil
        }
    }

    /// Gives a row to another client's message. Returns `nil` if it may go on.
    private func adopt(_ job: NewJob, for request: ClaimRequest, by intake: Intake) throws -> ClaimAnswer? {
        var job = job
        if let row = intake.job(job.id, in: job.layout.name) {
            if request.isReplay, row.state == .dead, row.token != request.token {
                try gate.revive(row, as: job.envelope)
            }
            if try table.job(row, matches: job.envelope) { return nil }
            job = job.displaced
            try intake.prepare(for: [job])
            if intake.job(job.id, in: job.layout.name) != nil {
                return .drop("the store has the job already")
            }
        }
        let objection = try intake.refusal(of: [job]).map { "cannot track the job: \($0)" }
        if objection != nil { job.placement = Placement() }
        guard case .added(let row) = try intake.add(job) else {
            return .drop("another job has its unique key")
        }
        row.token = request.token
        return try objection.map { try reject(row, of: job, because: $0) }
            ?? (job.id == request.id ? nil : .putOff)
    }

    /// The same for a message that has outlived its row.
    private func bringBack(
        _ job: NewJob, with ticket: JobRecord.Ticket, for request: ClaimRequest, by intake: Intake
    )
        throws -> ClaimAnswer?
    {
        if row(of: request, in: intake) != nil { return nil }
        if let other = intake.job(job.id, in: job.layout.name), try table.job(other, matches: job.envelope) {
            return .drop("the job has been published again")
        }
        let (row, obstacle) = try intake.bringBack(job, generation: ticket.generation)
        guard row.seq == 0 else { return .drop("the job is \(row.state.rawValue) already") }
        // A younger message has outlived its row only if the database has lost that, and then it should run.
        let mayBePruned =
            try table.now - (request.readyAt?.millisecondsSince1970 ?? 0)
            > table.queue(job.layout.name).retention.milliseconds
        let objection =
            mayBePruned
            ? "its row has been pruned, so it may have run or been cancelled; replay it to run it" : obstacle
        return try objection.map { try reject(row, of: job, because: $0) }
    }

    private func reject(_ row: JobRow, of job: NewJob, because objection: String) throws -> ClaimAnswer {
        var record = JobRecord(job.envelope.headers)
        (record.error, record.failedAt, record.worker) = (
            objection, Date(millisecondsSince1970: table.now), worker.id
        )
        try gate.end(row, as: .dead, error: objection)
        try gate.dispatches.add([
            LooseMessage(
                envelope: job.envelope.copy(id: row.id, record: record), layout: job.layout,
                target: job.layout.dead)
        ])
        return .rejected(objection)
    }

    private func refusal(of request: ClaimRequest, for job: JobRow) throws -> ClaimAnswer? {
        if job.queue != request.layout.name { return .drop("the job has been moved to another queue") }
        if job.state == .cancelled { return .cancelled }
        if job.state.isFinished { return .drop("the job is \(job.state.rawValue) already") }
        if request.ticket?.generation ?? .max < job.generation { return .drop("the job has a newer message") }
        if request.isNew || job.state == .waiting || job.state == .retrying { return .putOff }
        if job.state == .running, job.token != request.token {
            guard request.mayTakeOver else {
                // This may have been the last message of a job whose worker has gone.
                job.dueAt = table.now + Self.workerCheck.milliseconds
                return .drop("the job is running already")
            }
            job.interruptRun(at: table.now)
            job.state = .ready
        }
        guard let reason = job.cancelReason else { return nil }
        try gate.end(job, as: .cancelled, error: reason)
        return .cancelled
    }

    private func start(
        _ job: JobRow, for request: ClaimRequest, _ buckets: inout [String: RateBucket]
    )
        throws -> ClaimAnswer
    {
        let (queue, now) = (try table.queue(job.queue), table.now * 1000)
        if queue.isLimited(at: table.now) { gate.stirLine(of: job.queue) }
        (job.state, job.dueAt, job.attempts) = (.ready, nil, request.attempt - 1)
        if queue.heldUntil > table.now { return putOff(job) }
        var permit: Permit?
        if let rate = queue.limits.rate, request.needsPermit {
            var bucket =
                try buckets[job.queue]
                ?? RateTable(queue: job.queue, sql: table.sql).bucket(ofWholeQueue: rate)
            let wait = Duration.microseconds(max(bucket.nextPermit - now, 0))
            guard wait <= Lines.lookahead * 2 else { return putOff(job) }
            bucket.take(at: now)
            (buckets[job.queue], permit) = (bucket, Permit(start: table.uptime + wait, life: rate.permitLife))
            if let permit, wait > .zero { return .wait(permit) }
        }
        (job.state, job.token, job.attempts, job.startedAt) = (
            .running, request.token, request.attempt, table.now
        )
        (job.worker, job.process, job.progress) = (worker.id, worker.process, nil)
        let checkpoint: [Data?] =
            try job.hasCheckpoint
            ? table.sql.column("SELECT checkpoint FROM warren_payloads WHERE job = \(job.seq)") : []
        let placement = Placement(key: job.key, group: job.group, after: Prerequisite(group: job.afterGroup))
        return .run(
            Claim(
                seq: job.seq, uid: job.uid, generation: job.generation, token: request.token,
                startedAt: table.now, placement: placement,
                checkpoint: checkpoint.first ?? nil), permit)
    }

    /// It goes back to the place in the line that its time gives it.
    private func putOff(_ job: JobRow) -> ClaimAnswer {
        job.generation += 1
        gate.joinQueueLine(job, at: job.runAt * 1000)
        return .putOff
    }
}
