import WarrenAMQP
import WarrenSupport

/// Tells which broker some of a store's workers are connected to.
///
/// A broker has no id, and many have a virtual host of one name. So those workers declare an exchange, whose id the
/// store has. Unlike a queue, an exchange is on every node.
package struct Presence: Sendable {
    package let id: String
    /// One of the workers, and the URL by which it reaches the broker.
    package let worker: String
    package let broker: String

    package init(id: String, worker: String, broker: String) {
        (self.id, self.worker, self.broker) = (id, worker, broker)
    }

    /// For a store's first worker. It is the same each time, so that no exchanges pile up.
    package static func id(ofStore store: Int, on broker: Broker) -> String {
        JobID.derive(from: String(store), broker.description)
    }

    package static func declare(_ id: String, on connection: any Connection) async throws(TransportError) {
        try await RequestChannel.on(connection) { requests throws(TransportError) in
            _ = try await requests.send(.declareExchange(exchange(id), kind: "fanout", arguments: [:]))
        }
    }

    private static func exchange(_ id: String) -> String {
        "\(FleetExchange.commands.rawValue).workers.\(id)"
    }

    /// A user who may not look is given the benefit of the doubt.
    fileprivate func isFound(on connection: any Connection) async throws(TransportError) -> Bool {
        try await RequestChannel.on(connection) { requests throws(TransportError) in
            try await requests.refusal(
                of: .inspectExchange(Self.exchange(id)), as: .notFound, .accessRefused)?.kind != .notFound
        }
    }
}

extension [Presence] {
    /// Those on this connection's broker, and the others. One that was wiped is another until its workers are back.
    package func locate(from connection: any Connection) async throws(TransportError) -> (
        here: Self, elsewhere: Self
    ) {
        var (here, elsewhere) = (Self(), Self())
        for presence in self {
            if try await presence.isFound(on: connection) {
                here.append(presence)
            } else {
                elsewhere.append(presence)
            }
        }
        return (here, elsewhere)
    }
}
