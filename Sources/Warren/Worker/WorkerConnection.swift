import WarrenAMQP
import WarrenSupport

/// A worker's consuming connection, with every queue served on it.
struct WorkerConnection {
    private let queues: Awaitable<[JobQueue]>
    private let settings: WorkerSettings
    private let supervisor: ConnectionSupervisor
    private let services: (any StoreServices)?
    private let isolation: CrashIsolation
    private let celery: CeleryControl
    private let onEmpty: @Sendable () -> Void

    private var consumers: [QueueConsumer] { queues.read { $0 }.map(\.consumer) }

    init(
        queues: Awaitable<[JobQueue]>, settings: WorkerSettings, monitor: Monitor,
        services: (any StoreServices)?, revoked: RevokedTasks, hasNewSuspects: Awaitable<Bool>,
        onEmpty: @escaping @Sendable () -> Void
    ) {
        (self.queues, self.settings, self.services, self.onEmpty) = (queues, settings, services, onEmpty)
        supervisor = ConnectionSupervisor(broker: settings.broker, name: "warren worker \(settings.id)") {
            monitor.emit($0)
        }
        celery = CeleryControl(revoked, queues: queues, settings: settings)
        isolation = CrashIsolation(
            queues: queues, settings: settings, hasNewSuspects: hasNewSuspects)
    }

    /// Runs until the task is cancelled, which leaves the connection open for the jobs that still run.
    func run() async throws(WarrenError) {
        async let _ = celery.run()
        try await supervisor.run(giveUpAfter: settings.giveUpAfter, use: serve(on:)) {
            outage throws(WarrenError) in
            try outage.throwOrLog(
                to: settings.log, ifLost: "Lost the broker; running jobs are cancelled and will run again")
        }
    }

    func close(timeout: Duration) async {
        async let closed: Void = celery.close(timeout: min(timeout, .seconds(1)))
        await supervisor.close(timeout: timeout)
        await closed
    }

    @Sendable private func serve(on session: BrokerSession) async throws(TransportError) {
        let connection = session.connection
        let version = connection.version.map(String.init).joined(separator: ".")
        settings.log(
            .info, "Connected", ["broker": connection.peer, "version": version, "worker": settings.id])
        let drain = isolation.keepIdleIfNew()
        async let _ = isolation.run(on: connection, afterIdling: drain)
        async let _ = services?.attend(to: connection)
        async let _ = stopIfEmptied(on: connection)
        let declaring = AsyncSemaphore(
            permits: QueueSettings.declaresAtOnce, runtime: settings.broker.runtime)
        let probe = BacklogProbe(on: connection, runtime: settings.broker.runtime)
        do {
            try await queues.forEachAsAdded { queue async throws(TransportError) in
                async let _ = LimitTuner(jobQueue: queue, probe: probe).run()
                try await Subscription(
                    consumer: queue.consumer, pauseWatch: queue.pauseWatch, connection: connection,
                    declaring: declaring, celery: celery
                ).run()
            }
        } catch {
            let needed = consumers.count + QueueSettings.spareChannels
            guard error.kind == .conflict, needed > connection.channelLimit else { throw error }
            throw TransportError(
                .conflict,
                "\(error); for \(consumers.count.counting("queue")), channel_max must be at least \(needed)")
        }
    }

    private func stopIfEmptied(on connection: any Connection) async {
        guard settings.runsUntilEmpty else { return }
        if await EmptinessWatch(queues: queues, runtime: settings.broker.runtime).wait(on: connection) {
            onEmpty()
        }
    }
}
