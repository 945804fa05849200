import Foundation
import WarrenAMQP
import WarrenSupport

/// Says in the broker which store has claimed a queue, so that a process with another store or none can tell.
///
/// It is a queue of its own. Its arguments have the store's id, so that of two stores only one can declare it, and
/// its one message says where the store is.
package struct StoreMark: Codable, Sendable {
    /// `nil` if the message could not be read.
    package let id: Int?
    package let location: String

    /// A mark whose node is down must hold up no worker or publisher.
    static let patience = Duration.seconds(3)

    package init(id: Int?, location: String) {
        (self.id, self.location) = (id, location)
    }

    package static func queueName(for queue: String) -> String {
        "\(FleetExchange.commands.rawValue).store.\(queue)"
    }

    /// A mark that could not be read is known to be another's only to a process that has no store.
    package func isOfAnother(than own: Int?) -> Bool { own == nil || id ?? own != own }

    /// `nil` if the queue has no mark, or if this user cannot read it.
    package static func read(of queue: String, on connection: any Connection, runtime: any Runtime)
        async throws(TransportError) -> StoreMark?
    {
        // The message is hidden while another reader has it, and goes back when the channel closes.
        for _ in 0..<8 {
            do {
                let reply = try await RequestChannel.on(connection, patience: Self.patience) {
                    requests throws(TransportError) in
                    try await requests.send(.get(queue: queueName(for: queue)))
                }
                if case .message(let delivery) = reply {
                    return try? JSONDecoder().decode(
                        StoreMark.self, from: delivery.envelope.body.prefix(4096))
                }
            } catch {
                guard error.isTransient, !error.isOfUnreachableQueue else { return nil }
                throw error
            }
            // A test's clock stands still, and a broker in memory needs no wait.
            if runtime is SystemRuntime { await runtime.sleep(for: .milliseconds(5 + 40 * runtime.jitter())) }
        }
        return StoreMark(id: nil, location: "that another process has")
    }

    /// Claims the queue, and throws if another store has. Returns whether the mark has yet to get its ``envelope``.
    package func claim(_ queue: String, on connection: any Connection, runtime: any Runtime)
        async throws(TransportError) -> Bool
    {
        let arguments: FieldTable = [
            "x-queue-type": .string("classic"), "x-max-length": .int(1),
            "x-dead-letter-exchange": .string(""),
            "x-dead-letter-routing-key": .string("warren.store.\(id ?? 0)"),
        ]
        do {
            return try await RequestChannel.on(connection, patience: Self.patience) {
                requests throws(TransportError) in
                try await requests.send(.declareQueue(Self.queueName(for: queue), arguments: arguments)).ready
                    == 0
            }
        } catch {
            if error.isOfUnreachableQueue { return false }
            if error.isTransient { throw error }
            try await check(queue, isTaken: error.kind == .conflict, on: connection, runtime: runtime)
            return false
        }
    }

    /// Throws if another store has claimed the queue.
    package func check(
        _ queue: String, isTaken: Bool = false, on connection: any Connection, runtime: any Runtime
    )
        async throws(TransportError)
    {
        guard let other = try await Self.read(of: queue, on: connection, runtime: runtime),
            other.id.map({ $0 != id }) ?? isTaken
        else { return }
        throw TransportError(.conflict, other.refusal(of: self, for: queue))
    }

    /// The same for a process that may have no store.
    package static func check(
        _ queue: String, isNotOfAnyBut own: StoreMark?, on connection: any Connection, runtime: any Runtime
    )
        async throws(TransportError)
    {
        if let own { return try await own.check(queue, on: connection, runtime: runtime) }
        guard let other = try await read(of: queue, on: connection, runtime: runtime) else { return }
        throw TransportError(.conflict, other.refusal(of: nil, for: queue))
    }

    package static func remove(of queue: String, on connection: any Connection) async throws(TransportError) {
        _ = try await RequestChannel.on(connection, patience: Self.patience) {
            requests throws(TransportError) in
            try await requests.refusal(of: .deleteQueue(queueName(for: queue)), as: .notFound)
        }
    }

    package var envelope: Envelope {
        var envelope = Envelope(
            body: Data(StoreMark(id: id, location: location.shortened(to: 500)).jsonText.utf8))
        (envelope.contentType, envelope.deliveryMode) = ("application/json", Envelope.persistent)
        return envelope
    }

    /// What a process is told that has the store `own`, or none.
    package func refusal(of own: StoreMark?, for queue: String) -> String {
        let (claim, name) = ("the queue '\(queue)' is tracked by the store \(location)", queue.shellQuoted)
        guard let own else {
            return "\(claim), and this process has none; give it that with --store or WARREN_STORE, "
                + "or if that store is gone, run: warren declare \(name) --move-store --no-track"
        }
        return
            "\(claim), and this process has \(own.location == location ? "a new one there" : own.location); "
            + "give it the queue's store, or if that store is gone, run: warren declare \(name) --move-store"
    }
}

extension Broker {
    /// The marks of those queues that a store has claimed.
    package func storeMarks(of queues: [String]) async throws(WarrenError) -> [String: StoreMark] {
        try await BrokerSession.with(self, name: BrokerSession.readerName) {
            session throws(TransportError) in
            var marks: [String: StoreMark] = [:]
            for queue in queues {
                marks[queue] = try await StoreMark.read(of: queue, on: session.connection, runtime: runtime)
            }
            return marks
        }
    }
}
