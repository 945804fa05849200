import Foundation
import WarrenAMQP
import WarrenSupport

extension JobOperation: DeliveredJob {
    var hasOwnID: Bool { metadata.id != nil }
    var layout: QueueLayout { queue.layout }
    var record: JobRecord { metadata.record }
    var isRedelivered: Bool { delivery.isRedelivered || suspect != nil }
    var isLeftToCelery: Bool { queue.format is CeleryFormat && metadata.name.map(hasHandler) == false }
    var hasRun: Bool { startedAt != nil }
    var hasBegunStep: Bool { ledger { $0.hasBegunStep } == true }
    var mayBeCompensating: Bool { ledger { $0.mayBeCompensating } == true }
    var canSettle: Bool { slots.canSettle(self) }

    func wait(until uptime: Duration) async -> Bool { await queue.pacer.wait(until: uptime) }
    func count(_ event: Event.Kind) { emit(event) }

    func copy(after disposition: Disposition) -> Envelope {
        var record = metadata.record
        (record.suspicion, record.passes, record.shareLimit, record.ticket) = (
            nil, 0, output?.shareLimit, nil
        )
        if ledger({ $0.hasProgressed }) == true { (record.attempts, record.error) = (0, nil) }
        switch disposition {
        case .startAfresh: (record.attempts, record.error) = (0, nil)
        case .retry(_, let error), .deadLetter(let error), .expire(let error):
            (record.attempts, record.error) = (
                Settlement(disposition).usesAttempt ? attempt : attempt - 1, error
            )
            (record.failedAt, record.worker) = (queue.runtime.date, queue.worker.id)
        case .pass: record.passes = min(metadata.record.passes, 254) + 1
        // Only a suspect's copy is still the same message to a store.
        case .isolate(let suspicion): (record.suspicion, record.ticket) = (suspicion, metadata.record.ticket)
        default: break
        }
        return queue.format.copy(of: delivery.envelope, id: id, record: record, frameSize: channel.frameSize)
    }
}

extension JobOperation {
    /// It throws if a follow-up cannot be sent as it is.
    func settlement(_ disposition: Disposition) throws(WarrenError) -> Settlement {
        var settlement = Settlement(disposition)
        switch disposition {
        case .succeed:
            let output = output
            let successors = successors(given: output?.reply)
            (settlement.result, settlement.lostResult) = (
                output?.reply, output?.replyFlaw.map(JobAnswer.lost)
            )
            if let error = settlement.lostResult, !successors.isEmpty {
                // The next step of a chain would take the missing value for null.
                return try self.settlement(.deadLetter(error: error))
            }
            for (message, layout, when) in (output?.followUps ?? []) + successors {
                settlement.followUps.append(
                    try OutgoingMessage(message, to: layout, when: when, at: queue.runtime.date))
            }
            guard output?.followUpReplies != true else { break }
            settlement.replies = replies(
                settlement.lostResult.map(JobAnswer.lostValue) ?? .value(output?.reply))
        case .discard where isRevoked: settlement.replies = replies(.revocation)
        case .discard(let why): settlement.replies = replies(.error("the job was discarded: \(why)"))
        case .deadLetter(let error): settlement.replies = replies(.error(error))
        case .expire(let error): settlement.replies = replies(.expiry(error))
        case .requeue: if let suspect { return try self.settlement(suspect.dispositionIfWithdrawn) }
        default: break
        }
        return settlement
    }

    private func replies(_ answer: @autoclosure () -> JobAnswer) -> [OutgoingMessage] {
        guard metadata.usesResult else { return [] }
        return queue.format.replies(to: delivery.envelope, metadata, id: id, with: answer()).map {
            OutgoingMessage(reply: $0.envelope, to: $0.address, from: queue.layout)
        }
    }
}
