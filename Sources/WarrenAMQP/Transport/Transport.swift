/// A way to reach a broker. Everything above this protocol is free of sockets and of librabbitmq.
///
/// Callbacks run on the connection's own thread, in the order that the broker spoke, and never inside the
/// call that causes them. They must not block, and so must not run user code.
package protocol Transport: Sendable {
    /// Connects and logs in, or throws within a deadline. Cancelling the task gives up at once.
    func connect(
        name: String, onEvent: @escaping @Sendable (ConnectionEvent) -> Void
    ) async throws(TransportError) -> any Connection
}

package protocol Connection: AnyObject, Sendable {
    /// The host that answered, for logs.
    var peer: String { get }
    /// The broker's version, such as `[4, 2, 5]`, or empty if it gave none.
    var version: [Int] { get }
    /// The most channels that it can have open.
    var channelLimit: Int { get }

    func openChannel(
        onEvent: @escaping @Sendable (ChannelEvent) -> Void
    ) async throws(TransportError) -> any Channel

    /// Says goodbye, and drops the connection if that takes longer than `timeout`.
    func close(timeout: Duration) async
}

/// Calls never block and reach the broker in the order made. Once closed, a channel stays closed: requests
/// fail, and publishes and acks are dropped, so none can reach a later channel.
package protocol Channel: AnyObject, Sendable {
    /// The connection's `frame_max`. A message's properties and headers must fit in one frame.
    var frameSize: Int { get }

    /// Sends a request. `completion` is called exactly once, within a deadline.
    func send(_ request: Request, completion: @escaping @Sendable (Result<Reply, TransportError>) -> Void)
    /// Publishes, after `.selectConfirms`. The tokens come back in `.receipts`.
    func publish(_ publications: [Publication])
    func ack(_ tag: UInt64)
    func requeue(_ tag: UInt64)
    /// Fails the unanswered requests with `.unanswered`, and closes the channel whenever the broker comes to it.
    /// Their deadline would otherwise end the connection.
    func abandon()
}

extension Channel {
    /// A broker in memory always answers.
    package func abandon() {}

    @discardableResult
    package func request(_ request: Request) async throws(TransportError) -> Reply {
        try await withCheckedContinuation { continuation in
            send(request) { continuation.resume(returning: $0) }
        }.get()
    }
}

package enum ConnectionEvent: Sendable {
    /// The broker has stopped reading from this connection because of a resource alarm.
    case blocked(reason: String)
    case unblocked
    /// The last event. It follows the `.closed` of every channel.
    case closed(TransportError)
}

package enum ChannelEvent: Sendable {
    case deliveries([Delivery])
    case receipts([Receipt])
    /// The broker ended a consumer, as it does when the queue is deleted.
    case consumerCancelled(Int)
    /// The last event. A publish that has no receipt by now may or may not be stored.
    case closed(TransportError)
}

package enum Request: Sendable {
    /// The reply is `.queue`.
    case declareQueue(String, arguments: FieldTable, isDurable: Bool = true)
    /// Declares a queue that only this connection can use, and that goes when the connection does.
    case declareExclusiveQueue(String, arguments: FieldTable)
    /// A passive declare: `.queue`, or `.notFound` and a closed channel.
    case inspectQueue(String)
    case deleteQueue(String)
    case declareExchange(String, kind: String, arguments: FieldTable, isDurable: Bool = true)
    case inspectExchange(String)
    case deleteExchange(String)
    case bind(queue: String, exchange: String, key: String, arguments: FieldTable)
    /// Has `source` pass on to another exchange what matches `key`.
    case bindExchange(String, source: String, key: String)
    /// Sets the window of the consumers that are created after it. 0 would mean no limit.
    case prefetch(UInt16)
    /// Starts a consumer. Never use a number twice on one channel. While one with a higher priority has room,
    /// it gets nothing. A stream refuses it, since its consumers have no priorities.
    case consume(queue: String, consumer: Int, priority: Int = 0)
    /// Ends a consumer. Its deliveries can arrive until the reply, and can be acked after it.
    case cancel(consumer: Int)
    /// Takes one message. The reply is `.message`, or `.done` if the queue is empty.
    case get(queue: String)
    case selectConfirms
    case close
}

package enum Reply: Sendable {
    case done
    case queue(ready: Int, consumers: Int)
    case message(Delivery)

    /// The count of ready messages in a `.queue` reply.
    package var ready: Int {
        if case .queue(let ready, _) = self { ready } else { 0 }
    }
}

package final class Delivery: Sendable {
    package let tag: UInt64
    /// The consumer that it came to, or 0 after a `.get`.
    package let consumer: Int
    package let isRedelivered: Bool
    package let envelope: Envelope

    package init(tag: UInt64, consumer: Int, isRedelivered: Bool, envelope: consuming Envelope) {
        self.tag = tag
        self.consumer = consumer
        self.isRedelivered = isRedelivered
        self.envelope = envelope
    }
}

package final class Publication: Sendable {
    /// The caller's own number for this publish.
    package let token: Int
    package let exchange: String
    package let routingKey: String
    /// It must have no `flaw`.
    package let envelope: Envelope
    /// If not, a message that no queue takes is dropped, and its receipt says `.stored`.
    package let isMandatory: Bool

    package init(
        token: Int, exchange: String, routingKey: String, envelope: Envelope, isMandatory: Bool = true
    ) {
        self.isMandatory = isMandatory
        self.token = token
        self.exchange = exchange
        self.routingKey = routingKey
        self.envelope = envelope
    }
}

/// What became of a publish.
package struct Receipt: Equatable, Sendable {
    package enum Fate: Equatable, Sendable {
        case stored
        /// No queue took it.
        case unroutable
        /// A queue would not take it.
        case refused
        /// It was not sent, and cannot be on this connection.
        case unsendable(reason: String)
    }

    package let token: Int
    package let fate: Fate

    package init(token: Int, fate: Fate) {
        self.token = token
        self.fate = fate
    }
}
