import Foundation
import WarrenAMQP
import WarrenOperations

/// One run of one job: the operation that a delivery becomes.
final class JobOperation: AsyncOperation<Void>, @unchecked Sendable {
    let consumer: QueueConsumer
    let delivery: Delivery
    /// The channel that delivered it, and the only one on which it can be settled.
    let channel: any Channel
    let id: String
    let record: JobRecord
    let receivedAt: Duration
    /// The case against it, if it came from the suspects' queue.
    let trial: Suspicion?

    private let passedTimeout = Locked<Duration?>(nil)

    init(
        _ delivery: Delivery, on channel: any Channel, for consumer: QueueConsumer, at time: Duration,
        trial: Suspicion? = nil
    ) {
        self.consumer = consumer
        self.delivery = delivery
        self.channel = channel
        self.trial = trial
        receivedAt = time
        id = delivery.envelope.messageID.flatMap { $0.isEmpty ? nil : $0 } ?? JobID.make()
        record = JobRecord(delivery.envelope.headers)
        super.init()
    }

    var message: Message { Message(delivery.envelope) }
    var jobName: String? { delivery.envelope.type.flatMap { $0.isEmpty ? nil : $0 } }
    var attempt: Int { record.attempts + 1 }
    var log: Log { consumer.log.with("job", jobName).with("id", id) }

    override func main() {
        guard consumer.start(self) else { return finish(throwing: CancellationError()) }
        if trial == nil, let suspicion = consumer.suspicion(of: delivery) {
            onFinish { [self] _ in consumer.finish(self, .isolate(suspicion)) }
            return finish()
        }
        do {
            let handler = try consumer.handlers.withLock { try $0.entry(for: jobName) }
            try consumer.checkForConsumerTimeout(self)
            settleOnFinish(retry: handler.retry, timeout: handler.timeout)
            handler.begin(self)
        } catch {
            settleOnFinish(retry: nil, timeout: nil)
            finish(throwing: error)
        }
    }

    private func settleOnFinish(retry: RetryPolicy?, timeout: Duration?) {
        let alarm = (timeout ?? consumer.settings.timeout).map(cancel(after:))
        onFinish { [self] result in
            alarm?.cancel()
            let outcome = Outcome(
                result, wasCancelled: isCancelled, timeoutPassed: passedTimeout.withLock { $0 })
            let policy = retry ?? consumer.settings.retry
            consumer.finish(
                self, Disposition(outcome, attempt: attempt, policy: policy) { .random(in: 0...1) })
        }
    }

    override func cancel() {
        // A suspended queue would not start the operation even to let it finish, so its message goes back now.
        let isRunning = !consumer.withdraw(self) && isExecuting && !isCancelled
        if isRunning { consumer.watchForStuck(self) }
        super.cancel()
    }

    /// Cancels from another thread, since that runs the handler's own code.
    func cancelSoon() {
        if !consumer.withdraw(self) { DispatchQueue.global().async { self.cancel() } }
    }

    private func cancel(after timeout: Duration) -> Alarm {
        consumer.clock.schedule(after: timeout) { [self] in
            guard !isCancelled else { return }
            passedTimeout.withLock { $0 = timeout }
            cancelSoon()
        }
    }
}
