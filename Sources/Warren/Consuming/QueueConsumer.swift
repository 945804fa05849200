import Foundation
import WarrenAMQP
import WarrenSupport

/// Joins one broker queue to its operation queue. It gives events to a ``ConsumerMachine``, and performs the
/// actions that come back.
final class QueueConsumer: SlotHolder {
    let queue: QueueContext
    let executor: JobExecutor
    let suspectRule = SuspectRule()
    let heldSuspects = HeldSuspects()
    /// Kept only by a worker that stops when empty.
    let pendingRetries: PendingRetries?

    private let machine: Awaitable<ConsumerMachine>
    /// Set when this worker has filed a suspect, of any queue.
    private let hasNewSuspects: Awaitable<Bool>
    private let budget: ByteBudget
    private let halt = Locked<String?>(nil)
    private let consumerTimeouts = ConsumerTimeoutRule()
    /// Set only while the worker runs, since it closes a cycle. A weak reference slows every use of the queue.
    private let operationQueue = Locked<OperationQueue?>(nil)

    init(
        queue: QueueContext, hasNewSuspects: Awaitable<Bool>,
        budget: ByteBudget
    ) {
        self.budget = budget
        self.queue = queue
        self.hasNewSuspects = hasNewSuspects
        executor = JobExecutor(
            queue: queue,
            rules: [
                FormatRule(), RevocationRule(), ExpiryRule(), EarlyArrivalRule(), StartTimeRule(),
                SharedQueueRule(),
                suspectRule,
                consumerTimeouts,
            ])
        pendingRetries = queue.worker.runsUntilEmpty ? PendingRetries(queue.runtime) : nil
        machine = Awaitable(ConsumerMachine(workerRate: queue.settings.workerRate), runtime: queue.runtime)
    }

    func attach(_ operations: OperationQueue?) {
        operationQueue.withLock { $0 = operations }
    }

    // MARK: Events and actions

    func send(_ event: ConsumerMachine.Event) {
        let then = machine.update { machine in
            let actions = machine.handle(event)
            if let (consumers, channel) = actions.cancel { cancel(consumers, on: channel) }
            if let (job, acks) = actions.settle {
                if acks { job.channel.ack(job.delivery.tag) } else { job.channel.requeue(job.delivery.tag) }
            }
            if let (consumer, prefetch, channel) = actions.consume {
                consume(as: consumer, prefetch: prefetch, on: channel)
            }
            return actions.then
        }
        switch then {
        case .enqueue(let jobs): operationQueue.withLock { $0 }?.addOperations(jobs, waitUntilFinished: false)
        case .withdraw(let jobs):
            for job in jobs { executor.withdraw(job) }
            // No more are coming for now.
            for gatherer in executor.handlers.withLock({ $0.gatherers }) { gatherer.flush() }
        case .cancel(let jobs): for job in jobs { executor.cancel(job, because: .lostChannel) }
        case nil: break
        }
    }

    /// A request that fails has closed the channel, which is dealt with as such.
    private func consume(as consumer: Int, prefetch: Int, on channel: any Channel) {
        channel.send(.prefetch(UInt16(clamping: prefetch))) { _ in }
        channel.send(.consume(queue: queue.name, consumer: consumer)) { result in
            if case .success = result { self.send(.consumerStarted(consumer)) }
        }
    }

    private func cancel(_ consumers: [Int], on channel: any Channel) {
        for consumer in consumers {
            channel.send(.cancel(consumer: consumer)) { result in
                if case .success = result { self.send(.consumerEnded(consumer)) }
            }
        }
    }

    // MARK: The channel

