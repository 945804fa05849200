import WarrenAMQP
import WarrenSupport

/// The queue to which a publisher's replies come, and the calls that wait for them.
///
/// It keeps its replies while its caller reconnects or the broker restarts, and expires if the caller dies. It is a
/// classic queue, since a quorum queue is slow to make. So if its node is down, the caller takes another.
final class ReplyQueue: Sendable {
    typealias Answer = Promise<Result<Envelope, WarrenError>>

    /// For how long it outlasts its caller's connection.
    static let expiry = Duration.seconds(600)
    private static let prefix = "warren.reply."
    /// These take about a second, in which a queue that is only starting has started.
    private static let mostRefusals = 4

    private let address = Locked((name: prefix + JobID.make(), refusals: 0))
    private let connections = Locked(0)
    /// By correlation id.
    private let calls = Locked<[String: Answer]>([:])

    private let format: JobFormat

    init(format: JobFormat) {
        self.format = format
    }

    var name: String { address.withLock { $0.name } }
    var hasCalls: Bool { calls.withLock { !$0.isEmpty } }

    func expect(_ correlationID: String, in answer: Answer) {
        calls.withLock { $0[correlationID] = answer }
    }

    func forget(_ correlationID: String) {
        calls.withLock { $0[correlationID] = nil }
    }

    func failAll(_ error: WarrenError) {
        for answer in calls.withLock({ Array($0.values) }) { answer.fulfill(.failure(error)) }
    }

    /// A call as it is to be sent now. It may have been made when the queue had another name.
    func readdress(_ call: Publication) -> Publication {
        guard let replyTo = call.envelope.replyTo, replyTo.hasPrefix(Self.prefix), replyTo != name else {
            return call
        }
        var envelope = call.envelope
        envelope.replyTo = name
        return Publication(
            token: call.token, exchange: call.exchange, routingKey: call.routingKey, envelope: envelope)
    }

    /// If the replies stop coming, the session fails, and the next one listens again.
    func listen(on session: BrokerSession, log: Log) async throws(TransportError) {
        let name = name
        let arguments: FieldTable = [
            "x-queue-type": .string("classic"), "x-expires": .int(Self.expiry.milliseconds),
        ]
        // The broker may still take our last connection for alive, and must give that nothing more.
        let priority = connections.withLock { exchange(&$0, with: $0 + 1) }
        do {
            try await session.listen(
                on: name, after: [.declareQueue(name, arguments: arguments)], priority: priority
            ) { [calls, format] reply in
                guard let last = format.unpack(reply: reply) else { return }
                calls.withLock { $0[reply.correlationID ?? ""] }?.fulfill(.success(last))
            }
            address.withLock { $0.refusals = 0 }
        } catch {
            guard error.isOfUnreachableQueue else { throw error }
            let isRenamed = address.withLock { address in
                address.refusals += 1
                if address.refusals >= Self.mostRefusals { address = (Self.prefix + JobID.make(), 0) }
                return address.refusals == 0
            }
            if isRenamed {
                log(
                    .warning,
                    "The broker's node with the queue for replies is down; calls that were already sent will time out, though their jobs may run",
                    ["error": error.description])
            }
            throw error
        }
    }

    /// Has the queue go now, if the broker answers in time.
    func delete(on connection: any Connection, timeout: Duration, runtime: any Runtime) async {
        let isDone = Awaitable(false, runtime: runtime)
        runtime.spawn { [name] in
            _ = try? await RequestChannel.on(connection) { requests throws(TransportError) in
                try await requests.send(.deleteQueue(name))
            }
            isDone.update { $0 = true }
        }
        await isDone.wait(timeout: timeout) { $0 }
    }
}
