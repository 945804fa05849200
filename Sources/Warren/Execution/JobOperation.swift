import Foundation
import WarrenAMQP
import WarrenOperations
import WarrenSupport

/// The operation that a delivery becomes. It keeps what is known of one job, and ``JobExecutor`` does the rest.
///
/// What changes is behind a lock, its own or that of its holder, so any thread may use it.
final class JobOperation: AsyncOperation<Void>, @unchecked Sendable {
    private struct Run {
        var startedAt: Duration?
        var duration: Duration?
        /// The name of its typed handler.
        var handlerName: String?
        var cancelReason: CancelReason?
        /// The operation that the handler made, if it made one.
        weak var guest: Operation?
        /// How far that had come when it ended.
        var guestFraction: Double?
        var output: JobOutput?
        var claim: Claim?
        var admission: Task<Void, Never>?
        var commit: (task: Task<Void, Never>, start: Duration)?
    }

    let delivery: Delivery
    let metadata: JobMetadata
    /// The channel that delivered it, and the only one on which it can be settled.
    let channel: any Channel
    let slots: any SlotHolder
    let receivedAt: Duration
    /// Set if it came from the suspects' queue.
    let suspect: Suspect?
    /// Where its holder keeps it. Only the holder uses this, under its lock.
    var slotIndex = 0
    /// Only a job that has steps has this.
    let steps = SetOnce<Workflow.State>()

    private let executor: JobExecutor
    /// What the job's id is made from, if it came without one.
    private let serial = JobID.Serial()
    private let run = Locked(Run())

    init(
        _ delivery: Delivery, metadata: JobMetadata, on channel: any Channel, executor: JobExecutor,
        slots: any SlotHolder, receivedAt: Duration, suspect: Suspect?
    ) {
        (self.delivery, self.metadata, self.channel) = (delivery, metadata, channel)
        (self.executor, self.slots, self.receivedAt, self.suspect) = (executor, slots, receivedAt, suspect)
        super.init()
    }

    override func main() {
        executor.execute(self)
    }

    override func cancel() {
        executor.prepareToCancel(self, because: .request)
        super.cancel()
    }

    func cancelForGood() {
        executor.cancel(self, because: .store)
    }

    func cancelRun() {
        executor.cancel(self, because: .request)
    }

    /// Unlike a worker's own cancellations, this has reached the handler when it returns.
    func interrupt(because reason: CancelReason) {
        if executor.prepareToCancel(self, because: reason) { super.cancel() }
    }

    // MARK: What is known

    var queue: QueueContext { executor.queue }
    var id: String { metadata.id ?? JobID.make(serial) }
    var attempt: Int { ledger { $0.hasProgressed } == true ? 1 : metadata.record.attempts + 1 }
    var expiry: Date? { ledger { $0.hasSteps } == true ? nil : metadata.record.expiresAt }
    var startedAt: Duration? { run.withLock { $0.startedAt } }
    var output: JobOutput? { run.withLock { $0.output } }
    var trace: TraceContext? { run.withLock { $0.output?.trace } }
    var isTimeoutLifted: Bool { run.withLock { $0.output?.isTimeoutLifted == true } }
    var isRunning: Bool { run.withLock { $0.startedAt != nil && $0.duration == nil } }
    var claim: Claim? { run.withLock { $0.claim } }
    var summary: (duration: Duration?, handlerName: String?) {
        run.withLock { ($0.duration, $0.handlerName) }
    }
    var committingSince: Duration? { run.withLock { $0.commit?.start } }
    var fractionCompleted: Double? {
        let (guest, last) = run.withLock { ($0.guest, $0.guestFraction) }
        return reportedFraction ?? last ?? guest?.reportedFraction
    }

    /// Whether it has had to wait for a rate or a store before it could start.
    var hasWaitedToStart: Bool { run.withLock { $0.admission != nil } }

    var retryPolicy: RetryPolicy {
        // Only the death of its process fails an attempt of an app's task, and the next one tells Celery's code of that.
        guard metadata.terms?.appTask == nil else { return RetryPolicy(backoff: .milliseconds(100)) }
        return executor.handlers.withLock { $0.match(for: metadata.name) }?.retry
            ?? queue.settings.retryInForce
    }

    var timeout: Duration? { timeout(under: executor.handlers.withLock { $0.match(for: metadata.name) }) }

