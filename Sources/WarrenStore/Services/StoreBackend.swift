import Warren
import WarrenAMQP
import WarrenSQL
import WarrenSupport

/// The backend of a queue whose worker has a store: a claim before each job runs, and a completion before its ack.
///
/// Both wait for as long as the store is away. The calls of jobs that run together share transactions.
final class StoreBackend: JobBackend {
    private let queue: String
    private let store: SQLStore
    private let link: BrokerLink
    private let sender: DispatchSender
    private let heartbeat: Heartbeat
    private let presence: PresenceKeeper
    private let rescuer: Rescuer
    private let journals: JournalWriter
    private let given: RecordedSettings
    /// It takes the jobs that the store has no part in.
    private let untracked: any JobBackend
    private let collectLetters: @Sendable () async throws -> Void
    private let express: ExpressLane
    private let claims: Batcher<ClaimRequest, ClaimAnswer>
    private let completions: Batcher<Completion, Commit?>
    private let lastToken = Locked(Int.random(in: 1..<1 << 62))
    /// How long a claim has lately taken at most.
    private let claimTime = Locked(Duration.zero)
    /// Whether the queue's record says that it is tracked. It is `false` until the heartbeat has the record.
    private let tracking = Locked(false)

    private var runtime: any Runtime { link.runtime }
    private var isTracked: Bool { tracking.withLock { $0 } }

    init(
        queue: String, given: RecordedSettings, untracked: any JobBackend,
        collectLetters: @escaping @Sendable () async throws -> Void, store: SQLStore, _ link: BrokerLink,
        sender: DispatchSender, heartbeat: Heartbeat, presence: PresenceKeeper
    ) {
        (self.queue, self.given, self.untracked, self.store) = (queue, given, untracked, store)
        (self.collectLetters, self.link, self.sender, self.heartbeat) = (
            collectLetters, link, sender, heartbeat
        )
        self.presence = presence
        rescuer = Rescuer(queue: queue, store: store, link, sender: sender, heartbeat: heartbeat)
        journals = JournalWriter(store: store, link)
        express = ExpressLane(
            queue: queue, store: store, worker: heartbeat.worker, link.runtime, log: link.log)
        claims = Batcher(link.runtime, log: link.log) { [express] requests throws(WarrenError) in
            // It takes the outbox once at most, or a stream of cancels would keep every job from starting.
            var cancels: SQL? = Outbox.cancels(in: queue)
            while true {
                let step = try await store.change([queue], link.runtime) { [cancels] gate -> [ClaimAnswer]? in
                    express.note(isLimited: try gate.table.queue(queue).isLimited(at: gate.now))
                    if let cancels, try gate.table.sql.exists("SELECT 1 \(cancels)") { return nil }
                    return try Claims(gate: gate, queue: queue, store: store.id, worker: heartbeat.worker)
                        .answer(requests)
                }
                sender.send(step.dispatches)
                if let answers = step.value { return answers }
                try await store.takeOutbox(through: cancels.take(), link.runtime, log: link.log)
            }
        }
        completions = Batcher(link.runtime, log: link.log) { completions throws(WarrenError) in
            let queues = Set([queue] + completions.flatMap { $0.followUps.map(\.layout.name) })
            let (answers, dispatches) = try await store.change(queues, link.runtime) {
                try Completions(gate: $0, queue: queue, worker: heartbeat.worker).record(completions)
            }
            sender.send(dispatches)
            return answers
        }
    }

    // MARK: The queue

    /// A queue that is said to be untracked does not wait for the store.
    func recordedSettings() async -> RecordedSettings? {
        guard
            let record = await heartbeat.record(of: queue, waiting: given.isTracked != false)
                ?? (given.isTracked == false ? given : nil)
        else { return nil }
        if record.isTracked == true, await !presence.waitForAdmission() { return nil }
        tracking.withLock { $0 = record.isTracked == true }
        return record
    }

    func claim(_ layout: QueueLayout, on connection: any Connection) async throws(TransportError) {
        guard store.id != 0 else { return }
        let mark = store.mark
        guard isTracked, layout.declares else {
            try await mark.check(queue, on: connection, runtime: runtime)
            if given.isTracked == false, layout.declares {
                try? await StoreMark.remove(of: queue, on: connection)
            }
            return
        }
        guard try await mark.claim(queue, on: connection, runtime: runtime) else { return }
        // Not on this connection, which an alarm would then block.
        let message = OutgoingMessage(replacing: mark.envelope, in: StoreMark.queueName(for: queue))
        _ = link.publisher.submit(message, timeout: .century) { _ in }
    }

