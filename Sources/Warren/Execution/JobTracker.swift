import WarrenAMQP
import WarrenSupport

/// A worker's two calls to its store for each job: the claim before it runs, and the completion before its ack.
///
/// Both wait for as long as the store is away. The calls of jobs that run together share transactions.
final class JobTracker: Sendable {
    let store: Store
    let jobs: Jobs
    let sender: DispatchSender
    /// Tells this run of the worker from any other with its id.
    let process = Int.random(in: 1..<1 << 53)

    private let runtime: any Runtime
    private let claims: Batcher<ClaimRequest, ClaimAnswer>
    private let completions: Batcher<Completion, CompletionAnswer>
    private let lastToken = Locked(Int.random(in: 1..<1 << 52))
    /// The last error that was not an outage, until somebody takes it to report.
    private let refusal = Locked<WarrenError?>(nil)

    /// `nil` if the worker has no store.
    init?(_ settings: WorkerSettings, publisher: ConfirmingPublisher) {
        var own = PublisherSettings(broker: settings.broker)
        (own.store, own.log, own.declares) = (settings.store, settings.log, settings.queueDefaults.declares)
        guard let store = settings.store, let jobs = try? Jobs(own) else { return nil }
        let (runtime, worker) = (settings.broker.runtime, (settings.id, process))
        let sender = DispatchSender(
            store: store, publisher: publisher, declares: own.declares, log: settings.log, lag: .seconds(1))
        (self.store, self.jobs, self.sender, self.runtime) = (store, jobs, sender, runtime)
        claims = Batcher(runtime) { requests throws(WarrenError) in
            let (answers, dispatches) = try await store.change(runtime, sends: true) {
                try Claims(gate: $0, store: store.knownID, worker: worker).answer(requests)
            }
            sender.send(dispatches)
            return answers
        }
        completions = Batcher(runtime) { completions throws(WarrenError) in
            let (answers, dispatches) = try await store.change(runtime, sends: true) {
                try Completions(gate: $0).record(completions)
            }
            sender.send(dispatches)
            return answers
        }
    }

    func takeRefusal() -> WarrenError? {
        refusal.withLock { $0.take() }
    }

    func drain(timeout: Duration) async {
        let deadline = runtime.uptime + timeout
        await claims.drain(timeout: timeout)
        await completions.drain(timeout: deadline - runtime.uptime)
        await sender.drain(timeout: deadline - runtime.uptime)
    }

    func close() {
        claims.close()
        completions.close()
        sender.close()
    }

    // MARK: Claiming

    /// Cancelling the task ends the wait. With `takesPermit`, it also waits for the queue's rate.
    func claim(_ job: JobOperation, takesPermit: Bool = true) async -> Admission {
        var request = ClaimRequest(job, token: lastToken.withLock { exchange(&$0, with: $0 + 1) })
        request.needsPermit = takesPermit
        var (permit, lapses) = (Permit?.none, 0)
        while let answer = await persist({ () throws(WarrenError) in
            try await claims.answer(to: request, size: request.size)
        }) {
            switch answer {
            case .run(let claim, let new):
                // A store that is always this slow must not stop the queue, so a permit that keeps lapsing lasts longer.
                guard let held = new ?? permit,
                    runtime.uptime > held.start + held.life * (1 << min(max(lapses - 2, 0), 10)),
                    !Task.isCancelled
                else { return .claimed(claim) }
                (permit, lapses, request.needsPermit) = (nil, lapses + 1, true)
            case .wait(let new):
                guard await job.queue.pacer.wait(until: new.start) else { return .settle(.requeue) }
                (permit, request.needsPermit) = (new, false)
            case .putOff: return .settle(.leaveToStore)
            case .drop(let reason): return .settle(.drop(reason: reason))
            case .rejected(let error): return .settle(.reject(error: error))
            case .cancelled: return .settle(.cancel)
            case .otherStore: return .halt("its message is from another store than \(store)")
            }
        }
        return .settle(.requeue)
    }

    /// Gives back a claim whose job will not start.
    func release(_ claim: Claim, of job: JobOperation) {
        completions.submit(Completion(claim: claim, queue: job.queue.layout.name, attempts: job.attempt - 1))
        { _ in }
    }

    // MARK: Completing

