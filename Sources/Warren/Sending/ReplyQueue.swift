import WarrenAMQP
import WarrenSupport

/// The queue to which a publisher's replies come, and the calls that wait for them.
///
/// It is exclusive, so it goes when its caller does. It keeps its name across connections, so that a call
/// outlasts a reconnection. But a node that is down keeps its exclusive queues locked, so then it takes another.
final class ReplyQueue: Sendable {
    typealias Answer = Promise<Result<Envelope, WarrenError>>

    private static let prefix = "warren.reply."
    /// These take about a second, in which a broker that is well notices that our last connection has gone.
    private static let mostRefusals = 4

    private let address = Locked((name: prefix + JobID.make(), refusals: 0))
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
        do {
            try await session.listen(on: name) { [calls, format] reply in
                guard let last = format.unpack(reply: reply) else { return }
                calls.withLock { $0[reply.correlationID ?? ""] }?.fulfill(.success(last))
            }
            address.withLock { $0.refusals = 0 }
        } catch {
            guard error.kind == .conflict || error.isOfUnreachableQueue else { throw error }
            let isRenamed = address.withLock { address in
                address.refusals += 1
                if address.refusals >= Self.mostRefusals { address = (Self.prefix + JobID.make(), 0) }
                return address.refusals == 0
            }
            if isRenamed {
                log(
                    .warning,
                    "The queue for replies is lost; calls that were already sent will time out, though their jobs may run",
                    ["error": error.description])
            }
            throw TransportError(.unavailable, error.description)
        }
    }
}
