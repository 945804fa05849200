import WarrenAMQP

/// Creates the queues and exchanges that workers and publishers need, or with declaring off checks for them.
struct Declarer {
    private var requests: RequestChannel
    private let log: Log
    /// The job queues that a publish did not find, and that were declared for it.
    private(set) var created: [String] = []

    static func on<Value>(
        _ connection: any Connection, log: Log, patience: Duration? = nil,
        _ body: (inout Declarer) async throws(TransportError) -> Value
    ) async throws(TransportError) -> Value {
        try await RequestChannel.on(connection, patience: patience) { requests throws(TransportError) in
            var declarer = Declarer(requests: requests, log: log)
            defer { requests = declarer.requests }
            return try await body(&declarer)
        }
    }

    /// Sets a queue up for a worker. Returns whether it has a queue for suspects.
    mutating func prepare(toConsume layout: QueueLayout, bindings: [QueueBinding])
        async throws(TransportError) -> Bool
    {
        guard layout.declares else {
            guard try await requests.hasQueue(layout.name) else { throw Self.missing(layout.name) }
            try await requests.refuseIfAutoDeleting(layout.name)
            if try await requests.hasExchange(DelayChain.due) { try await bindToDelays(layout) }
            if try await !requests.hasQueue(layout.dead) {
                log(
                    .warning,
                    "There is no dead-letter queue and declaring is off, so a failed job will hold its slot")
            }
            return try await requests.hasQueue(layout.suspects)
        }
        if try await !declare(layout) { try await requests.refuseIfAutoDeleting(layout.name) }
        for binding in bindings { try await bind(layout.name, binding) }
        guard layout.format == .celery, try await requests.kind(of: layout) == .quorum else {
            return layout.kind == .quorum
        }
        if layout.kind != .quorum { try await declareQueue(layout.suspects, QueueLayout.arguments()) }
        try await declareCeleryDelays(to: layout.name, keys: bindings.map(\.key))
        return true
    }

    /// Creates what a publish along `route` needs and does not find. Returns whether this user may look at
    /// the queue, which one who may publish to it need not.
    mutating func prepare(toPublish route: Route) async throws(TransportError) -> Bool {
        let refusal = try await requests.refusal(
            of: .inspectQueue(route.queue), as: .notFound, .accessRefused)
        if refusal?.kind == .notFound {
            guard route.layout.declares else { throw Self.missing(route.queue) }
            try await declare(route.layout)
            if route.queue == route.layout.suspects {
                try await declareQueue(route.queue, QueueLayout.arguments())
            }
            if route.queue == route.layout.name { created.append(route.queue) }
            log(.info, "Created the queue", ["queue": route.queue])
        }
        if refusal == nil, route.checksFormat, route.layout.declares {
            try await requests.refuseIfCelerys(route.layout)
        }
        if let entrance = route.entrance, route.layout.declares {
            try await send(DelayChain.requests(toReach: route.queue))
            try await declareDelays(upTo: entrance)
        } else if route.entrance != nil, refusal == nil {
            try await bindToDelays(route.layout)
        }
        if route.isUrgent, let reason = try await requests.whyPriorityIsIgnored(along: route) {
            log(.warning, "The high priority may have no effect: \(reason)", ["queue": route.queue])
        }
        return refusal?.kind != .accessRefused
    }

    /// Returns whether the queue has the arguments that Warren gives it.
    @discardableResult
    mutating func declare(_ layout: QueueLayout) async throws(TransportError) -> Bool {
        try await declareQueue(layout.dead, QueueLayout.arguments())
        if layout.kind == .quorum { try await declareQueue(layout.suspects, QueueLayout.arguments()) }
        let isOwn = try await declareQueue(
            layout.name, layout.arguments(onVersion: requests.connection.version),
            warns: layout.format != .celery)
        if layout.format == .celery {
            _ = try await requests.refusal(
                of: .declareExchange(CeleryQueue.mark(of: layout.name), kind: "fanout", arguments: [:]),
                as: .accessRefused)
        }
        // Bound now, so that jobs delayed before a deletion find the queue that replaces it.
        try await send(DelayChain.requests(toReach: layout.name))
        return isOwn
    }