    func openChannel(on connection: any Connection) async throws(TransportError) {
        // Nothing is delivered before the machine knows of the channel.
        let opened = Locked<(any Channel)?>(nil)
        let channel = try await connection.openChannel { [self] event in
            switch event {
            case .deliveries(let deliveries):
                if let channel = opened.withLock({ $0 }) { receive(deliveries, on: channel) }
            case .consumerCancelled(let consumer):
                // RabbitMQ 4.3 keeps a consumer that has timed out, and a late ack would revive it.
                opened.withLock { $0 }?.send(.cancel(consumer: consumer)) { _ in }
                send(.consumerCancelledByBroker(consumer))
            case .closed(let error):
                opened.withLock { $0 = nil }
                if ConsumerTimeoutRule.isCause(of: error) { blameForTimeout() }
                heldSuspects.channelClosed(at: queue.runtime.date)
                send(.channelClosed(error))
            case .receipts:
                break
            }
        }
        opened.withLock { $0 = channel }
        heldSuspects.channelOpened(at: queue.runtime.date)
        send(.channelOpened(channel))
        // If it had closed already, nothing else would end the cycle.
        if !read({ $0.hasChannel }) { opened.withLock { $0 = nil } }
    }

    func closeChannelAfterTimeout() async {
        blameForTimeout()
        await flushAcks()
        _ = try? await read { $0.channel }?.request(.close)
        await wait { !$0.hasChannel }
    }

    private func blameForTimeout() {
        consumerTimeouts.blame(read { $0.held.filter($0.canSettle) }, at: queue.runtime.uptime)
    }

    private func receive(_ deliveries: [Delivery], on channel: any Channel) {
        let now = queue.runtime.uptime
        var (jobs, excess) = ([JobOperation](), [JobOperation]())
        jobs.reserveCapacity(deliveries.count)
        for delivery in deliveries where delivery.consumer != .flushingConsumer {
            let job = executor.decode(delivery, on: channel, for: self, at: now)
            // A queue always takes one job, however large.
            if budget.add(job) || (jobs.isEmpty && !read { $0.holdsJobs }) {
                jobs.append(job)
            } else {
                excess.append(job)
            }
        }
        // Before the jobs can start, since each may send another retry under the same id.
        pendingRetries?.arrived(jobs)
        send(.delivered(jobs))
        if !excess.isEmpty { overflow(by: excess) }
    }

    /// Takes in the answer to a `get`. It is kept whatever its size, since there is only one at a time.
    func receive(_ job: JobOperation?, reserved reservation: ConsumerMachine.Reservation) {
        let fits = job.map(budget.add) ?? true
        send(.fetched(job, reservation))
        if !fits { overflow(by: []) }
    }

    private func overflow(by jobs: [JobOperation]) {
        let isNews = read { $0.ceiling == nil }
        send(.overflowed(jobs))
        guard isNews else { return }
        queue.runtime.spawn { [self] in
            queue.log(
                .warning, "Taking fewer jobs than the limit, since their bodies would take too much memory",
                ["max_held_bytes": String(budget.limit)])
            while read({ $0.ceiling != nil && !$0.isStopping }), await queue.runtime.sleep(for: .seconds(1)) {
                if budget.hasRoomToDouble { send(.roomReturned) }
            }
        }
    }

    /// Sees that the broker has applied every ack, so that the connection can close.
    func flushAcks() async {
        try? await read { $0.channelToFlush }?.flushAcks(to: queue.name)
    }

    // MARK: A job's slot

    var limits: (room: Int, highest: Int) {
        read { ($0.room, $0.automaticLimit?.range.upperBound ?? $0.limit) }
    }

    func reserveSlot() -> ConsumerMachine.Reservation? { machine.update { $0.reserveSlot() } }
    func isWaiting(_ job: JobOperation) -> Bool { read { $0.isWaiting(job) } }
    func withdraw(_ job: JobOperation) -> Bool { machine.update { $0.withdraw(job) } }
    func finish(_ job: JobOperation) -> Bool { machine.update { $0.finish(job) } }
    func markStuck(_ job: JobOperation) -> Bool { machine.update { $0.markStuck(job) } }
    func canSettle(_ job: JobOperation) -> Bool { read { $0.canSettle(job) } }

