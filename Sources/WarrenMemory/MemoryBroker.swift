import Warren
import WarrenAMQP
import WarrenSupport

/// As much of RabbitMQ as Warren uses. The transport's contract tests hold it to the real one.
final class MemoryBroker {
    private(set) var queues: [String: MemoryQueue] = [:]
    /// The new jobs that were sent, by routing key.
    private(set) var published: [String: [Envelope]] = [:]
    private(set) var connections: [MemoryConnection] = []
    var keepsPublished = false
    /// While it is down, no connection opens.
    var isDown = false
    /// Publishes with these routing keys are refused, as a full queue refuses them.
    var refusedQueues: Set<String> = []
    /// The version of RabbitMQ that it behaves as.
    var version = [4, 2]
    /// Hears of an exchange that is declared or deleted, before the client that asked does.
    var onExchange: @Sendable (_ name: String, _ exists: Bool) -> Void = { _, _ in }
    private var alarm: String?
    private var knownIDs: Set<String> = []
    private var exchanges = Dictionary(
        uniqueKeysWithValues: ["direct", "fanout", "topic", "headers"].map {
            ("amq.\($0)", MemoryExchange(kind: $0))
        })
    private var callbacks: [@Sendable () -> Void] = []
    private let runtime: any Runtime

    init(runtime: any Runtime) {
        self.runtime = runtime
    }

    /// A scheduler holds a message of its own queue for as long as it leads.
    var heldJobs: Int {
        queues.filter { !$0.key.hasPrefix("warren.schedule.") }.values.reduce(0) { $0 + $1.unacked }
    }
    var nextExpiry: Duration? { queues.values.compactMap { $0.ready.first?.expiry }.min() }

    func later(_ callback: @escaping @Sendable () -> Void) {
        callbacks.append(callback)
    }

    func takeCallbacks() -> [@Sendable () -> Void] {
        defer { callbacks = [] }
        return callbacks
    }

    /// Dead-letters what has expired, and delivers what consumers have room for.
    func catchUp() {
        let now = runtime.uptime
        for queue in waitingQueues {
            while let message = queue.ready.first, message.expiry ?? .century <= now {
                queue.ready.removeFirst()
                guard let exchange = queue.arguments["x-dead-letter-exchange"]?.string else { continue }
                _ = route(
                    message.envelope, to: exchange,
                    key: queue.arguments["x-dead-letter-routing-key"]?.string ?? message.routingKey)
            }
        }
        for queue in waitingQueues {
            while let (channel, delivery) = queue.deliverNext() {
                later { channel.onEvent(.deliveries([delivery])) }
            }
        }
    }

    /// In the order of their names, so that a seeded run can be repeated.
    private var waitingQueues: [MemoryQueue] {
        queues.lazy.filter { !$0.value.ready.isEmpty }.sorted { $0.key < $1.key }.map(\.value)
    }

    // MARK: Messages

    func publish(_ publications: [Publication], on channel: MemoryChannel) {
        for publication in publications where channel.closure == nil {
            guard publication.exchange.isEmpty || exchanges[publication.exchange] != nil else {
                return close(
                    channel, TransportError(.notFound, "NOT_FOUND - no exchange '\(publication.exchange)'"))
            }
            let fate =
                refusedQueues.contains(publication.routingKey)
                ? .refused
                : route(publication.envelope, to: publication.exchange, key: publication.routingKey)
            if fate == .stored, keepsPublished { record(publication, from: channel.connection) }
            let receipt = Receipt(
                token: publication.token,
                fate: fate == .unroutable && !publication.isMandatory ? .stored : fate)
            later { channel.onEvent(.receipts([receipt])) }
        }
    }

    /// A worker's publish is a new job only if its id is: a retry or a dead letter keeps its own.
    private func record(_ publication: Publication, from connection: MemoryConnection) {
        guard let id = publication.envelope.messageID,
            knownIDs.insert(id).inserted || !connection.name.hasPrefix("warren worker")
        else { return }
        published[publication.routingKey, default: []].append(publication.envelope)
    }