    /// From the bottom up, so that whatever enters a level has a way out.
    mutating func declareDelays(upTo entrance: DelayChain.Entrance) async throws(TransportError) {
        for level in -1...entrance.level {
            try await send(DelayChain.requests(for: level, isUrgent: entrance.isUrgent))
        }
    }

    /// Declares Celery's delay queues. They lead to `queue` by `keys`, and by its name, Celery's default key.
    mutating func declareCeleryDelays(to queue: String, keys: [String] = []) async throws(TransportError) {
        do {
            if try await !requests.hasExchange(CeleryDelays.exit) { try await send(CeleryDelays.requests) }
            try await send(([queue] + keys).compactMap { CeleryDelays.binding(of: queue, key: $0) })
        } catch {
            guard error.kind == .accessRefused || error.kind == .conflict else { throw error }
            log(
                .warning,
                "Cannot declare Celery's delay queues, which a countdown through a topic exchange needs",
                ["error": error.description])
        }
    }

    mutating func declareFleet() async throws(TransportError) {
        for exchange in FleetExchange.allCases {
            try await declareIfMissing(exchange: exchange.rawValue, kind: "fanout")
        }
    }

    /// With declaring off, sees that delayed jobs can reach a queue. AMQP cannot show a binding, so this makes it
    /// if it may. If not, it relies on `warren declare`, which leaves a dead-letter queue as its mark.
    private mutating func bindToDelays(_ layout: QueueLayout) async throws(TransportError) {
        for binding in DelayChain.bindings(toReach: layout.name) {
            let refusal = try await requests.refusal(of: binding, as: .notFound, .accessRefused)
            guard refusal?.kind == .accessRefused else { continue }
            if try await requests.refusal(
                of: .inspectExchange(DelayChain.last), as: .notFound, .accessRefused)?.kind == .notFound
            {
                log(
                    .warning,
                    "An older Warren declared the queue, so a dead-letter policy can make orphans of its delayed jobs; "
                        + "have an administrator run 'warren declare \(layout.name)' again")
            }
            if try await requests.refusal(of: .inspectQueue(layout.dead), as: .notFound, .accessRefused)?.kind
                != .notFound
            {
                return
            }
            throw TransportError(
                .notFound,
                "retries and delayed jobs cannot reach the queue '\(layout.name)', and declaring is off; "
                    + "have an administrator run 'warren declare \(layout.name)'")
        }
    }

    private static func missing(_ queue: String) -> TransportError {
        TransportError(.notFound, "the queue '\(queue)' does not exist, and declaring is off")
    }

    /// Returns `false` if it exists with other arguments.
    @discardableResult
    private mutating func declareQueue(_ name: String, _ arguments: FieldTable, warns: Bool = true)
        async throws(TransportError)
        -> Bool
    {
        guard
            let conflict = try await requests.refusal(
                of: .declareQueue(name, arguments: arguments), as: .conflict)
        else { return true }
        guard try await requests.hasQueue(name) else { throw conflict }
        guard warns else { return false }
        log(
            .warning,
            "The queue '\(name)' exists with other arguments and is used as it is. "
                + "Jobs can be dropped if it is not durable, or has a delivery limit, a TTL, an expiry or a length limit",
            ["difference": conflict.description])
        return false
    }

    private mutating func declareIfMissing(exchange: String, kind: String) async throws(TransportError) {
        if try await !requests.hasExchange(exchange) {
            try await requests.send(.declareExchange(exchange, kind: kind, arguments: [:]))
        }
    }

    private mutating func bind(_ queue: String, _ binding: QueueBinding) async throws(TransportError) {
        try await declareIfMissing(
            exchange: binding.exchange, kind: binding.arguments.isEmpty ? "topic" : "headers")
        try await requests.send(
            .bind(
                queue: queue, exchange: binding.exchange, key: binding.key,
                arguments: HeaderValue.table(binding.arguments)))
    }

    private mutating func send(_ list: [Request]) async throws(TransportError) {
        for request in list { try await requests.send(request) }
    }
}
