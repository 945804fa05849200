import Foundation
import WarrenAMQP
import WarrenSupport

/// What Warren knows of the way in which Celery lays out its queues.
package enum CeleryQueue {
    /// RabbitMQ's default, since Celery refuses a queue that has an argument for it.
    static let consumerTimeout = Duration.seconds(30 * 60)

    /// An exchange that Warren leaves when it declares a queue in Celery's format, which can have no arguments to say so.
    static func mark(of queue: String) -> String { "\(FleetExchange.commands.rawValue).celery.\(queue)" }

    /// Throws if the queue is Celery's, whose workers delete a message in another format.
    package static func refuse(
        _ layout: QueueLayout, on connection: any Connection, patience: Duration? = nil
    )
        async throws(TransportError)
    {
        try await RequestChannel.on(connection, patience: patience) { requests throws(TransportError) in
            if try await requests.hasQueue(layout.name) { try await requests.refuseIfCelerys(layout) }
        }
    }

    /// What lets the broker wait for longer, as an argument does for Warren's own queues.
    static func cureForTimeout(of queue: String, on broker: Broker, version: [Int]) -> String {
        let limit = QueueLayout.consumerTimeout.milliseconds
        guard !version.lexicographicallyPrecedes([3, 12]) else {
            return "echo 'consumer_timeout = \(limit)' >>/etc/rabbitmq/rabbitmq.conf"
        }
        return broker.rabbitmqctl(
            "set_policy", "--apply-to", "queues", "long-tasks-" + queue,
            "^\(NSRegularExpression.escapedPattern(for: queue))$", #"{"consumer-timeout":\#(limit)}"#)
    }

    package static func refusal(of queue: String) -> String {
        "the queue '\(queue)' is Celery's, so give --format celery (in Swift, format = .celery); if it is not, give --format warren"
    }
}

extension RequestChannel {
    /// Whether a queue that exists lacks Warren's arguments, and has one of Celery's signs.
    mutating func isCelerys(_ layout: QueueLayout) async throws(TransportError) -> Bool {
        guard try await kind(of: QueueLayout(name: layout.name, kind: layout.kind)) == nil else {
            return false
        }
        if layout.name == "celery" { return true }
        // Workers in Celery's format make the second, and its producers a direct exchange with the name of each queue.
        for exchange in [CeleryQueue.mark(of: layout.name), CeleryCommand.exchange, layout.name]
        where try await refusal(of: .inspectExchange(exchange), as: .notFound, .accessRefused) == nil {
            guard exchange == layout.name else { return true }
            return try await refusal(
                of: .declareExchange(exchange, kind: "direct", arguments: [:]), as: .conflict, .accessRefused)
                == nil
        }
        return false
    }

    mutating func refuseIfCelerys(_ layout: QueueLayout) async throws(TransportError) {
        if try await isCelerys(layout) {
            throw TransportError(.conflict, CeleryQueue.refusal(of: layout.name))
        }
    }
}
