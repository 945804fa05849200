import Foundation
import WarrenAMQP

/// How jobs are laid out in messages: what a worker reads from one, and what it writes in answer.
protocol MessageFormat: AnyObject, Sendable {
    /// Reads all but the payload. This runs on the connection's thread, so it leaves the body alone.
    func metadata(of delivery: Delivery) -> JobMetadata
    func payload<Payload: Job>(_ type: Payload.Type, of delivery: Delivery) throws(JobError) -> Payload
    /// What a handler of messages gets.
    func message(of delivery: Delivery) throws(JobError) -> Message
    /// The retry, dead letter or suspect that takes a job's place. All but its body must fit in `frameSize` bytes.
    func copy(of envelope: Envelope, id: String, record: JobRecord, frameSize: Int) -> Envelope
    /// The jobs that the message itself asks for, once it has succeeded.
    func successors(of envelope: Envelope, id: String, result: Message?, at now: Date) -> [Successor]
    func replies(to envelope: Envelope, _ metadata: JobMetadata, id: String, with answer: JobAnswer)
        -> [AddressedReply]
}

/// A task of the Celery app that a long-lived program has loaded.
package struct AppTask: Sendable {
    /// The least time between two starts in one worker, by its `rate_limit`.
    package let interval: Duration?

    package init(interval: Duration?) {
        self.interval = interval
    }
}

struct Successor {
    let message: Message
    /// With `nil`, it goes to the queue of the job before it.
    let queue: String?
}

struct AddressedReply {
    let address: String
    let envelope: Envelope
}

/// What a message says of its job, besides the payload.
struct JobMetadata {
    /// What a Celery task asks of its worker. It is a class so that other jobs need no room for it.
    final class Terms: Sendable {
        let startsAt: Date?
        let timeout: Duration?
        /// From a soft time limit to the hard one.
        let timeToCleanUp: Duration
        /// Set if Celery's own code runs it, and so sees to its limits, retries, successors and result.
        let appTask: AppTask?

        init(
            startsAt: Date?, timeout: Duration? = nil, timeToCleanUp: Duration = .zero,
            appTask: AppTask? = nil
        ) {
            (self.startsAt, self.timeout, self.timeToCleanUp, self.appTask) = (
                startsAt, timeout, timeToCleanUp, appTask
            )
        }
    }

    let id: String?
    let name: String?
    /// The queue of a caller who waits for the job.
    let replyAddress: String?
    /// When the job became ready, by its publisher's clock.
    let readyAt: Date?
    let record: JobRecord
    var terms: Terms?

    /// Whether anything may come of the job's result: a reply, or a successor.
    var usesResult: Bool { replyAddress != nil || (terms != nil && terms?.appTask == nil) }
}

/// What a caller is told of a job that has ended for good.
enum JobAnswer {
    case value(Message?)
    /// It succeeded, but its value cannot be sent.
    case lostValue(String)
    case error(String)
    case expiry(String)
    case revocation

    static func lost(because flaw: String) -> String { "the job was done, but its reply \(flaw)" }

    var isValue: Bool { if case .value = self { true } else { false } }
}
