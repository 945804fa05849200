import Foundation
import WarrenAMQP
import WarrenSupport

/// Carries the messages that matter only now: the reports of workers, and the commands that they are given.
///
/// It needs a connection of its own, because a broker in alarm stops reading from any that publishes.
final class FleetChannel: Sendable {
    /// Far more than a worker with a hundred queues needs.
    static let largestMessage = 1 << 20
    private static let patience = Duration.seconds(5)

    let session: BrokerSession
    private let channel: any Channel
    private let unconfirmed: Awaitable<Int>

    init(on session: BrokerSession, runtime: any Runtime, log: Log) async throws(TransportError) {
        try await Declarer.on(session.connection, log: log) { declarer throws(TransportError) in
            try await declarer.declareFleet()
        }
        let unconfirmed = Awaitable(0, runtime: runtime)
        channel = try await session.connection.openChannel { event in
            if case .receipts(let receipts) = event { unconfirmed.update { $0 -= receipts.count } }
            if case .closed(let error) = event { session.fail(error) }
        }
        try await channel.request(.selectConfirms)
        (self.session, self.unconfirmed) = (session, unconfirmed)
    }

    var unconfirmedCount: Int { unconfirmed.read { $0 } }

    /// Passes on the bodies sent to `exchange` from now on, on a thread that must not be blocked.
    /// Call this before the first `send`, after which an alarm would hold it up.
    func listen(to exchange: FleetExchange, _ hear: @escaping @Sendable (Data) -> Void)
        async throws(TransportError)
    {
        // A virtual host's default kind can be quorum, which cannot be exclusive. The limits bound what a listener
        // that has frozen costs the broker.
        let arguments: FieldTable = [
            "x-queue-type": .string("classic"), "x-max-length": .int(10_000), "x-message-ttl": .int(10_000),
        ]
        let queue = "\(exchange.rawValue).\(JobID.make())"
        let setup: [Request] = [
            .declareExclusiveQueue(queue, arguments: arguments),
            .bind(queue: queue, exchange: exchange.rawValue, key: "", arguments: [:]),
        ]
        try await session.listen(on: queue, after: setup) { envelope in
            if envelope.body.count <= Self.largestMessage { hear(envelope.body) }
        }
    }

    func send(_ message: some Encodable, to exchange: FleetExchange) {
        var envelope = Envelope(body: (try? JSONEncoder().encode(message)) ?? Data())
        envelope.contentType = "application/json"
        unconfirmed.update { $0 += 1 }
        channel.publish([
            Publication(token: 0, exchange: exchange.rawValue, routingKey: "", envelope: envelope)
        ])
    }

    /// Returns the broker's alarm, if it has one. It tells only those who publish.
    func probe() async throws(TransportError) -> String? {
        if session.alarm == nil, unconfirmedCount == 0 { send(["probe": true], to: .reports) }
        await awaitAnswer(timeout: Self.patience)
        if let loss = session.loss { throw loss }
        let alarm = session.alarm
        guard alarm != nil || unconfirmedCount == 0 else {
            throw TransportError(.unavailable, "the broker did not answer in \(Self.patience.text)")
        }
        return alarm
    }

    /// Waits until the broker has taken what was sent, or has said why it will not.
    func awaitAnswer(timeout: Duration) async {
        await race(
            { await self.unconfirmed.wait(timeout: timeout) { $0 == 0 } },
            { await self.session.wait { $0.alarm != nil || $0.loss != nil } })
    }
}
