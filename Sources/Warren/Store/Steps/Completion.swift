import WarrenAMQP
import WarrenSQL
import WarrenSupport

/// How a claim ended, and all that follows from it. Recording it twice is safe.
struct Completion: Sendable {
    enum Ending: Sendable {
        case finished(JobState)
        /// It comes through the gate again after the delay, as this message.
        case again(Envelope, as: JobState, after: Duration)
        /// Its message goes back to the broker.
        case released
    }

    let claim: Claim
    let queue: String
    var ending = Ending.released
    /// What the timeline calls the run, or `nil` if the job did not run.
    var run: String?
    /// The attempts that the job has now used.
    var attempts: Int
    var error: String?
    /// In thousandths.
    var progress: Int?
    var result: Message?
    /// For its row, if that has gone. A job that did not run needs none, since its message goes back.
    var job: (@Sendable () -> NewJob)?
    var followUps: [NewJob] = []
    /// Its dead letter and replies.
    var messages: [LooseMessage] = []

    var size: Int {
        (followUps.map { $0.envelope } + messages.map { $0.envelope }).reduce(result?.body.count ?? 0) {
            $0 + $1.body.count + 1024
        }
    }

    var isSuccess: Bool { if case .finished(.succeeded) = ending { true } else { false } }
}

enum CompletionAnswer: Sendable {
    case recorded
    /// It was cancelled as it ran, and did not succeed.
    case cancelled
    /// Another run of the job has ended first.
    case superseded
    /// Nothing was recorded, since one of its follow-ups cannot be stored.
    case refused(String)
}

/// Records the completions of one worker, in one transaction.
struct Completions {
    let gate: Gate

    private var table: JobTable { gate.table }

    func record(_ completions: [Completion]) throws -> [CompletionAnswer] {
        let followUps = completions.flatMap { $0.followUps }
        try table.lock(
            completions.flatMap { Lock.all(for: $0.claim.placement, in: $0.queue) }
                + followUps.flatMap(\.locks),
            in: completions.map(\.queue) + followUps.map(\.layout.name))
        let (intake, recorded) = (Intake(gate), try Shortcuts(gate: gate).succeed(completions))
        let rest = completions.map { $0.claim }.filter { !recorded.contains($0.token) }
        var jobs = Dictionary(
            try table.load("seq", in: rest.map { $0.seq }.sorted()).map { ($0.uid, $0) }
        ) { first, _ in first }
        let obstacles = try bringBack(
            completions.filter { !recorded.contains($0.claim.token) && jobs[$0.claim.uid] == nil },
            into: &jobs, by: intake)
        try intake.prepare(for: followUps)

        var writes = Writes()
        let answers = try completions.map { completion -> CompletionAnswer in
            if recorded.contains(completion.claim.token) { return .recorded }
            guard let job = jobs[completion.claim.uid] else { return .superseded }
            var completion = completion
            if let obstacle = obstacles[job.uid] {
                completion.ending = .finished(.dead)
                completion.error =
                    "\(obstacle); its last run \(completion.error.map { "failed: \($0)" } ?? "ended as \(completion.run ?? "interrupted")")"
            }
            return try record(completion, of: job, by: intake, &writes)
        }
        try intake.finish()
        try gate.dispatches.add(writes.messages)
        try table.sql.run(
            with: "job, properties", writes.properties,
            "UPDATE warren_payloads SET properties = v.properties FROM v WHERE warren_payloads.job = v.job")
        try table.sql.run(
            with: "job, result, result_type", writes.results,
            "UPDATE warren_payloads SET result = v.result, result_type = v.result_type FROM v WHERE warren_payloads.job = v.job"
        )
        return answers
    }

    /// Finds or makes the rows that are not where their claims found them. Returns why some are to be dead.
    private func bringBack(_ completions: [Completion], into rows: inout [Int: JobRow], by intake: Intake)
        throws
        -> [Int: String]
    {
        let lost = completions.compactMap { completion in completion.job.map { (completion.claim, $0()) } }
        try intake.prepare(for: lost.map(\.1))
        var obstacles: [Int: String] = [:]
        for (claim, job) in lost {
            rows[claim.uid] = intake.job(job.id, uid: claim.uid, in: job.layout.name)
            // The row of an older claim may have been pruned.
            guard rows[claim.uid] == nil,
                try table.now - claim.startedAt < table.queue(job.layout.name).retention.milliseconds
            else { continue }
            let (row, obstacle) = try intake.bringBack(job, generation: claim.generation)
            (rows[claim.uid], obstacles[claim.uid]) = (row, obstacle)
            row.startedAt = row.startedAt ?? claim.startedAt
        }
        try intake.finish()
        return obstacles
    }

