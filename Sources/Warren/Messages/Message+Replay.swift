import Foundation
import WarrenAMQP
import WarrenSupport

extension Message {
    /// A dead job as it runs again: with no attempts used and no expiry, and with `body` in place of its own.
    package func startingOver(with body: Data? = nil) throws(WarrenError) -> Message {
        var message = self
        if let body {
            guard !isJSON || RawJSON(body).isValid else {
                throw WarrenError(.invalidMessage, "the job's content type is JSON, and the new body is not")
            }
            message.body = body
        }
        message.expiresAt = nil
        message.forgetCeleryHistory()
        message.envelope = message.envelope.fresh()
        message.envelope.restorePriority()
        return message
    }

    private var isJSON: Bool {
        contentType?.hasPrefix("application/json") == true
            && ["utf-8", nil].contains(contentEncoding?.lowercased())
    }
}
