import Warren
import WarrenAMQP
import WarrenSupport

/// Starts and stops all that a store does in one worker.
final class SQLServices: StoreServices {
    private struct State {
        var backends: [StoreBackend] = []
        var queues: @Sendable () -> [any ServedQueue] = { [] }
        var tasks: [Task<Void, Never>] = []
    }

    private let store: SQLStore
    private let link: BrokerLink
    private let giveUpAfter: Duration?
    private let sender: DispatchSender
    private let heartbeat: Heartbeat
    private let presence: PresenceKeeper
    private let relay: Relay
    private let keeper: ScheduleKeeper
    private let state = Locked(State())
    private let isRelaying: Awaitable<Bool>

    private var runtime: any Runtime { link.runtime }
    private var runWatch: RunWatch {
        RunWatch(store: store, queues: state.withLock { $0.queues }, runtime: runtime)
    }

    init(store: SQLStore, _ link: BrokerLink, worker id: String, giveUpAfter: Duration?) {
        (self.store, self.link, self.giveUpAfter) = (store, link, giveUpAfter)
        (sender, heartbeat) = (
            DispatchSender(store: store, link), Heartbeat(store: store, link, worker: id)
        )
        presence = PresenceKeeper(store: store, link, heartbeat: heartbeat)
        keeper = ScheduleKeeper(store: store, link, heartbeat: heartbeat)
        (relay, isRelaying) = (
            Relay(store: store, link, sender: sender, heartbeat: heartbeat),
            Awaitable(true, runtime: link.runtime)
        )
    }

    func makeBackend(
        for queue: String, given: RecordedSettings, untracked: any JobBackend,
        collectLetters: @escaping @Sendable () async throws -> Void
    ) -> any JobBackend {
        let backend = StoreBackend(
            queue: queue, given: given, untracked: untracked, collectLetters: collectLetters, store: store,
            link, sender: sender, heartbeat: heartbeat, presence: presence)
        heartbeat.add(queue, given: given)
        state.withLock { $0.backends.append(backend) }
        return backend
    }

    func start(
        serving queues: @escaping @Sendable () -> [any ServedQueue],
        orElse fail: @escaping @Sendable (WarrenError) -> Void
    ) {
        state.withLock { $0.queues = queues }
        let tasks = [
            runtime.spawn { [self] in
                do throws(WarrenError) {
                    try await heartbeat.run(for: queues, giveUpAfter: giveUpAfter)
                } catch { fail(error) }
            },
            runtime.spawn { await self.runWatch.run() },
            runtime.spawn { [self] in
                await Pruner(store: store, link: link, heartbeat: heartbeat).run(
                    for: queues().map(\.layout.name))
            },
            runtime.spawn { [self] in
                defer { isRelaying.update { $0 = false } }
                guard await presence.waitForAdmission() else { return }
                // First, or a schedule that this version has retired would catch up once more.
                await keeper.look()
                let keeping = runtime.spawn { await self.keeper.run() }
                await relay.run()
                keeping.cancel()
            },
        ]
        state.withLock { $0.tasks = tasks }
    }

    func attend(to connection: any Connection) async { await presence.keep(on: connection) }

    func declare(_ schedules: ProgramSchedules) { keeper.declare(schedules) }

    /// So that a new worker finds its queues open when it looks for suspects.
    func waitForStore() async {
        await heartbeat.waitForFirstBeat(timeout: .seconds(2))
    }

    /// Sends what has been committed, and writes the last minute's history, as far as two seconds allow.
    func finish() async {
        let (backends, queues, tasks) = state.withLock {
            ($0.backends, exchange(&$0.queues, with: { [] }), $0.tasks)
        }
        for task in tasks { task.cancel() }
        await race(
            { [self] in
                await isRelaying.wait { !$0 }
                for backend in backends { await backend.drain() }
                await sender.drain(timeout: .century)
                await heartbeat.leave(queues())
            }, { await self.runtime.sleep(for: .seconds(2)) })
        for backend in backends { backend.close() }
        sender.close()
    }

    func catchUp() async throws(WarrenError) -> Duration? {
        sender.markNow()
        guard heartbeat.isRegistered, keeper.isCurrent, await !runWatch.cancelWhatIsCancelled(), sender.isIdle
        else {
            return .zero
        }
        let outlook = try await store.read { try DueJobs.Outlook(in: $0) }
        guard !outlook.hasWork, sender.isIdle, try await !store.read(DueJobs.areBeingSent) else {
            relay.wake()
            return .zero
        }
        return heartbeat.catchUp() ? outlook.untilDue : .zero
    }
}
