import Warren
import WarrenAMQP
import WarrenSupport

/// Publishes through a store. Each queue's jobs share transactions of their own, so that no queue waits for another.
final class SQLIntake: StoreIntake {
    private enum Answer {
        case stored(original: String?)
        case refused(String)
    }

    /// The messages of one transaction, on their way to the broker.
    private struct Sending {
        /// What is to be called once they are there. From then on it is `nil`.
        private let waiting = Locked<[@Sendable () -> Void]?>([])

        func then(_ work: @escaping @Sendable () -> Void) {
            if waiting.withLock({ $0?.append(work) }) == nil { work() }
        }

        func end() {
            for work in waiting.withLock({ $0.take() }) ?? [] { work() }
        }
    }

    private typealias Additions = Batcher<NewJob, (answer: Answer, sent: Sending)>

    private let store: SQLStore
    private let sender: DispatchSender
    private let link: BrokerLink
    private let queues: TrackedQueues
    private let additions = Locked<(byQueue: [String: Additions], isClosed: Bool)>(([:], false))

    var runtime: any Runtime { link.runtime }
    var isSending: Bool { !sender.isIdle }
    private var allAdditions: [Additions] { additions.withLock { Array($0.byQueue.values) } }

    init(store: SQLStore, sender: DispatchSender, _ link: BrokerLink) {
        (self.store, self.sender, self.link, queues) = (
            store, sender, link, TrackedQueues(store: store, link)
        )
    }

    func tracks(_ queue: String, timeout: Duration) async throws(WarrenError) -> Bool {
        try await queues.contain(queue, timeout: timeout)
    }

    func makeGroup(_ id: String) async throws(WarrenError) {
        try await store.write { try Groups(sql: $0).add([(id, 0)]) }
    }

    func add(_ message: OutgoingMessage, timeout: Duration, completion: @escaping PublishCompletion) -> Int {
        let (job, queue) = (NewJob(message), message.layout.name)
        return additions(to: queue).submit(job, size: job.envelope.body.count, timeout: timeout) {
            [self] result in
            switch result {
            case .success((.stored(let original), let sent)):
                if original != nil { link.monitor.emit(Event(.duplicatePublished, queue: queue)) }
                sent.then { completion(nil, original) }
            case .success((.refused(let reason), _)):
                fail(WarrenError(.invalidMessage, "cannot publish the job: \(reason)"), in: queue, completion)
            case .failure(let error): fail(error, in: queue, completion)
            }
        }
    }

    func withdraw(includingSent: Bool, where isAffected: (_ token: Int) -> Bool) {
        for batcher in allAdditions { batcher.withdraw(includingInFlight: includingSent, where: isAffected) }
    }

    func drain(timeout: Duration) async {
        for batcher in allAdditions { await batcher.drain() }
        await sender.drain(timeout: min(timeout, Step.patience / 2))
    }

    func close() {
        additions.withLock { $0.isClosed = true }
        for batcher in allAdditions { batcher.close() }
        queues.close()
        sender.close()
    }

    private func additions(to queue: String) -> Additions {
        let (batcher, isClosed) = additions.withLock { state in
            if let known = state.byQueue[queue] { return (known, state.isClosed) }
            // A publisher that names ever new queues must not remember them all.
            if state.byQueue.count >= 10_000 { state.byQueue = state.byQueue.filter { !$1.isEmpty } }
            let new = Additions(runtime, log: link.log) {
                [store, sender, runtime, queues] jobs throws(WarrenError) in
                try await Self.add(jobs, to: queue, in: store, sender, runtime, sends: !queues.hasWrongBroker)
            }
            state.byQueue[queue] = new
            return (new, state.isClosed)
        }
        if isClosed { batcher.close() }
        return batcher
    }

    private static func add(
        _ jobs: [NewJob], to queue: String, in store: SQLStore, _ sender: DispatchSender,
        _ runtime: any Runtime, sends: Bool
    )
        async throws(WarrenError) -> [(answer: Answer, sent: Sending)]
    {
        // What an application has committed to the outbox was published before these.
        if jobs.contains(where: { !$0.placement.isEmpty }) { try await store.takeOutbox(runtime) }
        let (answers, dispatches) = try await store.change([queue], runtime, sends: sends) { gate in
            let intake = Intake(gate)
            try intake.prepare(for: jobs)
            let answers = try jobs.map { job -> Answer in
                if let refusal = try intake.refusal(of: [job]) { return .refused(refusal) }
                // After a commit whose answer was lost, a job finds its own row, and is no duplicate.
                guard case .duplicate(let first) = try intake.add(job), first.uid != job.uid else {
                    return .stored(original: nil)
                }
                return .stored(original: first.id)
            }
            try intake.finish()
            return answers
        }
        let sent = Sending()
        let timer = runtime.schedule(after: TrackedQueues.brokerPatience) { runtime.spawn { sent.end() } }
        sender.send(dispatches) {
            timer.cancel()
            runtime.spawn { sent.end() }
        }
        return answers.map { ($0, sent) }
    }

    private func fail(_ error: WarrenError, in queue: String, _ completion: PublishCompletion) {
        link.monitor.emit(Event(.publishStarted, queue: queue))
        link.monitor.emit(Event(.publishFailed, queue: queue, reason: error.reason))
        completion(error.endingPublish(mayHaveBeenStored: error.mayHaveBeenStored), nil)
    }
}
