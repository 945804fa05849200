import WarrenAMQP
import WarrenSupport

extension BrokerSession {
    /// Passes on a queue's messages as they arrive, once `setup` has declared it.
    /// The session fails if they stop coming. `receive` must not block.
    func listen(
        on queue: String, after setup: [Request], priority: Int = 0,
        _ receive: @escaping @Sendable (Envelope) -> Void
    ) async throws(TransportError) {
        let consuming = Locked<(any Channel)?>(nil)
        let channel = try await connection.openChannel { [self] event in
            guard let channel = consuming.withLock({ $0 }) else { return }
            switch event {
            case .deliveries(let deliveries):
                for delivery in deliveries {
                    channel.ack(delivery.tag)
                    receive(delivery.envelope)
                }
            case .consumerCancelled:
                fail(TransportError(.unavailable, "the queue '\(queue)' was deleted"))
            case .closed(let error):
                consuming.withLock { $0 = nil }
                fail(error)
            case .receipts:
                break
            }
        }
        for request in setup { try await channel.request(request) }
        try await channel.request(.prefetch(1000))
        consuming.withLock { $0 = channel }
        try await channel.request(.consume(queue: queue, consumer: 1, priority: priority))
    }
}
