import WarrenAMQP
import WarrenSupport

/// Sends ``PendingPublishes`` to the broker, over a connection of its own that it opens when first needed.
///
/// A broker in alarm stops reading from any connection that publishes, so none shares one with acks.
package final class ConfirmingPublisher: Sendable {
    private struct State {
        var pending = PendingPublishes()
        /// What keeps the connection, from the first publish on.
        var connecting: (supervisor: ConnectionSupervisor, task: Task<Void, Never>)?
        var isClosed = false
        var channel: (any Channel)?
        var isChannelLost = false
        var connection: (any Connection)?
        /// How many wait for the connection, to ask the broker something.
        var questions = 0
        /// The queues that are being looked for already, or that this user may not look for.
        var uncheckedQueues: Set<String> = []
        var alarm: String?
        /// Why nothing can be sent, for the publishes that time out meanwhile.
        var outage: TransportError?
        /// One timer serves the deadlines of all publishes.
        var sweep: (time: Duration, timer: TimerHandle)?
    }

    package static let cancelled = WarrenError(.cancelled, "the publish was cancelled")
    private static let closed = WarrenError(.cancelled, "the publisher was closed")
    private static let pause = Duration.milliseconds(250)

    private let broker: Broker
    private let name: String
    private let log: Log
    private let monitor: Monitor
    private let replies: ReplyQueue?
    private let state: Awaitable<State>

    package var runtime: any Runtime { broker.runtime }

    /// With `replies`, each connection listens on that queue before it publishes.
    init(broker: Broker, name: String, log: Log, monitor: Monitor, replies: ReplyQueue? = nil) {
        (self.broker, self.name, self.log, self.monitor, self.replies) = (broker, name, log, monitor, replies)
        state = Awaitable(State(), runtime: broker.runtime)
    }

    // MARK: Publishing

    /// Queues a publish and returns its token. `completion` is called once, and must not block.
    package func submit(
        _ message: OutgoingMessage, timeout: Duration, completion: @escaping PendingPublishes.Completion
    ) -> Int {
        let deadline = runtime.uptime + timeout.bounded
        monitor.emit(Event(.publishStarted, queue: message.route.layout.name))
        return update { state in
            let token = state.pending.add(message, deadline: deadline, completion: completion)
            if state.isClosed {
                state.pending.fail(Self.closed, includingSent: true) { _, _, _ in true }
                return token
            }
            if state.connecting == nil { state.connecting = startConnecting() }
            scheduleSweep(at: deadline, &state)
            return token
        }
    }

    package func withdraw(includingSent: Bool, where isAffected: (_ token: Int) -> Bool) {
        update {
            $0.pending.fail(Self.cancelled, includingSent: includingSent) { token, _, _ in isAffected(token) }
        }
    }

    /// Asks the broker something on this connection. Returns `nil` if that fails, or takes longer than `timeout`.
    package func ask<Value: Sendable>(
        timeout: Duration,
        _ question: @escaping @Sendable (any Connection) async throws(TransportError) -> Value?
    ) async -> Value? {
        let answer = Promise<Value?>(runtime)
        let timer = runtime.schedule(after: timeout) { answer.fulfill(nil) }
        update { state in
            state.questions += 1
            if state.connecting == nil, !state.isClosed { state.connecting = startConnecting() }
        }
        let asking = runtime.spawn { [state] in
            await state.wait { $0.connection != nil || $0.outage != nil || $0.isClosed }
            guard let connection = state.read({ $0.alarm == nil ? $0.connection : nil }) else {
                return answer.fulfill(nil)
            }
            return answer.fulfill(try? await question(connection))
        }
        defer {
            timer.cancel()
            asking.cancel()
            update { $0.questions -= 1 }
        }
        return await answer.value(onCancel: { answer.fulfill(nil) })
    }

    /// Returns once every publish has been confirmed or has failed.
    func drain() async {
        await state.wait { $0.pending.isEmpty }
    }

    /// Fails what is unconfirmed, and closes the connection.
    func close(timeout: Duration) async {
        let (connecting, connection) = update { state in
            state.isClosed = true
            state.pending.fail(Self.closed, includingSent: true) { _, _, _ in true }
            state.sweep.take()?.timer.cancel()
            return (state.connecting.take(), state.alarm == nil ? state.connection : nil)
        }
        connecting?.task.cancel()
        replies?.failAll(Self.closed)
        if let connection { await replies?.delete(on: connection, timeout: timeout) }
        await connecting?.supervisor.close(timeout: timeout)
    }

    /// Every change goes through here: it then sends what can be sent, and answers what has ended.
    @discardableResult
    private func update<Value>(_ change: (inout State) -> Value) -> Value {
        let (value, endings, pauses) = state.update { state in
            let value = change(&state)
            // What is written in an alarm would be stored long after its deadline, so it is kept back.
            if let channel = state.channel, state.alarm == nil { sendWhatIsReady(&state, on: channel) }
            return (value, state.pending.takeEndings(), state.pending.takeNewPauses())
        }
        for pause in pauses {
            _ = runtime.schedule(after: Self.pause) { self.update { $0.pending.resume(after: pause) } }
        }
        for ending in endings {
            let reason = ending.error?.description
            monitor.emit(
                Event(reason == nil ? .publishConfirmed : .publishFailed, queue: ending.queue, reason: reason)
            )
            ending.completion(ending.error)
        }
        return value
    }

    private func sendWhatIsReady(_ state: inout State, on channel: any Channel) {
        if state.pending.beginRenewal() { channel.send(.close) { _ in } }
        let publications = state.pending.takeSendable()
        guard !publications.isEmpty else { return }
        // If a queue is missing, the broker closes the channel and takes none of the publishes that follow.
        for queue in state.pending.takeQueuesToCheck() where state.uncheckedQueues.insert(queue).inserted {
            channel.send(.inspectQueue(queue)) { _ in
                self.state.update { _ = $0.uncheckedQueues.remove(queue) }
            }
        }
        channel.publish(replies.map { publications.map($0.readdress) } ?? publications)
    }

    // MARK: Deadlines

    private func scheduleSweep(at time: Duration, _ state: inout State) {
        if let sweep = state.sweep, sweep.time <= time { return }
        state.sweep?.timer.cancel()
        let delay = max(time - runtime.uptime, .milliseconds(10))
        state.sweep = (time, runtime.schedule(after: delay) { self.sweep() })
    }

    private func sweep() {
        update { state in
            let cause =
                state.alarm.map { WarrenError(.blocked, "the broker is in alarm (\($0)) and takes no jobs") }
                ?? WarrenError(
                    .unavailable, "no confirmation in time" + (state.outage.map { ": \($0)" } ?? ""))
            let now = runtime.uptime
            state.pending.fail(cause, includingSent: true) { _, _, deadline in deadline <= now }
            state.sweep.take()?.timer.cancel()
            if let next = state.pending.earliestDeadline { scheduleSweep(at: next, &state) }
        }
    }

    // MARK: Connecting

    private func startConnecting() -> (ConnectionSupervisor, Task<Void, Never>) {
        let supervisor = ConnectionSupervisor(broker: broker, name: name) { [self] event in
            monitor.emit(event)
            if event.kind == .blocked || event.kind == .unblocked { update { $0.alarm = event.reason } }
        }
        // Detached, since it outlives the publish that began it, and that one's task-local values.
        let task = Task.detached(executorPreference: runtime.executor) { [self] in
            _ = try? await supervisor.run(
                whenNeeded: {
                    await state.wait {
                        $0.pending.hasWaiting || $0.questions > 0 || self.replies?.hasCalls == true
                    }
                },
                use: publish(on:), onOutage: handle)
        }
        return (supervisor, task)
    }

    /// Keeps a channel open, and prepares the routes that the publishes wait for.
    @Sendable private func publish(on session: BrokerSession) async throws(TransportError) {
        update { ($0.outage, $0.connection) = (nil, session.connection) }
        defer { update { $0.connection = nil } }
        try await replies?.listen(on: session)
        while await alarmHasPassed() {
            if state.read({ $0.channel == nil }) {
                try await openChannel(on: session.connection)
            } else if let route = state.read({ $0.pending.routeToPrepare }) {
                await prepare(route, on: session)
            } else {
                await state.wait { $0.channel == nil || $0.alarm != nil || $0.pending.routeToPrepare != nil }
            }
        }
    }

    private func openChannel(on connection: any Connection) async throws(TransportError) {
        update { $0.isChannelLost = false }
        let channel = try await connection.openChannel { self.handle($0) }
        try await channel.request(.selectConfirms)
        update { if !$0.isChannelLost { $0.channel = channel } }
    }

    private func prepare(_ route: Route, on session: BrokerSession) async {
        do {
            let (mayCheck, created) = try await Declarer.on(session.connection, log: log) {
                declarer throws(TransportError) in
                (try await declarer.prepare(toPublish: route), declarer.created)
            }
            if !created.isEmpty {
                await QueueRegistry(session: session, runtime: runtime).add(created, log: log)
            }
            update { state in
                state.outage = nil
                state.pending.prepared(route)
                if !mayCheck { state.uncheckedQueues.insert(route.queue) }
            }
        } catch {
            update { state in
                guard error.isTransient else {
                    return state.pending.fail(WarrenError(error), includingSent: false) { _, other, _ in
                        other == route
                    }
                }
                state.outage = error
                state.pending.park(route)
            }
        }
    }

    /// Returns `false` if the task is cancelled.
    private func alarmHasPassed() async -> Bool {
        if let alarm = state.read({ $0.alarm }) {
            log(
                .warning, "The broker is in alarm, and takes no jobs until it has more memory or disk",
                ["alarm": alarm])
            if await state.wait(until: { $0.alarm == nil }), state.read({ $0.channel != nil }) {
                log(.info, "The broker's alarm has passed")
            }
        }
        return !Task.isCancelled
    }

    private func handle(_ event: ChannelEvent) {
        update { state in
            switch event {
            case .receipts(let receipts):
                state.pending.received(receipts)
            case .closed(let error):
                (state.channel, state.isChannelLost) = (nil, true)
                state.pending.channelClosed(error)
            case .deliveries, .consumerCancelled:
                break
            }
        }
    }

    private func handle(_ outage: ConnectionSupervisor.Outage) {
        let deadline = update { state in
            state.outage = outage.error
            if !outage.error.isTransient {
                state.pending.fail(WarrenError(outage.error), includingSent: true) { _, _, _ in true }
            }
            return state.pending.earliestDeadline
        }
        guard outage.isNews, let timeLeft = deadline.map({ $0 - runtime.uptime }) else { return }
        // What a worker publishes has no deadline to speak of.
        let limit = timeLeft < .century / 2 ? Duration.seconds(timeLeft.inSeconds.rounded(.up)) : nil
        log.with("for", limit?.text)(
            .warning, "Cannot publish for now; trying again", ["error": outage.error.description])
    }
}
