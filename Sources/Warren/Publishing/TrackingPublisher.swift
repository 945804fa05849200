import WarrenSupport

/// Publishes through a store. A job is stored once its row is committed, and is then sent if it may go.
final class TrackingPublisher: PublishTarget {
    private enum Answer {
        case stored(original: String?)
        case refused(String)
    }

    /// How long a publish waits for the broker, so that its job is normally in the queue when it returns.
    private static let brokerPatience = Duration.seconds(1)
    private static let queueRefresh = Duration.seconds(5)

    let store: Store
    let runtime: any Runtime
    let lookup: JobLookup
    private let sender: DispatchSender
    private let monitor: Monitor
    private let additions: Batcher<NewJob, (answer: Answer, sent: Promise<Void>)>
    private let queueLookups: Batcher<String, Bool>
    private let tracked = Locked<[String: (isTracked: Bool, readAt: Duration)]>([:])

    init(store: Store, publisher: ConfirmingPublisher, settings: PublisherSettings, monitor: Monitor) {
        let (runtime, sender) = (
            publisher.runtime,
            DispatchSender(store: store, publisher: publisher, declares: settings.declares, log: settings.log)
        )
        (self.store, self.runtime, self.sender, self.monitor, lookup) = (
            store, runtime, sender, monitor, JobLookup(store, runtime: runtime)
        )
        queueLookups = Batcher(runtime) { names throws(WarrenError) in
            let untracked = try await store.read { try QueueRecord.read(names, in: $0) }.filter {
                !$0.isTracked
            }.map(\.name)
            return names.map { !untracked.contains($0) }
        }
        additions = Batcher(runtime) { jobs throws(WarrenError) in
            // What an application has committed to the outbox was published before these.
            if jobs.contains(where: { !$0.placement.isEmpty }) { try await store.takeOutbox(runtime) }
            let (answers, dispatches) = try await store.change(runtime, sends: true) {
                try Self.add(jobs, through: $0)
            }
            let sent = Promise<Void>(runtime)
            let timer = runtime.schedule(after: Self.brokerPatience) { sent.fulfill(()) }
            sender.send(dispatches) {
                timer.cancel()
                sent.fulfill(())
            }
            return answers.map { ($0, sent) }
        }
    }

    /// The last answer stands while a new one is fetched, so that an untracked queue does not need the store.
    func tracks(_ queue: String, timeout: Duration) async throws(WarrenError) -> Bool {
        let now = runtime.uptime
        @Sendable func remember(_ isTracked: Bool) {
            tracked.withLock { known in
                if known.count >= 10_000 { known = [:] }
                known[queue] = (isTracked, now)
            }
        }
        guard let (isTracked, readAt) = tracked.withLock({ $0[queue] }) else {
            let isTracked = try await queueLookups.answer(to: queue, timeout: timeout)
            remember(isTracked)
            return isTracked
        }
        if now - readAt > Self.queueRefresh {
            remember(isTracked)
            queueLookups.submit(queue, timeout: Self.queueRefresh) { _ = $0.map(remember) }
        }
        return isTracked
    }

    func add(_ message: OutgoingMessage, timeout: Duration, completion: @escaping PublishCompletion) -> Int {
        let job = message.asNewJob
        return additions.submit(job, size: job.envelope.body.count, timeout: timeout) {
            [self, queue = job.layout.name] result in
            switch result {
            case .success((.stored(let original), let sent)):
                if original != nil { monitor.emit(Event(.duplicatePublished, queue: queue)) }
                runtime.spawn {
                    await sent.value(onCancel: {})
                    completion(nil, original)
                }
            case .success((.refused(let reason), _)):
                fail(WarrenError(.invalidMessage, "cannot publish the job: \(reason)"), in: queue, completion)
            case .failure(let error): fail(error, in: queue, completion)
            }
        }
    }

    func withdraw(includingSent: Bool, where isAffected: (_ token: Int) -> Bool) {
        additions.withdraw(includingInFlight: includingSent, where: isAffected)
    }

    /// Changes jobs, and waits a while for the broker to have those that this lets through.
    func change<Value: Sendable>(isAlone: Bool = false, _ body: @escaping @Sendable (Gate) throws -> Value)
        async throws(WarrenError)
        -> Value
    {
        let (value, dispatches) = try await store.change(runtime, sends: true, isAlone: isAlone, body)
        sender.send(dispatches)
        if !dispatches.isEmpty { await sender.drain(timeout: Self.brokerPatience * 3) }
        return value
    }

    var isSending: Bool { !sender.isIdle }

    func drain(timeout: Duration) async {
        await additions.drain()
        await sender.drain(timeout: min(timeout, Dispatch.patience / 2))
    }

    func close() {
        additions.close()
        queueLookups.close()
        sender.close()
    }

    private func fail(_ error: WarrenError, in queue: String, _ completion: PublishCompletion) {
        monitor.emit(Event(.publishStarted, queue: queue))
        monitor.emit(Event(.publishFailed, queue: queue, reason: error.reason))
        completion(error.endingPublish(mayHaveBeenStored: error.mayHaveBeenStored), nil)
    }

    /// After a commit whose answer was lost, a job finds its own row, and is no duplicate.
    private static func add(_ jobs: [NewJob], through gate: Gate) throws -> [Answer] {
        let intake = Intake(gate)
        try intake.prepare(for: jobs)
        let answers = try jobs.map { job -> Answer in
            if let refusal = try intake.refusal(of: [job]) { return .refused(refusal) }
            guard case .duplicate(let first) = try intake.add(job), first.uid != job.uid else {
                return .stored(original: nil)
            }
            return .stored(original: first.id)
        }
        try intake.finish()
        return answers
    }
}
