import Foundation
import WarrenAMQP

/// Warren's own format, which docs/internals/wire-format.md describes.
final class NativeFormat: MessageFormat {
    private let nameSource: JobNameSource
    private let coder: (any JobCoder)?

    init(nameSource: JobNameSource, coder: (any JobCoder)?) {
        (self.nameSource, self.coder) = (nameSource, coder)
    }

    func metadata(of delivery: Delivery) -> JobMetadata {
        func given(_ text: String?) -> String? { text?.isEmpty == true ? nil : text }
        let record = JobRecord(delivery.envelope.headers)
        return JobMetadata(
            id: given(delivery.envelope.messageID), name: given(nameSource.name(of: delivery.envelope)),
            replyAddress: given(delivery.envelope.replyTo),
            readyAt: record.readyAt
                ?? delivery.envelope.timestamp.map { Date(timeIntervalSince1970: Double($0)) },
            record: record)
    }

    func payload<Payload: Job>(_ type: Payload.Type, of delivery: Delivery) throws(JobError) -> Payload {
        guard Payload.coder == nil, coder == nil else {
            return try JobCoding.decode(type, from: message(of: delivery), by: coder)
        }
        do {
            return try JobCoding.decode(type, from: delivery.envelope.body)
        } catch {
            // Other clients also put the character set here.
            guard let encoding = delivery.envelope.contentEncoding,
                !["", "utf-8", "utf8", "identity"].contains(encoding.lowercased())
            else { throw error }
            throw .fail("the job's content encoding is '\(encoding)', which Warren does not undo; \(error)")
        }
    }

    func copy(of envelope: Envelope, id: String, record: JobRecord, frameSize: Int) -> Envelope {
        named(envelope).copy(id: id, record: record, frameSize: frameSize)
    }

    func message(of delivery: Delivery) -> Message {
        Message(named(delivery.envelope))
    }

    /// So that its name shows wherever the message goes, as in the list of dead letters.
    private func named(_ envelope: Envelope) -> Envelope {
        var named = envelope
        named.type = nameSource.name(of: envelope)
        return named
    }

    func successors(of envelope: Envelope, id: String, result: Message?, at now: Date) -> [Successor] { [] }

    func replies(to envelope: Envelope, _ metadata: JobMetadata, id: String, with answer: JobAnswer)
        -> [AddressedReply]
    {
        // Celery's caller would fail on this reply, and can still get one after a replay.
        guard let address = metadata.replyAddress, answer.isValue || !envelope.isCeleryTask else { return [] }
        var reply: Envelope =
            switch answer {
            case .value(let value): .reply(value)
            case .lostValue(let error): .reply(lostValue: error)
            case .error(let error), .expiry(let error): .reply(error: error)
            case .revocation: .reply(error: "the job was revoked")
            }
        reply.correlationID = envelope.correlationID ?? id
        return [AddressedReply(address: address, envelope: reply)]
    }
}