    func start(_ job: JobOperation) -> Bool {
        defer { if queue.pacer.hasWorkerRate { send(.paceKept) } }
        return machine.update { $0.start(job) }
    }

    func dispatch(_ work: @escaping @Sendable () -> Void) {
        (operationQueue.withLock { $0 }?.underlyingQueue ?? .global()).async(execute: work)
    }

    /// It tries again later, since a worker that can run the job may have taken it by then.
    func halt(over job: JobOperation, because reason: String) {
        guard halt.withLock({ exchange(&$0, with: reason) }) == nil else { return }
        send(.handlerChanged(isDown: true))
        job.log(.error, "Taking no jobs for 30s, since this one cannot run here", ["reason": reason])
        _ = queue.runtime.schedule(after: .seconds(30)) { [self] in
            halt.withLock { $0 = nil }
            send(.handlerChanged(isDown: false))
        }
    }

    /// Why the queue has a job that this worker cannot run.
    var haltReason: String? { halt.withLock { $0 } }

    func settle(_ job: JobOperation, as settlement: Settlement) {
        if let delay = settlement.delay, job.claim == nil { pendingRetries?.expect(job.id, after: delay) }
        // A quorum queue can count a message that it was given back only a moment later.
        if !settlement.acks { pendingRetries?.expect(job.id, after: .zero) }
        if job.suspect != nil, settlement.acks { heldSuspects.forget(job.id) }
        budget.remove(job)
        send(.settled(job, acks: settlement.acks))
        if settlement.filesSuspect { hasNewSuspects.update { $0 = true } }
    }

    // MARK: Reading

    func read<Value>(_ body: (ConsumerMachine) -> Value) -> Value {
        machine.read { body($0) }
    }

    /// Returns `false` on the timeout or the task's cancellation.
    @discardableResult
    func wait(timeout: Duration? = nil, until condition: @escaping @Sendable (ConsumerMachine) -> Bool) async
        -> Bool
    {
        await machine.wait(timeout: timeout, until: condition)
    }

    /// How long the job that has waited longest for the broker to store its writes has done so.
    var longestCommit: Duration? {
        read { $0.settlingJobs }.compactMap(\.committingSince).min().map { queue.runtime.uptime - $0 }
    }

    var status: QueueStatus {
        let (limit, running, stuck, isPaused, isReady, automatic) = read {
            ($0.limit, $0.running, $0.stuck, $0.isPaused, $0.isReady, $0.automaticLimit)
        }
        var status = queue.monitor.totals { QueueStatus($0[queue: queue.name]) }
        (status.limit, status.running, status.stuck) = (limit, running, stuck)
        (status.automaticLimit, status.limitReason) = (automatic?.range, automatic?.reason)
        (status.isPaused, status.isReady) = (
            isPaused, isReady && longestCommit ?? .zero < queue.worker.blockedAfter
        )
        let now = queue.runtime.uptime
        (status.retrying, status.recentErrors) = queue.failures.withLock {
            ($0.retrying(at: now), $0.groups(at: now))
        }
        status.isHealthy = stuck <= max(queue.worker.maxStuckJobs ?? limit / 2, 0)
        return status
    }
}

extension QueueConsumer: ServedQueue {
    var layout: QueueLayout { queue.layout }
    var isTakingJobs: Bool { read { $0.isOpen && $0.startsJobs } }
    var heldJobs: [any DeliveredJob] { read { $0.held } }
    var runningJobs: [any DeliveredJob] { read { $0.runningJobs } }

    var totals: (acks: Int, failures: Int, runs: Int, seconds: Double) {
        let totals = queue.monitor.totals { $0[queue: queue.name] }
        return (totals.acks, totals.failures, totals.durations.count, totals.durations.sum)
    }

    func setDown(_ isDown: Bool) { send(.handlerChanged(isDown: isDown)) }
}