    /// Returns `nil` only if the worker stops first. It ignores cancellation: an outcome is worth recording even when
    /// its channel has gone.
    func complete(_ completion: Completion) async -> CompletionAnswer? {
        let first = await withCheckedContinuation { continuation in
            completions.submit(completion, size: completion.size) {
                continuation.resume(returning: try? $0.get())
            }
        }
        if let first { return first }
        return await runtime.spawn { [self] in
            await persist { () throws(WarrenError) in
                try await completions.answer(to: completion, size: completion.size)
            }
        }.value
    }

    private func persist<Answer>(_ call: () async throws(WarrenError) -> Answer) async -> Answer? {
        var backoff = Backoff(runtime)
        repeat {
            do { return try await call() } catch {
                if error.code == .cancelled { return nil }
                if error.code != .unavailable { refusal.withLock { $0 = error } }
            }
        } while await runtime.sleep(for: backoff.next())
        return nil
    }
}

extension ClaimRequest {
    fileprivate init(_ job: JobOperation, token: Int) {
        let (record, envelope) = (job.metadata.record, job.delivery.envelope)
        self.init(
            id: job.id, layout: job.queue.layout, ticket: record.ticket, readyAt: record.readyAt,
            attempt: job.attempt, token: token,
            isNew: job.metadata.id == nil, mayTakeOver: job.delivery.isRedelivered || job.suspect != nil,
            isReplay: record.isReplay, size: record.ticket == nil ? envelope.body.count : 0
        ) { NewJob(job) }
    }
}

extension NewJob {
    /// A delivered job as the store would keep it.
    fileprivate init(_ job: JobOperation) {
        var record = job.metadata.record
        let ticket = record.ticket.take()
        record.suspicion = nil
        self.init(
            job.queue.format.copy(
                of: job.delivery.envelope, id: job.id, record: record, frameSize: job.channel.frameSize),
            to: job.queue.layout)
        uid = job.claim?.uid ?? ticket?.uid ?? uid
        if let key = ticket?.uniqueKey { placement.unique = .key(key) }
    }
}

extension Completion {
    /// What a plan comes to for a tracked job. All of its writes but a suspect's copy become rows.
    init(_ plan: SettlementPlan, of job: JobOperation, under claim: Claim) throws(WarrenError) {
        let layout = job.queue.layout
        self.init(claim: claim, queue: layout.name, attempts: job.attempt)
        self.job = { NewJob(job) }
        (error, progress) = (plan.reason, job.fractionCompleted.map { Int($0 * 1000) })
        switch plan.disposition {
        case .succeed: (ending, run, result) = (.finished(.succeeded), "succeeded", job.output?.reply)
        case .discard: (ending, run) = (.finished(.discarded), "discarded")
        case .cancel: (ending, run, error) = (.finished(.cancelled), "cancelled", "it was cancelled")
        case .deadLetter: (ending, run) = (.finished(.dead), "failed")
        case .expire: (ending, attempts) = (.finished(.dead), job.attempt - 1)
        case .retry: run = "failed"
        case .snooze: (run, attempts) = ("snoozed", job.attempt - 1)
        default: (run, attempts) = (job.startedAt == nil ? nil : "interrupted", job.attempt - 1)
        }
        for write in plan.writes {
            switch write {
            case .followUps(let list):
                do {
                    followUps = try list.map { followUp throws(WarrenError) in
                        try OutgoingMessage(
                            followUp.message, to: followUp.layout, when: followUp.when,
                            at: job.queue.runtime.date
                        ).asNewJob
                    }
                    // A run that is repeated after a restore may find the follow-ups of the first.
                    for index in followUps.indices {
                        followUps[index].uid = claim.uid &+ (index + 1) &* 0x1E37_79B9_7F4A_7C15
                    }
                } catch { throw WarrenError(error.code, "cannot publish a follow-up: \(error.reason)") }
            case .copy(let copy, to: layout.name):
                ending = .again(
                    NewJob(copy, to: layout).envelope, as: error == nil ? .waiting : .retrying,
                    after: plan.delay ?? .zero)
            case .copy(let letter, to: layout.dead):
                messages.append(LooseMessage(envelope: letter, layout: layout, target: layout.dead))
            case .copy: break
            case .reply(let reply):
                messages.append(
                    LooseMessage(
                        envelope: reply.envelope, layout: layout, target: reply.route.queue, isReply: true))
            }
        }
    }
}
