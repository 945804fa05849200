import Foundation
import WarrenSupport

/// Takes jobs from queues, runs each as an operation, and acknowledges it when that has finished.
///
/// Add queues and handlers, then call ``run(stopOnSignals:)``. For more capacity, start more processes.
public final class Worker: Sendable, LongRunning {
    private enum Phase: Comparable {
        case new, running, stopping, stoppingNow
    }

    private struct State {
        var hasRun = false
        var expectsQueues = false
        var hasOwnSchedules = true
        var phase = Phase.new
        var failure: WarrenError?
    }

    package let settings: WorkerSettings
    package let sidecar = Locked<(any Sidecar)?>(nil)
    private let state: Awaitable<State>
    private let queues: Awaitable<[JobQueue]>
    private let monitor = Monitor()
    private let publisher: ConfirmingPublisher
    private let untracked: BrokerBackend
    private let services: (any StoreServices)?
    private let jobs: Jobs?
    private let revoked = RevokedTasks()
    private let budget: ByteBudget
    private let hasNewSuspects: Awaitable<Bool>

    private var runtime: any Runtime { settings.broker.runtime }

    /// Creates a worker. It does not connect yet.
    public init(_ settings: WorkerSettings) {
        self.settings = settings
        state = Awaitable(State(), runtime: settings.broker.runtime)
        queues = Awaitable([], runtime: settings.broker.runtime)
        publisher = ConfirmingPublisher(
            broker: settings.broker, name: "warren worker \(settings.id) (publishing)", log: settings.log,
            monitor: monitor)
        untracked = BrokerBackend(publisher: publisher)
        let declares = settings.queueDefaults.declares
        services = settings.store?.engine.makeServices(
            BrokerLink(
                broker: settings.broker, publisher: publisher, declares: declares, log: settings.log,
                monitor: monitor),
            worker: settings.id, giveUpAfter: settings.giveUpAfter)
        jobs = settings.store == nil ? nil : try? Jobs(settings.forPublishing)
        budget = ByteBudget(limit: settings.maxHeldBytes)
        hasNewSuspects = Awaitable(false, runtime: settings.broker.runtime)
    }

    /// The operation queue for the broker queue `name`. Add every queue before the worker runs.
    ///
    /// The first call for a name creates it, and lets `configure` change its settings. If a later call would
    /// change them, ``run(stopOnSignals:)`` throws, or if it has begun, the worker logs an error.
    public func queue(_ name: String, configure: (inout QueueSettings) -> Void = { _ in }) -> JobQueue {
        func existing(in queues: [JobQueue]) -> JobQueue? {
            queues.first { $0.consumer.queue.name == name }
        }
        if let queue = queues.read({ existing(in: $0) }) {
            if let change = queue.consumer.queue.settings.firstChange(by: configure) {
                queue.consumer.executor.handlers.withLock { $0.conflict = "is set up twice: \(change)" }
                if state.read({ $0.hasRun }) {
                    queue.consumer.queue.log(
                        .error, "The queue was set up again after the worker started, and keeps its settings",
                        ["change": change])
                }
            }
            return queue
        }

        let new = makeQueue(name, configure: configure)
        guard !state.read({ $0.hasRun }) else {
            new.consumer.queue.log(
                .error, "The queue was added after the worker started, and is not consumed")
            return new
        }
        return queues.update { queues in
            if existing(in: queues) == nil { queues.append(new) }
            return existing(in: queues) ?? new
        }
    }

    /// Lets the worker start with no queue, and wait for ``serve(_:)``.
    package func expectQueues() {
        state.update { $0.expectsQueues = true }
    }

    /// Adds queues that have their handlers, even while the worker runs.
    package func serve(_ new: [JobQueue]) throws(WarrenError) {
        for queue in new { try queue.consumer.validate() }
        state.update { state in
            guard state.phase < .stopping else { return }
            if state.hasRun { for queue in new { queue.consumer.attach(queue) } }
            queues.update { $0 += new }
        }
    }

    /// Has the worker keep a program's schedules in its store, in place of any that it had.
    package func declare(_ program: ProgramSchedules) throws(WarrenError) {
        if services == nil, let schedule = program.schedules.first {
            throw WarrenError(
                .invalidSetting,
                "the schedule '\(schedule.name)' needs a store; set WARREN_STORE, or with RabbitMQ alone use 'warren schedule'"
            )
        }
        services?.declare(program)
    }

    /// Leaves the schedules to a program, which may or may not declare any.
    package func leaveSchedulesToProgram() {
        state.update { $0.hasOwnSchedules = false }
    }

    /// Where the calls of its programs are performed. It has the worker's connections to the store.
    package func makeSession() -> Session {
        jobs.map { Session($0, for: .local) } ?? Session(settings.forPublishing)
    }

