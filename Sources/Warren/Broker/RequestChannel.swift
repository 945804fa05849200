import WarrenAMQP
import WarrenSupport

/// A channel for requests that the broker may refuse. A refusal closes a channel, so this opens another as needed.
package struct RequestChannel {
    package struct Counts {
        package var ready = 0
        package var consumers = 0
        /// `false` if the queue exists and did not answer. The counts are then 0.
        package var areKnown = true
    }

    /// Less than a connection's own deadline, so that a classic queue whose node is down stops no other of a worker's.
    static let workersPatience = Duration.seconds(8)
    /// How long RabbitMQ waits for a quorum queue's counts before it makes up zeros, less a margin.
    private static let brokersPatience = Duration.milliseconds(200)

    let connection: any Connection
    private var channel: (any Channel)?
    private let patience: Duration?

    /// Uses a channel that its owner will close.
    init(borrowing channel: (any Channel)?, of connection: any Connection, patience: Duration? = nil) {
        (self.channel, self.connection, self.patience) = (channel, connection, patience)
    }

    /// RabbitMQ 4 takes a minute to say that a classic queue's node is down. With `patience`, a request fails as
    /// unreachable before that, and the connection lives on.
    package static func on<Value>(
        _ connection: any Connection, patience: Duration? = nil,
        _ body: (inout RequestChannel) async throws(TransportError) -> Value
    ) async throws(TransportError) -> Value {
        var requests = RequestChannel(borrowing: nil, of: connection, patience: patience)
        defer { requests.channel?.send(.close) { _ in } }
        return try await body(&requests)
    }

    @discardableResult
    mutating func send(_ request: Request) async throws(TransportError) -> Reply {
        let open = if let channel { channel } else { try await connection.openChannel { _ in } }
        channel = nil
        let timer = patience.map { SystemRuntime().schedule(after: $0) { open.abandon() } }
        defer { timer?.cancel() }
        let reply = try await open.request(request)
        channel = open
        return reply
    }

    /// Returns the broker's refusal if it is of one of these kinds, and `nil` if the request succeeds.
    mutating func refusal(of request: Request, as kinds: TransportError.Kind...) async throws(TransportError)
        -> TransportError?
    {
        do {
            try await send(request)
            return nil
        } catch {
            guard kinds.contains(error.kind) else { throw error }
            return error
        }
    }

    mutating func hasQueue(_ name: String) async throws(TransportError) -> Bool {
        try await refusal(of: .inspectQueue(name), as: .notFound) == nil
    }

    mutating func hasExchange(_ name: String) async throws(TransportError) -> Bool {
        try await refusal(of: .inspectExchange(name), as: .notFound) == nil
    }

    /// `nil` if there is no such queue.
    package mutating func counts(of queue: String) async throws(TransportError) -> Counts? {
        let clock = ContinuousClock()
        for _ in 0..<4 {
            do {
                let start = clock.now
                guard case .queue(let ready, let consumers) = try await send(.inspectQueue(queue)) else {
                    return nil
                }
                let answered = clock.now
                if ready + consumers > 0 || answered - start < Self.brokersPatience {
                    return Counts(ready: ready, consumers: consumers)
                }
                // Slow zeros are believed only if the network is as slow.
                try await send(.prefetch(1))
                if (answered - start) - (clock.now - answered) < Self.brokersPatience { return Counts() }
            } catch {
                if error.kind == .notFound { return nil }
                guard error.isOfUnreachableQueue else { throw error }
                break
            }
        }
        return Counts(areKnown: false)
    }
}
