import WarrenAMQP
import WarrenSupport

/// The backend of a queue with no store, where a job is its message. It commits by publishing what follows.
///
/// Follow-ups and copies have no deadline, since each new try during an outage could leave one more message behind.
final class BrokerBackend: JobBackend {
    private let publisher: ConfirmingPublisher
    private let replies: ReplySender

    init(publisher: ConfirmingPublisher) {
        (self.publisher, replies) = (publisher, ReplySender(publisher: publisher))
    }

    func recordedSettings() -> RecordedSettings? { RecordedSettings() }
    func tend(_ queue: any ServedQueue, on connection: any Connection) {}
    func release(_ claim: Claim, of job: any DeliveredJob) {}
    func add(_ entry: JournalEntry, toJournalOf job: any DeliveredJob) {}
    func hasJobsToCome() -> Bool { false }

    func claim(_ layout: QueueLayout, on connection: any Connection) async throws(TransportError) {
        try await StoreMark.check(layout.name, isNotOfAnyBut: nil, on: connection, runtime: publisher.runtime)
    }

    /// It runs no tracked job, since it could not tell whether that has been cancelled or done.
    func admit(_ job: any DeliveredJob) -> Answer<Admission> {
        guard job.record.ticket != nil else { return .now(.run) }
        return .now(
            .halt("it is tracked by a store, and this worker has none; give it --store or WARREN_STORE"))
    }

    func commit(_ settlement: Settlement, of job: any DeliveredJob) -> Answer<Commit> {
        let copyTarget: String? =
            switch settlement.disposition {
            case .retry, .snooze, .postpone, .pass: job.layout.name
            case .deadLetter, .expire: job.layout.dead
            case .isolate: job.layout.suspects
            default: nil
            }
        if copyTarget == nil, settlement.followUps.isEmpty, settlement.replies.isEmpty { return .now(.done) }
        return .later { [self] in
            guard job.canSettle else { return .replaced(by: .requeue) }
            do throws(WarrenError) {
                if !settlement.followUps.isEmpty { try await publish(settlement.followUps, of: job) }
                if let copyTarget { try await storeCopy(of: job, in: copyTarget, after: settlement) }
            } catch {
                return error.code == .cancelled ? .replaced(by: .requeue) : .refused(error.reason)
            }
            for reply in settlement.replies { await replies.send(reply, of: job) }
            return .done
        }
    }

    private func publish(_ followUps: [OutgoingMessage], of job: any DeliveredJob) async throws(WarrenError) {
        let stream = PublishStream(publisher: publisher, timeout: .century)
        for followUp in followUps { guard await stream.add(followUp) else { break } }
        defer { for _ in 0..<stream.confirmedCount { job.count(.followUpPublished) } }
        try await stream.finish()
    }

    /// A job has nowhere else to go, so this keeps trying.
    private func storeCopy(of job: any DeliveredJob, in queue: String, after settlement: Settlement)
        async throws(WarrenError)
    {
        let copy = OutgoingMessage(
            job.copy(after: settlement.disposition), to: queue, of: job.layout, at: publisher.runtime.date,
            after: settlement.delay ?? .zero)
        var backoff = Backoff(publisher.runtime)
        while true {
            do {
                try await publisher.send(copy, timeout: .century)
                return
            } catch {
                if error.code == .cancelled { throw error }
                job.log(
                    .error, "Cannot store the job's copy, so it keeps its slot; trying again",
                    ["to": queue, "error": error.reason])
            }
            await publisher.runtime.sleep(for: backoff.next() + .seconds(1))
        }
    }
}