    /// Makes a queue for ``serve(_:)``.
    package func makeQueue(_ name: String, configure: (inout QueueSettings) -> Void) -> JobQueue {
        var queueSettings = settings.queueDefaults
        configure(&queueSettings)
        let store = services?.makeBackend(for: name, given: queueSettings.given, untracked: untracked) {
            [jobs] in
            if let jobs { try await DeadLetters(of: name, jobs.settings).handToStore() }
        }
        let context = QueueContext(
            name: name, settings: queueSettings, worker: settings, monitor: monitor,
            backend: store ?? untracked,
            jobs: jobs, revoked: revoked)
        return JobQueue(QueueConsumer(queue: context, hasNewSuspects: hasNewSuspects, budget: budget))
    }

    /// Handles the jobs of one type in the type's own queue, as that queue's `handle` does. Returns the queue.
    @discardableResult
    public func handle<Payload: Job>(
        _ type: Payload.Type, _ body: @escaping @Sendable (Payload, JobContext) async throws -> Payload.Reply
    ) -> JobQueue {
        handle(type, with: .task(body))
    }

    /// Handles the jobs of one type in the type's own queue, with a handler of any form. Returns the queue.
    @discardableResult
    public func handle<Payload: Job>(_ type: Payload.Type, with handler: Handler<Payload>) -> JobQueue {
        if type.queue.isEmpty {
            let flaw =
                "\(type) has no queue; give the type a 'static let queue', or use worker.queue(name).handle"
            state.update { $0.failure = WarrenError(.invalidSetting, flaw) }
        }
        let queue = queue(type.queue)
        queue.handle(type, with: handler)
        return queue
    }

    /// The worker's readiness, health and totals.
    public var status: WorkerStatus {
        WorkerStatus(queues: queues.read { $0 }.map(\.consumer.status))
    }

    /// The worker's metrics as they stand. `WarrenHTTP` serves them, or an app's own server can.
    public var metrics: [Metric] {
        let queues = status.queues
        return Metric.ofWorker(monitor.totals { $0 }, queues, droppedLines: settings.log.droppedLines)
    }

    /// The worker's events from now until it has stopped. Each call gives a stream of its own, which keeps
    /// the newest 65,536 events if its reader falls behind.
    public func events() -> AsyncStream<Event> {
        monitor.events()
    }

    /// Works until the worker has stopped, reconnecting whenever it must. A worker runs once.
    ///
    /// With `stopOnSignals`, SIGTERM or SIGINT calls ``stop()`` and a second one ``stopNow()``. Cancelling
    /// the task is the same as ``stopNow()``.
    ///
    /// It throws if a setting, the login or a permission is wrong at the start, if it gives up on the broker,
    /// or if jobs still run when the stop is over.
    public func run(stopOnSignals: Bool = false) async throws(WarrenError) {
        try await runToEnd(stopOnSignals: stopOnSignals)
    }

    /// Begins a graceful stop: nothing new is taken, and running jobs have the grace period to finish.
    /// Those that have not are then cancelled, as by ``stopNow()``.
    public func stop() {
        advance(to: .stopping)
    }

    /// Cancels the running jobs and waits up to 5 s. Those that finish all the same are acknowledged, and
    /// the others go back to the broker without using an attempt.
    public func stopNow() {
        advance(to: .stoppingNow)
    }

    /// Whether every queue has the consumers that its limit calls for, or is paused.
    package var isSteady: Bool {
        queues.read { $0 }.allSatisfy { $0.consumer.read { $0.isSteady } }
    }

    /// The uptimes until which jobs wait in their slots for a rate.
    package var permitTimes: [Duration] { queues.read { $0 }.flatMap(\.consumer.queue.pacer.wakeTimes) }

    /// The uptimes until which jobs wait for others to share a bulk handler with.
    package var gatheringTimes: [Duration] {
        queues.read { $0 }.flatMap { $0.consumer.executor.handlers.withLock { $0.gatherers } }.flatMap(
            \.deadlines)
    }

    /// Has the worker look at its store, and returns how long it is until it has more to do there.
    package func catchUpWithStore() async throws(WarrenError) -> Duration? {
        try await services?.catchUp()
    }

    /// Tells the worker of an exchange, which may be the marker of a lasting pause.
    package func notice(exchange: String, exists: Bool) {
        for queue in queues.read({ $0 }) where queue.consumer.queue.layout.pauseMarker == exchange {
            queue.pauseWatch.hear(isPaused: exists)
        }
    }

    package func stopForSignal() {
        advance(to: state.read { $0.phase } < .stopping ? .stopping : .stoppingNow)
    }

    private func advance(to phase: Phase, failure: WarrenError? = nil) {
        let known = queues.read { $0 }
        for queue in known { queue.consumer.send(.stopBegan) }
        state.update { ($0.phase, $0.failure) = (max($0.phase, phase), $0.failure ?? failure) }
        for queue in queues.read({ $0 }).dropFirst(known.count) { queue.consumer.send(.stopBegan) }
    }

