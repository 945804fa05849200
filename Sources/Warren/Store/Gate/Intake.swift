import WarrenAMQP
import WarrenSQL
import WarrenSupport

/// A job on its way into the store.
struct NewJob: Sendable {
    /// What RabbitMQ 4 takes unless it is set otherwise. A larger job would be stored, and never be sent.
    static let largestBody = 16 << 20

    private(set) var id: String
    var uid = JobID.makeUID()
    /// With nothing on it of a delay, a ticket or a suspicion.
    private(set) var envelope: Envelope
    let layout: QueueLayout
    var placement: Placement
    /// Whether its id alone says that it is the job which the store has, as for an occurrence of a schedule.
    var mayRepeat = false
    let delay: Duration

    init(_ envelope: Envelope, to layout: QueueLayout, after delay: Duration = .zero) {
        var message = Message(envelope)
        (id, self.layout, placement, self.delay) = (message.id ?? "", layout, message.placement, delay)
        if !placement.isEmpty { message.placement = placement.lasting }
        message.envelope.restorePriority()
        self.envelope = message.envelope
    }

    /// The job under an id of its own, since another has the one that it came with.
    var displaced: NewJob {
        var job = self
        job.id = "\(id.shortened(to: 200))~\(JobID.derive(from: id, String(envelope.fingerprint)).suffix(12))"
        job.envelope.messageID = job.id
        if layout.format == .celery { job.envelope.headers["id"] = .string(job.id) }
        // Its caller knows it by the first.
        if envelope.replyTo != nil { job.envelope.correlationID = envelope.correlationID ?? id }
        return job
    }

    var locks: [Lock] { Lock.all(for: placement, in: layout.name) }
}

/// Adds jobs in one transaction: first `prepare` for all, then `add` for each, and then `finish`.
final class Intake {
    enum Result {
        case added(JobRow)
        /// The job that has its id or its unique key.
        case duplicate(of: JobRow)
    }

    private let gate: Gate
    /// By id, in all queues.
    private var known: [ScopedName: [JobRow]] = [:]
    private var uniqueHolders: [ScopedName: JobRow] = [:]
    private var sealed: [ScopedName: Bool] = [:]
    private var added: [(row: JobRow, needs: [JobRow])] = []
    private var replaced: [JobRow] = []

    private var table: JobTable { gate.table }

    init(_ gate: Gate) {
        self.gate = gate
    }

    /// Locks and loads all that adding these jobs depends on, and the jobs with the other ids.
    func prepare(for jobs: [NewJob], otherIDs: [String] = [], in queues: [String] = []) throws {
        try table.lock(jobs.flatMap(\.locks), in: jobs.map(\.layout.name) + queues)
        let ids = Set((jobs.flatMap { [$0.id] + $0.placement.after.ids } + otherIDs).map { ScopedName($0) })
            .filter { known[$0] == nil }
        for id in ids { known[id] = [] }
        for row in try table.load("id", in: ids.map(\.text)) {
            known[ScopedName(row.id), default: []].append(row)
        }

        let keys = Set(
            jobs.compactMap { job in job.placement.unique.map { ScopedName($0.key, in: job.layout.name) } })
        // A dead job that has been retried need not be the newest.
        let holders: SQL = "SELECT seq FROM warren_jobs WHERE unique_key = v.name AND queue = v.queue"
        let newest: SQL = "ORDER BY seq DESC LIMIT 1"
        var latest = try table.sql.run(
            with: "name, queue", keys.map { [$0.text.sql, $0.scope.sql] },
            "SELECT coalesce((\(holders) AND ended_at IS NULL \(newest)), (\(holders) \(newest))) FROM v"
        )
        for row in try table.load(
            "seq", in: latest.indices.compactMap { try latest[$0].next(Int?.self) }.sorted())
        {
            uniqueHolders[ScopedName(row.uniqueKey ?? "", in: row.queue)] = row
        }
    }

    func jobs(_ id: String) -> [JobRow] {
        known[ScopedName(id)] ?? []
    }

    func job(_ id: String, in queue: String) -> JobRow? {
        jobs(id).first { $0.queue == queue }
    }

    /// The row that a message is for. One with no uid is for whichever has its id.
    func job(_ id: String, uid: Int?, in queue: String) -> JobRow? {
        uid == nil ? job(id, in: queue) : jobs(id).first { $0.uid == uid }
    }

    /// Why these jobs cannot all be added. They are the follow-ups of `parent`, if there is one.
    func refusal(of jobs: [NewJob], from parent: JobRow? = nil) throws -> String? {
        var siblings: Set<ScopedName> = []
        for job in jobs {
            defer { siblings.insert(ScopedName(job.id)) }
            if let row = self.job(job.id, in: job.layout.name) {
                if row.uid == job.uid || job.mayRepeat { continue }
                guard try table.job(row, matches: job.envelope) else {
                    return "a job with another name or body has the id '\(job.id)' already"
                }
                guard row.state == .dead else { continue }
                return "the job with the id '\(job.id)' is dead; to run it again, retry it"
            }
            if let flaw = job.placement.flaw { return flaw }
            if job.envelope.body.count > NewJob.largestBody {
                return "its body is larger than 16 MiB, the most for a tracked job"
            }
            for id in job.placement.after.ids
            where !siblings.contains(ScopedName(id)) && dependency(id, of: job) == nil {
                return known[ScopedName(id)]?.isEmpty == false
                    ? "several queues have a job with the id '\(id)' that it is to wait for"
                    : "there is no job with the id '\(id)' for it to wait for"
            }
            if let group = job.placement.group, group != parent?.group,
                original(of: job, from: parent) == nil,
                try isSealed(group)
            {
                return
                    "a job waits for the group '\(group)' already, so only its members' follow-ups can join it"
            }
        }
        return nil
    }

