import WarrenAMQP
import WarrenSupport

/// The queues to which a publisher's replies come, and the calls that wait for them.
///
/// A queue keeps its replies while its caller reconnects or the broker restarts, and expires if the caller dies. It is a
/// classic queue, since a quorum queue is slow to make. So its node may be down, and RabbitMQ 4 then takes a minute to
/// say so. Each connection therefore makes a new one, and the last is read over a connection of its own.
final class ReplyQueue: Sendable {
    typealias Answer = Promise<Result<Envelope, WarrenError>>

    /// For how long a queue outlasts its caller's connection.
    static let expiry = Duration.seconds(600)
    private static let prefix = "warren.reply."

    private let broker: Broker
    private let format: JobFormat
    private let address = Locked((name: prefix + JobID.make(), isUsed: false))
    /// By correlation id, with the queues that each has been sent with.
    private let calls = Locked<[String: (answer: Answer, queues: Set<String>)]>([:])
    /// Counts the calls that have ended.
    private let endings: Awaitable<Int>

    private var runtime: any Runtime { broker.runtime }

    init(broker: Broker, format: JobFormat) {
        (self.broker, self.format, endings) = (broker, format, Awaitable(0, runtime: broker.runtime))
    }

    var name: String { address.withLock { $0.name } }
    var hasCalls: Bool { calls.withLock { !$0.isEmpty } }

    func expect(_ correlationID: String, in answer: Answer) {
        calls.withLock { $0[correlationID] = (answer, []) }
    }

    func forget(_ correlationID: String) {
        calls.withLock { $0[correlationID] = nil }
        endings.update { $0 += 1 }
    }

    func failAll(_ error: WarrenError) {
        for call in calls.withLock({ Array($0.values) }) { call.answer.fulfill(.failure(error)) }
    }

    /// A call as it is to be sent now. It may have been made when there was another queue.
    func readdress(_ call: Publication) -> Publication {
        guard call.envelope.replyTo?.hasPrefix(Self.prefix) == true else { return call }
        var envelope = call.envelope
        let name = name
        envelope.replyTo = name
        calls.withLock { _ = $0[envelope.correlationID ?? ""]?.queues.insert(name) }
        return Publication(
            token: call.token, exchange: call.exchange, routingKey: call.routingKey, envelope: envelope)
    }

    /// If the replies stop coming, the session fails, and the next one listens again.
    func listen(on session: BrokerSession) async throws(TransportError) {
        let (former, name) = address.withLock { address in
            let former = address.isUsed ? address.name : nil
            address = (former == nil ? address.name : Self.prefix + JobID.make(), true)
            return (former, address.name)
        }
        if let former, isAwaited(former) { runtime.spawn { await self.drain(former) } }
        let arguments: FieldTable = [
            "x-queue-type": .string("classic"), "x-expires": .int(Self.expiry.milliseconds),
        ]
        do {
            try await session.listen(on: name, after: [.declareQueue(name, arguments: arguments)], receive)
        } catch {
            // So that a user who may not read leaves one queue behind, and not one for each call.
            if !error.isTransient { address.withLock { $0.isUsed = false } }
            throw error
        }
    }

    /// Has the present queue go now, if the broker answers in time.
    func delete(on connection: any Connection, timeout: Duration) async {
        await Self.delete(name, on: connection, timeout: timeout)
    }

    @Sendable private func receive(_ reply: Envelope) {
        guard let last = format.unpack(reply: reply) else { return }
        calls.withLock { $0[reply.correlationID ?? ""] }?.answer.fulfill(.success(last))
    }

    private func isAwaited(_ queue: String) -> Bool {
        calls.withLock { $0.values.contains { $0.queues.contains(queue) } }
    }

    /// Reads a former queue for as long as any call waits on it.
    private func drain(_ queue: String) async {
        var (backoff, priority) = (Backoff(runtime), 0)
        repeat {
            // The broker may still take an earlier connection for alive, and must give that nothing more.
            priority += 1
            do throws(WarrenError) {
                try await BrokerSession.with(broker, name: BrokerSession.readerName) {
                    session throws(TransportError) in
                    try await session.listen(on: queue, after: [], priority: priority, receive)
                    await race(
                        { await self.waitUntilUnneeded(queue) }, { await session.wait { $0.loss != nil } })
                    if !isAwaited(queue) {
                        await Self.delete(queue, on: session.connection, timeout: .seconds(1))
                    }
                }
            } catch {
                if error.code == .notFound { return }
            }
        } while await isAwaited(queue) ? runtime.sleep(for: backoff.next()) : false
    }

    private func waitUntilUnneeded(_ queue: String) async {
        while case let seen = endings.read({ $0 }), isAwaited(queue),
            await endings.wait(until: { $0 != seen })
        {}
    }

    private static func delete(_ queue: String, on connection: any Connection, timeout: Duration) async {
        _ = try? await RequestChannel.on(connection, patience: timeout) { requests throws(TransportError) in
            try await requests.send(.deleteQueue(queue))
        }
    }
}