    package func start() throws(WarrenError) -> Task<WarrenError?, Never> {
        let (queues, hasRun) = state.update { state in
            defer { (state.hasRun, state.phase) = (true, max(state.phase, .running)) }
            return (self.queues.read { $0 }, state.hasRun)
        }
        guard !hasRun else { throw WarrenError(.invalidSetting, "a worker runs once; make a new one") }
        do {
            try validate(queues.map(\.consumer))
            if state.read({ $0.hasOwnSchedules }) {
                let schedules = try queues.flatMap { $0.schedules.withLock { $0.take() ?? [] } }.map {
                    each throws(WarrenError) in try each.get()
                }
                let handlers = Dictionary(
                    queues.map { ($0.consumer.queue.name, $0.consumer.executor.handlers.withLock { $0 }) }
                ) { first, _ in first }
                try declare(
                    ProgramSchedules(schedules, queues: Set(handlers.keys)) {
                        handlers[$0.queue]?.match(for: $0.message.name) != nil
                    })
            }
        } catch {
            monitor.end()
            throw error
        }
        for queue in queues { queue.consumer.attach(queue) }
        return runtime.spawn { await self.live() }
    }

    private func validate(_ consumers: [QueueConsumer]) throws(WarrenError) {
        if let failure = state.read({ $0.failure }) { throw failure }
        guard !consumers.isEmpty || state.read({ $0.expectsQueues }) else {
            throw WarrenError(.invalidSetting, "the worker has no queue; add one first")
        }
        guard (1...200).contains(settings.id.utf8.count) else {
            throw WarrenError(.invalidSetting, "a worker's id must have 1 to 200 bytes")
        }
        for consumer in consumers { try consumer.validate() }
    }

    private var consumers: [QueueConsumer] { queues.read { $0 }.map(\.consumer) }

    private func live() async -> WarrenError? {
        defer {
            for consumer in consumers { consumer.attach(nil) }
            monitor.end()
        }
        if consumers.isEmpty {
            await race(
                { await self.queues.wait { !$0.isEmpty } },
                { await self.state.wait { $0.phase >= .stopping } })
            if consumers.isEmpty { return nil }
        }
        let stopwatch = Stopwatch()
        let connection = WorkerConnection(
            queues: queues, settings: settings, monitor: monitor, services: services, revoked: revoked,
            hasNewSuspects: hasNewSuspects
        ) {
            let reason = self.consumers.compactMap(\.haltReason).first
            self.advance(
                to: .stopping, failure: reason.map { WarrenError(.refused, "a job cannot run here: \($0)") })
        }
        services?.start(
            serving: { [queues] in queues.read { $0 }.map(\.consumer) },
            orElse: { self.advance(to: .stopping, failure: $0) })
        let connecting = runtime.spawn {
            await self.services?.waitForStore()
            do throws(WarrenError) { try await connection.run() } catch {
                self.advance(to: .stopping, failure: error)
            }
        }
        let reporter = Reporter(queues: queues, settings: settings, monitor: monitor)
        let reporting = settings.joinsFleet ? runtime.spawn { await reporter.run() } : nil
        await state.wait { $0.phase >= .stopping }
        connecting.cancel()

        let shutdown = Shutdown(
            consumers: consumers, connection: connection, publisher: publisher, services: services,
            settings: settings)
        await race({ await shutdown.letJobsFinish() }, { await self.state.wait { $0.phase == .stoppingNow } })
        let abandonment = await shutdown.end(after: connecting) { timeLeft in
            reporting?.cancel()
            for consumer in consumers { consumer.logTotals(since: stopwatch) }
            async let flushed: Void = settings.log.flush(timeout: timeLeft)
            await reporter.leave(timeout: timeLeft)
            await flushed
        }
        return state.read { $0.failure } ?? abandonment
    }
}

extension QueueConsumer {
    fileprivate func logTotals(since start: Stopwatch) {
        guard read({ $0.hasEverConsumed }) else { return }
        let totals = status
        queue.log(
            .info, "Stopped after \(totals.acks.counting("run")) \(start.summary(of: totals.acks))",
            [
                "succeeded": "\(totals.succeeded)", "retried": "\(totals.retried)", "dead": "\(totals.dead)",
                "discarded": "\(totals.discarded)", "cancelled": "\(totals.cancelled)",
                "requeued": "\(totals.requeued)",
            ])
    }

    fileprivate func validate() throws(WarrenError) {
        let name = queue.name
        try QueueLayout.validate(name)
        if let conflict = executor.handlers.withLock({ $0.conflict }) {
            throw WarrenError(.invalidSetting, "the queue '\(name)' \(conflict)")
        }
        if executor.handlers.withLock({ $0.isEmpty }) {
            throw WarrenError(.invalidSetting, "the queue '\(name)' has no handler; add one first")
        }
        for binding in queue.settings.bindings
        where !(1...255).contains(binding.exchange.utf8.count) || binding.key.utf8.count > 255 {
            throw WarrenError(
                .invalidSetting,
                "a binding of '\(name)' needs an exchange, and it and the key at most 255 bytes each")
        }
        for entry in queue.settings.bindings.flatMap({ HeaderValue.table($0.arguments).entries }) {
            guard let flaw = entry.flaw() else { continue }
            throw WarrenError(
                .invalidSetting, "the binding argument '\(entry.name.prefix(60))' of '\(name)' \(flaw)")
        }
    }
}