    func settle(_ tag: UInt64, on channel: MemoryChannel, requeue: Bool) {
        guard case (var message, let queue, let consumer)? = channel.unacked.removeValue(forKey: tag) else {
            return
        }
        queue.unacked -= 1
        consumer?.room += 1
        message.returns += 1
        if requeue { queue.ready.insert(message, at: queue.ready.startIndex) }
    }

    private func route(_ envelope: Envelope, to name: String, key: String, hops: Int = 0) -> Receipt.Fate {
        var envelope = envelope
        if hops == 0 { envelope.source = name.isEmpty ? nil : (name, key) }
        let names = name.isEmpty ? [key] : exchanges[name]?.queues(for: envelope, routingKey: key) ?? []
        let accepted = names.compactMap { queues[$0]?.add(envelope, routingKey: key, now: runtime.uptime) }
        guard accepted.isEmpty else { return accepted.contains(false) ? .refused : .stored }
        guard let alternate = exchanges[name]?.alternate, hops < exchanges.count else { return .unroutable }
        return route(envelope, to: alternate, key: key, hops: hops + 1)
    }

    // MARK: Requests

    func answer(_ request: Request, on channel: MemoryChannel) -> Result<Reply, TransportError> {
        if let closure = channel.closure { return .failure(closure) }
        do {
            return .success(try perform(request, on: channel))
        } catch {
            close(channel, error)
            return .failure(error)
        }
    }

    private func perform(_ request: Request, on channel: MemoryChannel) throws(TransportError) -> Reply {
        switch request {
        case .declareQueue(let name, let arguments, _):
            return try declare(name, MemoryQueue(arguments: arguments, owner: nil), on: channel)
        case .declareExclusiveQueue(let name, let arguments):
            return try declare(
                name, MemoryQueue(arguments: arguments, owner: channel.connection), on: channel)
        case .inspectQueue(let name):
            let queue = try queue(name, on: channel)
            return .queue(ready: queue.ready.count, consumers: queue.consumers.count)
        case .deleteQueue(let name):
            delete(name)
        case .declareExchange(let name, let kind, let arguments, _):
            exchanges[name] =
                exchanges[name]
                ?? MemoryExchange(kind: kind, alternate: arguments["alternate-exchange"]?.string)
            later { [onExchange] in onExchange(name, true) }
        case .deleteExchange(let name):
            exchanges[name] = nil
            later { [onExchange] in onExchange(name, false) }
        case .inspectExchange(let name):
            guard exchanges[name] != nil else {
                throw TransportError(.notFound, "NOT_FOUND - no exchange '\(name)'")
            }
        case .bind(let name, let exchange, let key, let arguments):
            _ = (try queue(name, on: channel), try perform(.inspectExchange(exchange), on: channel))
            let binding = MemoryExchange.Binding(queue: name, key: key, arguments: arguments)
            if exchanges[exchange]?.bindings.contains(binding) == false {
                exchanges[exchange]?.bindings.append(binding)
            }
        case .prefetch(let count):
            channel.prefetch = count == 0 ? .max : Int(count)
        case .consume(let name, let number, let priority):
            try queue(name, on: channel).consumers.append(
                MemoryQueue.Consumer(number: number, priority: priority, channel: channel))
        case .cancel(let number):
            for queue in queues.values {
                queue.consumers.removeAll { $0.channel === channel && $0.number == number }
            }
        case .get(let name):
            guard let delivery = try queue(name, on: channel).take(on: channel, for: nil) else { break }
            return .message(delivery)
        // Only Celery publishes to the exchanges that Warren binds to each other.
        case .selectConfirms, .bindExchange:
            break
        case .close:
            close(channel, .closed)
        }
        return .done
    }

    private func queue(_ name: String, on channel: MemoryChannel) throws(TransportError) -> MemoryQueue {
        guard let queue = queues[name] else {
            throw TransportError(.notFound, "NOT_FOUND - no queue '\(name)'")
        }
        guard queue.owner == nil || queue.owner === channel.connection else {
            throw TransportError(.conflict, "RESOURCE_LOCKED - '\(name)' belongs to another connection")
        }
        return queue
    }