    func tend(_ queue: any ServedQueue, on connection: any Connection) async {
        guard isTracked else { return }
        async let _ = LetterCollector(layout: queue.layout, runtime: runtime, collect: collectLetters).run(
            on: connection)
        await rescuer.run(for: queue, on: connection)
    }

    func hasJobsToCome() async -> Bool {
        guard isTracked else { return false }
        let countsSent = rescuer.isWatching
        return
            (try? await store.read { [queue] in
                try DueJobs.arePending(in: queue, countingSent: countsSent, $0)
            }) != false
    }

    func drain() async {
        await express.drain()
        await claims.drain()
        await completions.drain()
    }

    func close() {
        express.close()
        claims.close()
        journals.close()
        completions.close()
    }

    /// On a queue that Celery shares, a task that is left to Celery needs no row.
    private func tracks(_ job: any DeliveredJob) -> Bool {
        job.record.ticket != nil || (isTracked && !job.isLeftToCelery)
    }

    // MARK: Claiming

    func admit(_ job: any DeliveredJob) -> Answer<Admission> {
        guard tracks(job) else { return untracked.admit(job) }
        rescuer.noteArrival(of: job)
        return .later { await self.claim(job, needsPermit: true) }
    }

    func release(_ claim: Claim, of job: any DeliveredJob) {
        completions.submit(
            Completion(claim: claim, settlement: Settlement(.requeue), attempt: job.attempt, hasRun: false)
        ) { _ in }
    }

    private func claim(_ job: any DeliveredJob, needsPermit: Bool) async -> Admission {
        let (record, token) = (job.record, lastToken.withLock { exchange(&$0, with: $0 + 1) })
        if let claim = await express.start(record.ticket, token: token, attempt: job.attempt) {
            return .claimed(claim)
        }
        var request = ClaimRequest(
            id: job.id, ticket: record.ticket, attempt: job.attempt, token: token,
            readyAt: record.readyAt, isNew: !job.hasOwnID, mayTakeOver: job.isRedelivered,
            isReplay: record.isReplay, needsPermit: needsPermit
        ) { NewJob(job) }
        let size = record.ticket == nil ? job.delivery.envelope.body.count : 0
        var (permit, lapses) = (Permit?.none, 0)
        while let answer = await ask(&request, size: size) {
            switch answer {
            case .run(let claim, let new):
                if let start = (new ?? permit)?.start { _ = await job.wait(until: start) }
                // A store that is always this slow must not stop the queue, so a permit that keeps lapsing lasts longer.
                guard let held = new ?? permit,
                    runtime.uptime > held.start + held.life * (1 << min(max(lapses - 2, 0), 10)),
                    !Task.isCancelled
                else { return .claimed(claim) }
                (permit, lapses, request.needsPermit) = (nil, lapses + 1, true)
            case .wait(let new):
                guard await job.wait(until: new.start - request.lead) else { return .settle(.requeue) }
                (permit, request.needsPermit) = (new, false)
            case .settle(let disposition): return .settle(disposition)
            case .otherStore:
                return .halt(
                    "its message is from another store than \(store.mark.location); if that one is gone, move the jobs out and back with 'warren purge --to'"
                )
            }
        }
        return .settle(.requeue)
    }

    /// Returns `nil` as ``persist(_:)`` does.
    private func ask(_ request: inout ClaimRequest, size: Int) async -> ClaimAnswer? {
        // No permit lapses within a quick claim.
        request.lead = claimTime.withLock { $0 > .milliseconds(20) ? $0 * 2 : .zero }
        let askedAt = runtime.uptime
        defer {
            claimTime.withLock { $0 = min(max(runtime.uptime - askedAt, $0 * 0.95), Lines.lookahead / 2) }
        }
        return await persist { [request] () throws(WarrenError) in
            try await claims.answer(to: request, size: size)
        }
    }

    func add(_ entry: JournalEntry, toJournalOf job: any DeliveredJob) {
        journals.add(entry, to: job)
    }

    // MARK: Completing

