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
        let parcel: Parcel
        do { parcel = try self.parcel(message, to: queue, when: when) } catch { throw PublishError(error) }
        try await courier.send(parcel, timeout: settings.confirmTimeout)
        return parcel.envelope.messageID ?? ""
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
        return Parcel(envelope, to: queue, of: layout, after: try when.delay(on: settings.broker.clock))
    }

    private func publish<Item>(
        _ items: some Sequence<Item>, to queue: String, when: StartTime,
        message: (Item) throws(WarrenError) -> Message
    ) async throws(PublishError) {
        let batch = makeBatch()
        do {
            for item in items {
                guard await batch.add(try parcel(message(item), to: queue, when: when)) else { break }
            }
        } catch {
            batch.stop(error)
        }
        try await batch.finish()
    }
}