    private func declare(_ name: String, _ new: MemoryQueue, on channel: MemoryChannel) throws(TransportError)
        -> Reply
    {
        if !version.lexicographicallyPrecedes([4, 3, 2]), new.arguments["x-consumer-timeout"] != nil,
            new.arguments["x-queue-type"] != .string("quorum")
        {
            throw TransportError(.conflict, "PRECONDITION_FAILED - invalid arg 'x-consumer-timeout'")
        }
        queues[name] = queues[name] ?? new
        guard try Set(queue(name, on: channel).arguments.entries) == Set(new.arguments.entries) else {
            throw TransportError(
                .conflict, "PRECONDITION_FAILED - inequivalent arguments for queue '\(name)'")
        }
        return try perform(.inspectQueue(name), on: channel)
    }

    func delete(_ name: String) {
        for consumer in queues.removeValue(forKey: name)?.consumers ?? [] {
            later { [channel = consumer.channel, number = consumer.number] in
                channel.onEvent(.consumerCancelled(number))
            }
        }
        for exchange in exchanges.keys { exchanges[exchange]?.bindings.removeAll { $0.queue == name } }
    }

    /// What a queue does when a message has been held for too long. From RabbitMQ 4.3 on it takes the message
    /// back and says that the consumer is cancelled, but keeps it.
    func timeOutConsumers(of name: String) {
        for consumer in queues[name]?.consumers ?? [] {
            let channel = consumer.channel
            let tags = channel.unacked.filter { $1.consumer === consumer }.keys.sorted(by: >)
            guard !tags.isEmpty else { continue }
            guard !version.lexicographicallyPrecedes([4, 3]) else {
                return close(
                    channel,
                    TransportError(.conflict, "PRECONDITION_FAILED - delivery acknowledgement timed out"))
            }
            for tag in tags { settle(tag, on: channel, requeue: true) }
            consumer.room = 0
            later { [number = consumer.number] in channel.onEvent(.consumerCancelled(number)) }
        }
    }

    // MARK: Connections

    func open(_ connection: MemoryConnection) -> Bool {
        if !isDown { connections.append(connection) }
        return !isDown
    }

    /// Does what a client asked, unless its connection is blocked. In an alarm, a publish blocks it.
    func receive(
        from connection: MemoryConnection, isPublish: Bool, _ command: @escaping (MemoryBroker) -> Void
    ) {
        if let alarm, isPublish, connection.unread == nil, !connection.isClosed {
            connection.unread = []
            later { connection.onEvent(.blocked(reason: alarm)) }
        }
        if connection.unread == nil { command(self) } else { connection.unread?.append(command) }
    }

    func setAlarm(_ reason: String?) {
        alarm = reason
        guard reason == nil else { return }
        for connection in connections where connection.unread != nil {
            later { connection.onEvent(.unblocked) }
            readOn(from: connection)
        }
    }

    private func readOn(from connection: MemoryConnection) {
        for command in connection.unread.take() ?? [] { command(self) }
    }

    func close(_ connection: MemoryConnection, _ error: TransportError = .closed) {
        guard !connection.isClosed else { return }
        connection.isClosed = true
        connections.removeAll { $0 === connection }
        for channel in connection.channels { close(channel, error) }
        // Closed channels drop what was unread, and fail its requests.
        readOn(from: connection)
        for (name, queue) in queues where queue.owner === connection { delete(name) }
        later { connection.onEvent(.closed(error)) }
    }

    private func close(_ channel: MemoryChannel, _ error: TransportError) {
        channel.closure = error
        channel.connection.channels.removeAll { $0 === channel }
        for queue in queues.values { queue.consumers.removeAll { $0.channel === channel } }
        for tag in channel.unacked.keys.sorted(by: >) { settle(tag, on: channel, requeue: true) }
        later { channel.onEvent(.closed(error)) }
    }
}
