import WarrenAMQP
import WarrenSupport

/// Tells which broker some of a store's workers are connected to.
///
/// A broker has no id, and many have a virtual host of one name. So those workers keep a queue declared that expires
/// without them, and the store has its number.
package struct Presence: Sendable {
    package static let expiry = Duration.seconds(60)

    package let number: Int
    /// One of the workers, and the URL by which it reaches the broker.
    package let worker: String
    package let broker: String

    package init(number: Int, worker: String, broker: String) {
        (self.number, self.worker, self.broker) = (number, worker, broker)
    }

    private var queue: String { "\(FleetExchange.commands.rawValue).workers.\(number)" }

    package func renew(on connection: any Connection) async throws(TransportError) {
        let arguments: FieldTable = [
            "x-queue-type": .string("classic"), "x-expires": .int(Self.expiry.milliseconds),
        ]
        try await RequestChannel.on(connection) { requests throws(TransportError) in
            _ = try await requests.send(.declareQueue(queue, arguments: arguments))
        }
    }

    /// A user who may not look is given the benefit of the doubt.
    fileprivate func isFound(on connection: any Connection) async throws(TransportError) -> Bool {
        do {
            return try await RequestChannel.on(connection) { requests throws(TransportError) in
                try await requests.counts(of: queue) != nil
            }
        } catch {
            guard error.kind == .accessRefused else { throw error }
            return true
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
