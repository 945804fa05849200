import WarrenAMQP
import WarrenSupport

/// Counts the delayed jobs, and finds the delay queues that are blocked.
///
/// When a full queue refuses jobs that have come due, they stay in their delay queue, where AMQP does not count
/// them, and hold up all behind them. The only sign is that a probe does not come through.
final class DelayWatch {
    private struct Probe {
        let sentAt: Duration
        var hasArrived = false
    }

    static let patience = Duration.seconds(1)
    private static let interval = Duration.seconds(10)

    private let session: BrokerSession
    private let runtime: any Runtime
    private let id = JobID.make()
    /// The latest for each queue, by its message id.
    private let probes: Awaitable<[String: Probe]>
    private var channel: (any Channel)?
    private let isClosed = Locked(false)
    private let start: Duration

    /// Whether probes are being sent. They need a delay chain, and the permission to use it.
    private var isProbing: Bool { channel != nil && session.alarm == nil && !isClosed.withLock { $0 } }

    init(on session: BrokerSession, runtime: any Runtime) {
        (self.session, self.runtime, start) = (session, runtime, runtime.uptime)
        probes = Awaitable([:], runtime: runtime)
    }

    /// Counts the delayed jobs, and sends the probes that are due. `blocked` is `nil` if no probe can be sent.
    ///
    /// `count` gives a queue's ready messages, or `nil` if it does not exist.
    func look(counting count: (String) async throws(TransportError) -> Int?) async throws(TransportError)
        -> (delayed: Int, blocked: [String]?)
    {
        var stages: [(stage: DelayChain.Stage, ready: Int)] = []
        for lane in DelayChain.lanes {
            for stage in lane {
                guard let ready = try await count(stage.name) else { break }
                let isOwnWaiting = ready > 1 && probes.read { $0[id + stage.name]?.hasArrived == false }
                stages.append((stage, ready - (isOwnWaiting ? 1 : 0)))
            }
        }
        if channel == nil, !isClosed.withLock({ $0 }), session.alarm == nil,
            try await count(DelayChain.probes) != nil
        {
            try await listen()
        }

        let now = runtime.uptime
        let overdue = stages.filter { stage, ready in
            guard let probe = probes.read({ $0[id + stage.name] }), !probe.hasArrived else { return false }
            let wait = ready == 0 ? .zero : DelayChain.lifetime(of: stage.level)
            return now - probe.sentAt >= wait + Self.patience
        }.map(\.stage.name)
        // One that has only just left the head of its queue is still on its way.
        await probes.wait(timeout: .milliseconds(200)) { [id] probes in
            overdue.allSatisfy { probes[id + $0]?.hasArrived == true }
        }
        let blocked = overdue.filter { name in probes.read { $0[id + name]?.hasArrived == false } }
        if isProbing { for (stage, ready) in stages { send(through: stage, behind: ready, at: now) } }
        return (stages.reduce(0) { $0 + $1.ready }, isProbing ? blocked : nil)
    }

    private func send(through stage: DelayChain.Stage, behind ready: Int, at now: Duration) {
        // Others count a probe that waits as a job, so only a watch that stays sends one, and only for a short wait.
        let mayWait = now - start > Self.interval && DelayChain.lifetime(of: stage.level) < .seconds(70)
        guard let channel, ready == 0 || mayWait,
            let publication = DelayChain.probe(of: stage, id: id + stage.name)
        else { return }
        let last = probes.read { $0[id + stage.name] }
        guard last.map({ now - $0.sentAt >= Self.interval * ($0.hasArrived ? 1 : 30) }) ?? true else {
            return
        }
        probes.update { $0[id + stage.name] = Probe(sentAt: now) }
        channel.publish([publication])
    }

    private func listen() async throws(TransportError) {
        let queue = "\(FleetExchange.reports.rawValue).\(id)"
        do {
            try await session.listen(
                on: queue,
                after: [.declareExclusiveQueue(queue, arguments: ["x-queue-type": .string("classic")])]
                    + DelayChain.bindings(toReach: DelayChain.probes, listener: queue)
            ) { [probes] probe in
                probes.update { $0[probe.messageID ?? ""]?.hasArrived = true }
            }
            // A user who may not publish to the chain loses the channel.
            let channel = try await session.connection.openChannel { [isClosed] event in
                if case .closed = event { isClosed.withLock { $0 = true } }
            }
            try await channel.request(.selectConfirms)
            self.channel = channel
        } catch {
            guard !error.isTransient else { throw error }
            isClosed.withLock { $0 = true }
        }
    }
}