    private struct Writes {
        var messages: [LooseMessage] = []
        var properties: [[SQLValue]] = []
        var results: [[SQLValue]] = []
    }

    /// Of two runs from one generation, the first to end counts, whichever has the token. Its message may be the only one.
    private func record(_ completion: Completion, of job: JobRow, by intake: Intake, _ writes: inout Writes)
        throws -> CompletionAnswer
    {
        let isLatest = job.token == completion.claim.token
        // A row that is behind its claim has been rolled back.
        guard job.generation <= completion.claim.generation, !job.state.isFinished else {
            return job.state == .cancelled ? .cancelled : isLatest ? .recorded : .superseded
        }
        if case .released = completion.ending, !isLatest || job.state != .running { return .recorded }
        if let refusal = try add(completion.followUps, of: job, by: intake, &writes) {
            return .refused(refusal)
        }

        job.generation = completion.claim.generation
        let reason = completion.isSuccess ? nil : job.cancelReason
        if let run = completion.run, !completion.isSuccess {
            job.endRun(
                reason == nil ? run : "cancelled",
                error: completion.error?.shortened(to: JobRecord.longestError), at: table.now)
        }
        (job.attempts, job.token, job.progress) = (
            completion.attempts, completion.claim.token, completion.progress
        )
        if let reason {
            try gate.end(job, as: .cancelled, error: reason)
            return .cancelled
        }
        writes.messages += completion.messages
        switch completion.ending {
        case .finished(let state):
            let isTooLarge = completion.result?.body.count ?? 0 > Envelope.largestReply
            try gate.end(job, as: state, error: isTooLarge ? Envelope.oversizeReply : completion.error)
            if state == .succeeded, job.progress != nil { job.progress = 1000 }
            guard let result = completion.result, !isTooLarge else { break }
            job.resultSize = result.body.count
            writes.results.append([job.seq.sql, result.body.sql, result.contentType.sql])
        case .again(let envelope, let state, let delay):
            (job.envelope, job.error) = (
                envelope, completion.error?.shortened(to: JobRecord.longestError) ?? job.error
            )
            writes.properties.append([job.seq.sql, envelope.encodedProperties.sql])
            try gate.takeBack(job, as: state, until: table.now + delay.milliseconds)
        case .released:
            // It stays due if a duplicate was dropped meanwhile, which may have been its last message.
            job.state = .ready
        }
        return .recorded
    }

    /// Adds all or none, and returns why if none.
    private func add(_ followUps: [NewJob], of parent: JobRow, by intake: Intake, _ writes: inout Writes)
        throws -> String?
    {
        guard !followUps.isEmpty else { return nil }
        let (tracked, untracked) = (
            try followUps.filter { try table.queue($0.layout.name).isTracked },
            try followUps.filter { try !table.queue($0.layout.name).isTracked }
        )
        if let job = untracked.first(where: { !$0.placement.isEmpty }) {
            return Placement.refusal(byUntracked: job.layout.name)
        }
        if let refusal = try intake.refusal(of: tracked, from: parent) { return refusal }
        for job in tracked {
            // Cancelling a group must also stop what its running members add to it.
            guard case .added(let row) = try intake.add(job, from: parent), let reason = parent.cancelReason,
                row.group != nil, row.group == parent.group
            else { continue }
            try gate.end(row, as: .cancelled, error: reason)
        }
        writes.messages += untracked.map {
            LooseMessage(envelope: $0.envelope, layout: $0.layout, target: $0.layout.name, delay: $0.delay)
        }
        return nil
    }
}

extension Placement {
    static func refusal(byUntracked queue: String) -> String {
        "a key, a unique key, a group or a job to wait for needs a store that tracks the queue '\(queue)'"
    }
}
