import Foundation
import WarrenAMQP

/// Puts jobs in queues. A publish that returns has been routed, stored and confirmed.
///
/// Share one publisher: it connects when first used, reconnects by itself, and sends the jobs of all its
/// callers without waiting for one confirmation before the next job.
public final class Publisher: Sendable {
    private let settings: PublisherSettings
    private let courier: Courier

    /// Creates a publisher. It does not connect yet.
    public init(_ settings: PublisherSettings) {
        self.settings = settings
        courier = Courier(
            broker: settings.broker, name: "warren publisher \(WorkerSettings.processID)", log: settings.log)
    }

    deinit {
        Task { [courier] in await courier.close(timeout: .seconds(1)) }
    }

    /// Publishes a job, and returns its id.
    @discardableResult
    public func publish(
        _ job: some Job, to queue: String, id: String? = nil, when: StartTime = .now
    ) async throws(PublishError) -> String {
        let message: Message
        do { message = try Message(job, id: id) } catch { throw PublishError(error) }
        return try await publish(message, to: queue, when: when)
    }

    /// Publishes a message, and returns its id.
    @discardableResult
    public func publish(
        _ message: Message, to queue: String, when: StartTime = .now
    ) async throws(PublishError) -> String {
        var message = message
        var id = message.id ?? JobID.make()
        message.id = id
        var isStored = false
        do {
            try await settings.middleware[...].run(message, to: queue) { message in
                id = message.id ?? id
                try await courier.send(
                    parcel(message, to: queue, when: when), timeout: settings.confirmTimeout)
                isStored = true
            }
        } catch {
            throw error as? PublishError
                ?? PublishError(WarrenError(middleware: error), mayHaveBeenStored: isStored)
        }
        return id
    }

    /// Publishes jobs in order, reading ahead only a little. It stops at the first failure, which says how
    /// far it got.
    public func publish(
        contentsOf jobs: some Sequence<some Job>, to queue: String, when: StartTime = .now
    ) async throws(PublishError) {
        try await publish(jobs, to: queue, when: when) { job throws(WarrenError) in try Message(job) }
    }

    /// Publishes messages in order, reading ahead only a little. It stops at the first failure, which says
    /// how far it got.
    public func publish(
        contentsOf messages: some Sequence<Message>, to queue: String, when: StartTime = .now
    ) async throws(PublishError) {
        try await publish(messages, to: queue, when: when) { $0 }
    }

    /// The publisher's metrics as they stand.
    public var metrics: [Metric] {
        courier.monitor.totals { Metric.ofPublishing($0, queues: $0.queues) }
    }

    /// The publisher's events from now until it is closed. Each call gives a stream of its own, which keeps
    /// the newest 65,536 events if its reader falls behind.
    public func events() -> AsyncStream<Event> {
        courier.monitor.events()
    }

    /// Waits for the publishes under way, then closes the connection. Later publishes throw.
    public func close() async {
        await courier.drain()
        await courier.close(timeout: .seconds(1))
    }

    package func makeBatch() -> Batch {
        Batch(courier: courier, timeout: settings.confirmTimeout, clock: settings.broker.clock)
    }

    /// Checks everything that the broker would hang up over.
    package func parcel(_ message: Message, to queue: String, when: StartTime) throws(WarrenError) -> Parcel {
        try QueueLayout.validate(queue)
        let envelope = message.envelope.fresh()
        if let flaw = envelope.flaw { throw WarrenError(.invalidMessage, "cannot publish the job: \(flaw)") }
        let layout = QueueLayout(name: queue, kind: settings.queueKind, declares: settings.declares)
        let now = settings.broker.clock.date
        return Parcel(envelope, to: queue, of: layout, at: now, after: try when.delay(from: now))
    }

    private func publish<Item>(
        _ items: some Sequence<Item>, to queue: String, when: StartTime,
        message: (Item) throws(WarrenError) -> Message
    ) async throws(PublishError) {
        let batch = makeBatch()
        await withDiscardingTaskGroup { group in
            do throws(WarrenError) {
                for item in items {
                    let message = try message(item)
                    if settings.middleware.isEmpty {
                        _ = await batch.add(try parcel(message, to: queue, when: when))
                    } else {
                        await add(message, to: batch, queue: queue, when: when, in: &group)
                    }
                    if batch.hasFailed { break }
                }
            } catch {
                batch.stop(error)
            }
        }
        try await batch.finish()
    }

    /// Middleware waits for its confirmation, so each message needs a task. This returns once the message
    /// has its place in the batch, which keeps the order and bounds the tasks.
    private func add(
        _ message: Message, to batch: Batch, queue: String, when: StartTime,
        in group: inout DiscardingTaskGroup
    ) async {
        let hasPlace = Watched(false, clock: settings.broker.clock)
        group.addTask { [self] in
            var message = message
            message.id = message.id ?? JobID.make()
            do {
                try await settings.middleware[...].run(message, to: queue) { message in
                    let answer = Watched<PublishError??>(nil, clock: settings.broker.clock)
                    let isAdded = await batch.add(try parcel(message, to: queue, when: when)) { error in
                        answer.update { $0 = .some(error) }
                    }
                    hasPlace.update { $0 = true }
                    guard isAdded, await answer.wait(until: { $0 != nil }) else {
                        throw PublishError(Courier.cancelled)
                    }
                    if let error = answer.read({ $0 ?? nil }) { throw error }
                }
            } catch {
                batch.stop((error as? PublishError)?.cause ?? WarrenError(middleware: error))
            }
            hasPlace.update { $0 = true }
        }
        if await !hasPlace.wait(until: { $0 }) { batch.stop(Courier.cancelled) }
    }
}

extension WarrenError {
    fileprivate init(middleware error: any Error) {
        self = error as? WarrenError ?? WarrenError(.refused, "a middleware threw: \(error)")
    }
}
