import WarrenAMQP
import WarrenSupport

/// Keeps one queue consumed on one connection, coming back from a closed channel or a deleted queue.
struct Subscription {
    let consumer: QueueConsumer
    let pauseWatch: PauseWatch
    let connection: any Connection
    /// Declaring takes a channel of its own, so the queues of a connection take turns.
    let declaring: AsyncSemaphore
    let celery: CeleryControl

    private var queue: QueueContext { consumer.queue }

    /// Runs until the task is cancelled or the worker stops. It throws only if the queue has never worked, and
    /// the broker says that it cannot.
    func run() async throws(TransportError) {
        guard await queue.adoptRecordedSettings(), await queue.waitForProgram() else { return }
        guard queue.layout.format == .celery || queue.appTasks.withLock({ $0.isEmpty }) else {
            throw TransportError(.conflict, "the program runs a Celery app, so give --format celery")
        }
        if queue.layout.format == .celery { await celery.catchUp() }
        warnIfJobsCanOutlastTimeout()
        async let _ = pauseWatch.run(on: connection, turns: declaring)
        async let _ = queue.backend.tend(consumer, on: connection)
        var backoff = Backoff(queue.runtime)
        while !Task.isCancelled, !consumer.read({ $0.isStopping }) {
            let start = queue.runtime.uptime
            let failure = await consume()
            if Task.isCancelled { return }
            if let failure, !failure.isTransient, !consumer.read({ $0.hasEverConsumed }) { throw failure }
            backoff.reset(ifItLasted: queue.runtime.uptime - start)
            // If the whole connection has gone, the task is cancelled meanwhile and the worker says so.
            guard await queue.runtime.sleep(for: backoff.next()) else { return }
            report(failure)
        }
    }

    /// Returns why consuming ended, or `nil` if the broker cancelled it.
    private func consume() async -> TransportError? {
        do throws(TransportError) {
            guard await declaring.wait() else { return .closed }
            defer { declaring.signal() }
            if queue.layout.isFormatAssumed, queue.layout.declares, !consumer.read({ $0.hasEverConsumed }) {
                try await CeleryQueue.refuse(
                    queue.layout, on: connection, patience: RequestChannel.workersPatience)
            }
            try await queue.backend.claim(queue.layout, on: connection)
            consumer.suspectRule.hasQueue = try await Declarer.on(
                connection, log: queue.log, patience: RequestChannel.workersPatience
            ) {
                declarer throws(TransportError) in
                try await declarer.prepare(toConsume: queue.layout, bindings: queue.settings.bindings)
            }
            try await pauseWatch.look(on: connection)
            consumer.send(.queueDeclared)
            if !consumer.read({ $0.hasChannel || $0.channelLoss != nil }) {
                try await consumer.openChannel(on: connection)
            }
        } catch {
            return error
        }
        await consumer.wait { $0.isConsuming || !$0.isOpen }
        if consumer.read({ $0.isConsuming }) {
            queue.log(.info, "Consuming", ["limit": String(consumer.read { $0.limit })])
        }
        await consumer.wait { !$0.isOpen }
        guard let loss = consumer.read({ $0.channelLoss }) else { return await closeIfTimedOut() }
        guard loss.kind == .conflict, loss.description.contains("'x-priority'") else { return loss }
        return TransportError(
            .conflict,
            "'\(queue.name)' is a stream, which gives every message to every worker and none back; "
                + "use a quorum or classic queue")
    }

    /// RabbitMQ 4.3 ends a consumer that has timed out as it does one whose queue was deleted, where older
    /// versions close the channel. If the queue is still there, this does what they do.
    private func closeIfTimedOut() async -> TransportError? {
        guard !Task.isCancelled, !connection.version.lexicographicallyPrecedes([4, 3]) else { return nil }
        let exists = try? await RequestChannel.on(connection) { requests throws(TransportError) in
            try await requests.hasQueue(queue.name)
        }
        guard exists == true else { return nil }
        await consumer.closeChannelAfterTimeout()
        return ConsumerTimeoutRule.error
    }

    private func report(_ failure: TransportError?) {
        guard let failure else {
            return queue.log(
                .warning,
                "The broker cancelled the consumer, as it does when a queue is deleted; starting again")
        }
        if ConsumerTimeoutRule.isCause(of: failure) {
            queue.log(
                .error, "A job \(ConsumerTimeoutRule.advice). Its neighbours were cancelled too",
                ["error": failure.description])
        } else {
            queue.log(.warning, "Not consuming; trying again", ["error": failure.description])
        }
    }

    private func warnIfJobsCanOutlastTimeout() {
        let longest = max(
            queue.settings.timeout ?? .zero,
            consumer.executor.handlers.withLock { $0.longestTimeout } ?? .zero)
        if queue.layout.format == .celery {
            guard !(.milliseconds(1)...CeleryQueue.consumerTimeout).contains(longest),
                !consumer.read({ $0.hasEverConsumed })
            else { return }
            return queue.log(
                longest == .zero ? .info : .warning,
                "On Celery's queues, the broker takes back a task after \(CeleryQueue.consumerTimeout.text) unless it is told to wait longer",
                [
                    "with": CeleryQueue.cureForTimeout(
                        of: queue.name, on: queue.worker.broker, version: connection.version)
                ])
        }
        guard longest > ConsumerTimeoutRule.limit(onVersion: connection.version) else { return }
        queue.log(
            .warning,
            "A job that takes its full timeout of \(longest.text) may be one that \(ConsumerTimeoutRule.advice)"
        )
    }
}