    /// `refusal` must have found nothing against it.
    @discardableResult
    func add(_ job: NewJob, from parent: JobRow? = nil) throws -> Result {
        let queue = job.layout.name
        if let same = self.job(job.id, in: queue) { return .duplicate(of: same) }
        let runAt = table.now + max(job.delay, job.placement.unique?.debounce ?? .zero).milliseconds
        if let first = original(of: job, from: parent) {
            if job.placement.unique?.debounce != nil { try debounce(first, with: job, until: runAt) }
            // A sibling may wait for it by this id.
            known[ScopedName(job.id), default: []].append(first)
            return .duplicate(of: first)
        }
        return .added(try insert(job, at: runAt))
    }

    private func insert(_ job: NewJob, at runAt: Int, holdsUniqueKey: Bool = true) throws -> JobRow {
        let queue = job.layout.name
        if try !table.queue(queue).isStored { try table.changeQueue(job.layout) }
        let row = JobRow(
            job.envelope, id: job.id, uid: job.uid, in: queue, placement: job.placement, at: table.now)
        (row.runAt, row.attempts) = (runAt, JobRecord(job.envelope.headers).attempts)
        added.append(
            (
                row,
                job.placement.after.ids.flatMap { id in
                    dependency(id, of: job).map { [$0] } ?? known[ScopedName(id)] ?? []
                }
            ))
        known[ScopedName(job.id), default: []].append(row)
        if let key = row.uniqueKey, holdsUniqueKey { uniqueHolders[ScopedName(key, in: queue)] = row }
        if let group = row.afterGroup { sealed[ScopedName(group)] = true }
        return row
    }

    /// Gives a row again to a job that had one. If another job has taken its place, the row is to be dead, and this says why.
    func bringBack(_ job: NewJob, generation: Int) throws -> (row: JobRow, obstacle: String?) {
        var (job, obstacle) = (job, String?.none)
        if self.job(job.id, in: job.layout.name) != nil {
            (job, obstacle) = (job.displaced, "id")
            try prepare(for: [], otherIDs: [job.id])
        } else if original(of: job, from: nil) != nil {
            obstacle = "unique key"
        }
        if let row = self.job(job.id, in: job.layout.name) { return (row, nil) }
        let row = try insert(job, at: table.now, holdsUniqueKey: obstacle == nil)
        row.generation = generation
        return (row, obstacle.map { "the store lost its row, and another job has its \($0) now" })
    }

    /// Inserts the jobs, and takes each to the gate.
    func finish() throws {
        let (added, replaced) = (exchange(&added, with: []), exchange(&replaced, with: []))
        let (blocked, free) = (
            added.map(\.row).filter { $0.isBlocked && !$0.state.isFinished },
            added.map(\.row).filter { !$0.isBlocked && !$0.state.isFinished }
        )
        // Most can so be inserted in the state that they come to.
        for row in free { try gate.enter(row) }
        for row in added.flatMap(\.needs) { row.hasDependents = true }
        try table.insert(added.map(\.row))
        try table.sql.run(
            with: "job, needs",
            added.flatMap { row, needs in Set(needs.map(\.seq)).map { [row.seq.sql, $0.sql] } },
            "INSERT INTO warren_dependencies SELECT * FROM v")
        for row in blocked { try gate.enter(row) }
        for row in replaced { try gate.takeBack(row) }
    }

    private func dependency(_ id: String, of job: NewJob) -> JobRow? {
        let all = known[ScopedName(id)] ?? []
        return all.count == 1 ? all.first : self.job(id, in: job.layout.name)
    }

    /// The job that holds its unique key. One that has started cannot take a later body, so a debounce passes it.
    /// A parent is about to finish, so it can hand its key on.
    private func original(of job: NewJob, from parent: JobRow?) -> JobRow? {
        guard let unique = job.placement.unique,
            let row = uniqueHolders[ScopedName(unique.key, in: job.layout.name)]
        else { return nil }
        let isLive = !row.state.isFinished && row !== parent
        return
            (unique.debounce == nil
            ? isLive || row.uniqueUntil ?? 0 > table.now : isLive && row.startedAt == nil) ? row : nil
    }

    private func debounce(_ row: JobRow, with job: NewJob, until time: Int) throws {
        var message = Message(job.envelope)
        (message.id, message.placement, row.runAt) = (row.id, Placement(key: row.key, group: row.group), time)
        try table.replaceMessage(of: row, with: message.envelope)
        if row.seq != 0, !replaced.contains(where: { $0 === row }) { replaced.append(row) }
    }

    private func isSealed(_ group: String) throws -> Bool {
        let isSealed = try sealed[ScopedName(group)] ?? Prerequisites(sql: table.sql).isSealed(group)
        sealed[ScopedName(group)] = isSealed
        return isSealed
    }
}