    func commit(_ settlement: Settlement, of job: any DeliveredJob) -> Answer<Commit> {
        if let claim = job.claim { return .later { await self.complete(settlement, of: job, under: claim) } }
        // A suspect is convicted without a run, and so has no claim yet.
        guard case .deadLetter = settlement.disposition, tracks(job) else {
            return untracked.commit(settlement, of: job)
        }
        return .later { [self] in
            switch await claim(job, needsPermit: false) {
            case .claimed(let claim):
                job.note(claim)
                return await complete(settlement, of: job, under: claim)
            case .settle(let disposition): return .replaced(by: disposition)
            default: return .replaced(by: .requeue)
            }
        }
    }

    private func complete(_ settlement: Settlement, of job: any DeliveredJob, under claim: Claim) async
        -> Commit
    {
        await journals.finish(claim)
        let commit = await record(Completion(settlement, of: job, under: claim))
        guard case .done = commit else { return commit }
        for _ in settlement.followUps { job.count(.followUpPublished) }
        for _ in settlement.replies { job.count(.replySent) }
        // To the store, a suspect's copy is still the job's message.
        return settlement.filesSuspect ? await untracked.commit(settlement, of: job).value : .done
    }

    /// It ignores cancellation: an outcome is worth recording even when its channel has gone.
    private func record(_ completion: Completion) async -> Commit {
        if await express.record(completion) { return .done }
        let isOneStep =
            completion.followUps.count <= Step.rows
            && completion.followUps.inSteps(size: \.envelope.body.count).count <= 1
        if isOneStep, let first = try? await completions.seeThrough(completion, size: completion.size) {
            return first
        }
        return await runtime.spawn { [self] in
            await persist { () throws(WarrenError) in
                try await isOneStep
                    ? completions.answer(to: completion, size: completion.size) : recordInSteps(completion)
            }
            .flatMap { $0 } ?? .replaced(by: .requeue)
        }.value
    }

    private func recordInSteps(_ whole: Completion) async throws(WarrenError) -> Commit? {
        // Those that wait for others come last, so that what they wait for is there before them.
        let waits = whole.followUps.map { $0.placement.after != Prerequisite() }
        let jobs = [false, true].flatMap { last in zip(whole.followUps, waits).filter { $1 == last }.map(\.0)
        }
        var completion = whole
        (completion.followUps, completion.stagedFollowUps) = ([], jobs.count)
        while true {
            var (siblings, position) = (
                Intake.Siblings(groups: Set(jobs.compactMap { $0.placement.group.map { ScopedName($0) } })), 0
            )
            let wanted = Set(jobs.flatMap(\.placement.after.ids).map { ScopedName($0) })
            for step in jobs.inSteps(size: \.envelope.body.count) {
                guard !completions.isClosed else { throw ConfirmingPublisher.cancelled }
                let refusal = try await store.change(Set(step.map(\.layout.name)), runtime) {
                    [siblings, position] in
                    try FollowUps(gate: $0).stage(step, from: position, of: whole.claim, beside: siblings)
                }.value
                if let refusal { return .refused(refusal) }
                siblings.ids.formUnion(step.map { ScopedName($0.id) }.filter(wanted.contains))
                position += step.count
            }
            if let commit = try await completions.answer(to: completion, size: completion.size) {
                return commit
            }
        }
    }

    /// Returns `nil` only if the task is cancelled or the worker stops first.
    private func persist<Value>(_ call: () async throws(WarrenError) -> Value) async -> Value? {
        var backoff = Backoff(runtime)
        repeat {
            do { return try await call() } catch {
                if error.code == .cancelled { return nil }
                if error.code != .unavailable { heartbeat.hear(of: error) }
            }
        } while await runtime.sleep(for: backoff.next())
        return nil
    }
}

extension Completion {
    fileprivate init(_ settlement: Settlement, of job: any DeliveredJob, under claim: Claim) {
        self.init(claim: claim, settlement: settlement, attempt: job.attempt, hasRun: job.hasRun)
        hasBegunStep = job.hasBegunStep
        progress = job.fractionCompleted.map { Int($0 * 1000) }
        if settlement.comesAgain {
            copy = NewJob(job.copy(after: settlement.disposition), to: job.layout).envelope
        }
        if settlement.acks, !settlement.filesSuspect { self.job = { NewJob(job) } }
        // A run that is repeated after a restore may find the follow-ups of the first, and knows them by their uids.
        followUps = exchange(&self.settlement.followUps, with: []).enumerated().map { index, message in
            var followUp = NewJob(message)
            followUp.uid = claim.uid &+ (index + 1) &* 0x1E37_79B9_7F4A_7C15
            return followUp
        }
    }
}
