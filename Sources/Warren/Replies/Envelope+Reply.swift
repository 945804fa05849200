import Foundation
import WarrenAMQP

// A reply on the wire: the value as the body, or else an error in a header and, for plain clients, in the body too.
extension Envelope {
    /// The most that RabbitMQ 4 takes unless it is set otherwise.
    package static let largestReply = 16 << 20

    static func reply(_ value: Message?) -> Envelope {
        var reply = value?.envelope ?? Envelope()
        guard reply.body.count <= largestReply else {
            return .reply(error: "its work was done, but its reply is larger than 16 MiB")
        }
        reply.deliveryMode = persistent
        return reply
    }

    static func reply(error: String) -> Envelope {
        let error = error.shortened(to: JobRecord.longestError)
        var reply = Envelope(body: Data(JSON(["error": .string(error)]).text.utf8))
        (reply.contentType, reply.deliveryMode) = ("application/json", persistent)
        reply.headers[JobRecord.errorHeader] = .string(error)
        return reply
    }
}
