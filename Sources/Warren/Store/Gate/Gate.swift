import WarrenAMQP
import WarrenSQL
import WarrenSupport

/// Decides, within one transaction, which jobs may go to the broker. A job passes four checks in order:
///
///     other jobs → its time → its key's line → its queue's line → ready
///
/// At the first that it cannot pass it waits as a row. Whatever changes that check looks at the row again, or makes
/// it due, so that a relay does.
final class Gate {
    let table: JobTable
    let dispatches: Dispatches

    /// The lines that may be able to move.
    private var keys: Set<ScopedName> = []
    private var queues: Set<String> = []
    private var lineEnds: [String: Int] = [:]
    private var ended: [JobRow] = []

    var now: Int { table.now }
    private var sql: Transaction { table.sql }

    init(table: JobTable, dispatches: Dispatches) {
        (self.table, self.dispatches) = (table, dispatches)
    }

    // MARK: A job's way in

    /// Takes a job that is not in the broker as far as it may go.
    func enter(_ job: JobRow) throws {
        try table.lock(job)
        if job.isBlocked {
            switch try Prerequisites(sql: sql).verdict(on: job) {
            case .met: job.isBlocked = false
            case .pending: return wait(job, for: .jobs)
            case .failed(let reason): return try end(job, as: .cancelled, error: reason)
            }
        }
        guard job.runAt <= now else { return wait(job, for: .time, until: job.runAt) }
        if job.key != nil, try table.queue(job.queue).limits.limitsKeys {
            job.holdsKey = false
            wait(job, for: .key)
            try stir(job)
        } else {
            try passKey(job)
        }
    }

    /// The queue's line is in the order of arrival, so no key's backlog stands in front of another key's next job.
    private func passKey(_ job: JobRow) throws {
        job.holdsKey = job.key != nil
        guard try table.queue(job.queue).isLimited(at: now) else { return release(job) }
        let last = try lineEnds[job.queue] ?? Lines(of: job.queue, in: table).lastPlace()
        let place = max(last + 1, now * 1000)
        lineEnds[job.queue] = place
        joinQueueLine(job, at: place)
    }

    /// A place is about the time of arrival, in microseconds. Urgent jobs go ahead of all others.
    func joinQueueLine(_ job: JobRow, at place: Int) {
        wait(job, for: .limit)
        job.lineAt = job.isUrgent ? place - Duration.century.milliseconds * 1000 : place
        queues.insert(job.queue)
    }

    private func release(_ job: JobRow) {
        (job.state, job.waitsFor, job.lineAt) = (.ready, nil, nil)
        dispatches.add(job)
    }

    private func wait(_ job: JobRow, for reason: WaitReason, until time: Int? = nil) {
        if job.state != .retrying || reason != .time { job.state = .waiting }
        (job.waitsFor, job.dueAt, job.lineAt) = (reason, time, nil)
    }

    // MARK: Its ways out

    /// Has a job that was past the gate come through it again. Its message is stale from now on.
    func takeBack(_ job: JobRow, as state: JobState = .waiting, until time: Int? = nil) throws {
        try stir(job)
        // With one job at a time, keeping the place is what keeps the order.
        if try table.queue(job.queue).limits.keyConcurrency != 1 { job.holdsKey = false }
        (job.state, job.runAt, job.generation) = (state, time ?? job.runAt, job.generation + 1)
        try enter(job)
    }

    /// Gives a job that is past the gate a new message.
    func resend(_ job: JobRow) throws {
        if job.state == .running { job.interruptRun(at: now) }
        if let reason = job.cancelReason { return try end(job, as: .cancelled, error: reason) }
        job.generation += 1
        release(job)
    }

    func end(_ job: JobRow, as state: JobState, error: String?) throws {
        try stir(job)
        if try state != .dead || !table.queue(job.queue).limits.deadJobHoldsKey { job.holdsKey = false }
        (job.state, job.endedAt, job.error) = (
            state, job.endedAt ?? now, error?.shortened(to: JobRecord.longestError)
        )
        (job.waitsFor, job.dueAt, job.lineAt, job.cancelReason) = (nil, nil, nil, nil)
        ended.append(job)
    }

    /// Has a dead job start over, with this message.
    func revive(_ job: JobRow, as envelope: Envelope) throws {
        try table.loadMessages(of: [job])
        // What it saved was about the other body.
        if job.envelope?.body != envelope.body { job.hasCheckpoint = false }
        try table.replaceMessage(of: job, with: envelope)
        (job.endedAt, job.error, job.progress, job.attempts) = (nil, nil, nil, 0)
        try takeBack(job, until: now)
    }

    /// Notes that the lines of a job's key and queue may be able to move.
    func stir(_ job: JobRow) throws {
        try table.lock(job)
        let queue = try table.queue(job.queue)
        if let key = job.key, queue.limits.limitsKeys || job.waitsFor == .key {
            keys.insert(ScopedName(key, in: job.queue))
        }
        if queue.isLimited(at: now) || job.waitsFor == .limit { queues.insert(job.queue) }
    }

    /// The same for the queue's line alone, which needs no lock on the job's key or group.
    func stirLine(of queue: String) {
        queues.insert(queue)
    }

    /// The same for one key's line, whose lock the caller has.
    func stirLine(ofKey key: String, in queue: String) {
        keys.insert(ScopedName(key, in: queue))
    }

    // MARK: Before the commit

    /// Moves each line that was stirred as far as its limits allow.
    func advance() throws {
        if !keys.isEmpty { try table.save() }
        for (name, keys) in Dictionary(grouping: exchange(&keys, with: []), by: \.scope) {
            for part in keys.map(\.text).chunks(of: JobTable.step) {
                for job in try Lines(of: name, in: table).takeFromKeys(part) { try passKey(job) }
            }
        }
        if !queues.isEmpty { try table.save() }
        for name in exchange(&queues, with: []).sorted() {
            try table.lock([.queue(name)], in: [name])
            for job in try Lines(of: name, in: table).takeFromQueue() { release(job) }
        }
    }

    /// Writes all that has changed, and returns what this process is to publish after the commit.
    func close() throws -> [Dispatch] {
        var all: [Dispatch] = []
        repeat {
            try advance()
            all += try dispatches.take {
                try end($0, as: .dead, error: "its message cannot be read from the store")
            }
        } while !keys.isEmpty || !queues.isEmpty
        try table.save()
        try Prerequisites(sql: sql).wakeThoseWaiting(for: ended, at: now)
        return all
    }
}

extension JobRow {
    /// Ends a run that uses no attempt.
    func interruptRun(at now: Int) {
        endRun("interrupted", at: now)
        attempts = max(attempts - 1, 0)
    }
}