    func timeout(under handler: HandlerTable.Entry?) -> Duration? {
        metadata.terms?.timeout ?? handler?.timeout ?? queue.settings.timeout
    }

    /// How much longer than usual it may take to end, now that it is cancelled.
    var timeToCleanUp: Duration {
        switch cancelReason {
        case .timeout: metadata.terms?.timeToCleanUp ?? .zero
        // That is Celery's soft time limit.
        case .revocation(let signal) where signal.uppercased().hasSuffix("USR1") || signal == String(SIGUSR1):
            metadata.terms?.appTask == nil ? .zero : .seconds(60)
        default: .zero
        }
    }

    func ledger<Value>(_ read: (StepLedger) -> Value) -> Value? { steps.value?.ledger.withLock { read($0) } }

    func hasHandler(for name: String) -> Bool { executor.handlers.withLock { $0.match(for: name) != nil } }

    /// By the publisher's clock if the message has a time, and otherwise since it arrived.
    func timeWaited(until start: Duration) -> Duration {
        guard let readyAt = metadata.readyAt else { return start - receivedAt }
        return .milliseconds(max(queue.runtime.date.millisecondsSince1970 - readyAt.millisecondsSince1970, 0))
    }

    // MARK: What is learnt

    func begin(at time: Duration, handlerName: String?) {
        run.withLock { ($0.startedAt, $0.handlerName) = (time, handlerName) }
    }

    func note(_ claim: Claim) {
        run.withLock { $0.claim = claim }
        if let history = claim.history { steps.setIfEmpty(Workflow.State(history)) }
    }

    func noteGuest(_ guest: Operation) {
        run.withLock { $0.guest = guest }
    }

    func noteEnd(ofGuest guest: Operation) {
        let fraction = guest.reportedFraction
        run.withLock { $0.guestFraction = fraction }
    }

    var cancelReason: CancelReason? { run.withLock { $0.cancelReason } }

    /// Keeps the first reason, and returns whether this is it.
    func note(_ reason: CancelReason) -> Bool {
        run.withLock { run in
            guard run.cancelReason == nil else { return false }
            run.cancelReason = reason
            return true
        }
    }

    func changeOutput<Value>(_ change: (JobOutput) throws(WarrenError) -> Value) throws(WarrenError) -> Value
    {
        try run.withLock { run in
            Result { () throws(WarrenError) in
                guard run.duration == nil else { throw WarrenError(.cancelled, "the job has already ended") }
                let output = run.output ?? JobOutput()
                run.output = output
                return try change(output)
            }
        }.get()
    }

    /// Forgets the reply and follow-ups so far, since the handler begins again.
    func discardOutput() {
        run.withLock { $0.output?.discardMessages() }
    }

    /// Returns why the run was cancelled, if it was. Its output no longer changes.
    func end(at time: Duration) -> CancelReason? {
        run.withLock { run in
            run.duration = time - (run.startedAt ?? time)
            return run.cancelReason
        }
    }

    func beginAdmission(_ body: @escaping @Sendable () async -> Void) {
        run.withLock { $0.admission = queue.runtime.spawn(body) }
    }

    func cancelAdmission() {
        run.withLock { $0.admission }?.cancel()
    }

    /// The task is made under the lock, so that `cancelCommit` finds any that has begun.
    func beginCommit(_ body: @escaping @Sendable () async -> Void) {
        run.withLock { $0.commit = (queue.runtime.spawn(body), queue.runtime.uptime) }
    }

    func cancelCommit() {
        run.withLock { $0.commit?.task }?.cancel()
    }

    // MARK: Reporting

    var log: Log {
        queue.log.with("job", metadata.name).with("id", id)
            .with("traceparent", delivery.envelope.headers["traceparent"]?.string?.shortened(to: 128))
    }

    /// What only a listener would want is filled in only for one.
    func emit(_ kind: Event.Kind, _ describe: (inout Event) -> Void = { _ in }) {
        var event = Event(kind, queue: queue.name)
        event.isRedelivered = delivery.isRedelivered
        event.isUrgent = delivery.envelope.isUrgent
        describe(&event)
        queue.monitor.emit(event) { event in
            var event = event
            (event.jobID, event.jobName, event.attempt) = (id, metadata.name, attempt)
            return event
        }
    }
}
