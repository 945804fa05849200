import Foundation
import WarrenAMQP
import WarrenSupport

/// Hears Celery's `revoke`, for a worker that has a queue in Celery's format.
///
/// Only workers remember what is revoked, so each new one asks the others, as Celery's do. That publishes, which an
/// alarm blocks, so it has a connection of its own.
final class CeleryControl: Sendable {
    private enum Stage { case unneeded, asking, listening }

    private static let queuePrefix = "\(FleetExchange.commands.rawValue).revokes."
    /// As long as Celery's workers wait for the others' answers.
    private static let timeForAnswers = Duration.seconds(1)

    private let revoked: RevokedTasks
    private let queues: Awaitable<[JobQueue]>
    private let settings: WorkerSettings
    private let supervisor: ConnectionSupervisor
    private let stage: Awaitable<Stage>
    private let hasWarned = Locked(false)

    private var runtime: any Runtime { settings.broker.runtime }
    private var node: String { "warren@\(settings.id)" }

    init(_ revoked: RevokedTasks, queues: Awaitable<[JobQueue]>, settings: WorkerSettings) {
        (self.revoked, self.queues, self.settings) = (revoked, queues, settings)
        supervisor = ConnectionSupervisor(
            broker: settings.broker, name: "warren worker \(settings.id) (revokes)")
        stage = Awaitable(.unneeded, runtime: settings.broker.runtime)
    }

    /// Returns once the other workers have had time to say what is revoked.
    func catchUp() async {
        guard !settings.broker.isInProcess else { return }
        stage.update { if $0 == .unneeded { $0 = .asking } }
        await stage.wait(timeout: Self.timeForAnswers * 5) { $0 == .listening }
    }

    /// Runs until the task is cancelled, or until it finds that this user may not listen.
    func run() async {
        guard await stage.wait(until: { $0 != .unneeded }) else { return }
        do {
            try await supervisor.run(use: listen(on:)) { outage throws(WarrenError) in
                stage.update { $0 = .asking }
                // The worker says so itself when the broker is away or refuses its login.
                if outage.stage == .use, !outage.error.isTransient { throw WarrenError(outage.error) }
            }
        } catch {
            settings.log(
                .warning, "Cannot listen to Celery's commands, so a revoked task will run",
                ["error": error.description])
            stage.update { $0 = .listening }
            await close(timeout: .seconds(1))
        }
    }

    func close(timeout: Duration) async {
        await supervisor.close(timeout: timeout)
    }

    @Sendable private func listen(on session: BrokerSession) async throws(TransportError) {
        try await RequestChannel.on(session.connection) { requests throws(TransportError) in
            guard try await !requests.hasExchange(CeleryCommand.exchange) else { return }
            // Celery refuses it if it is durable.
            try await requests.send(
                .declareExchange(CeleryCommand.exchange, kind: "fanout", arguments: [:], isDurable: false))
        }
        let (queue, callers) = (
            Self.queuePrefix + JobID.make(), Awaitable<[CeleryCommand.Caller]>([], runtime: runtime)
        )
        let setup: [Request] = [
            .declareExclusiveQueue(
                queue,
                arguments: ["x-queue-type": .string("classic"), "x-max-length": .int(RevokedTasks.most)]),
            .bind(queue: queue, exchange: CeleryCommand.exchange, key: "", arguments: [:]),
        ]
        try await session.listen(on: queue, after: setup) { [self] message in
            guard let command = CeleryCommand(message.body, node: node, answers: Self.queuePrefix) else {
                return warnOfUnreadableCommand()
            }
            obey(command)
            callers.update { if let caller = command.caller, $0.count < 1000 { $0.append(caller) } }
        }
        await send(
            CeleryCommand.greeting(from: node, answerTo: queue), to: CeleryCommand.exchange, on: session)
        guard await runtime.sleep(for: Self.timeForAnswers) else { return }
        stage.update { $0 = .listening }
        while await callers.wait(until: { !$0.isEmpty }) {
            let (waiting, ids) = (callers.update { exchange(&$0, with: []) }, revoked.all)
            for caller in waiting where !caller.isNew || !ids.isEmpty {
                await send(
                    CeleryCommand.answer(to: caller, from: node, revoked: ids), to: caller.exchange,
                    key: caller.key,
                    on: session)
            }
        }
    }

    private func obey(_ command: CeleryCommand) {
        revoked.add(command.revoked)
        guard let signal = command.signal else { return }
        let names = Set(command.revoked)
        for consumer in queues.read({ $0 }).map(\.consumer) {
            for job in consumer.read({ $0.runningJobs }) where !names.isDisjoint(with: job.revocableNames) {
                consumer.executor.cancel(job, because: .revocation(signal: signal))
            }
        }
    }

    private func warnOfUnreadableCommand() {
        guard !hasWarned.withLock({ exchange(&$0, with: true) }) else { return }
        runtime.callOut { [settings] in
            settings.log(
                .warning,
                "Cannot read Celery's commands, so a revoked task will run; set task_serializer = 'json'")
        }
    }

    /// Nobody may be there to hear it, so a failure is no error.
    private func send(_ message: Envelope, to exchange: String, key: String = "", on session: BrokerSession)
        async
    {
        _ = try? await InboxChannel.on(session.connection, runtime: runtime) {
            channel throws(TransportError) in
            try await channel.publish([message], exchange: exchange, key: key)
        }
    }
}
