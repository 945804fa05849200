import Foundation
import WarrenSupport

package struct PublishJob: CatalogRequest {
    package static let name = "publish",
        fields = ["queue", "job", "body", "content-type", "header"] + JobOptions.fields
    package let role = Role.publish
    package let queue: String
    package let message: Message
    package let options: JobOptions

    package init(_ fields: Fields) throws(WarrenError) {
        let headers = try fields.pairs("header").mapValues { HeaderValue($0) }
        guard !headers.keys.contains(where: { $0.hasPrefix(JobRecord.headerPrefix) }) else {
            throw WarrenError(
                .invalidSetting, "headers that begin with \(JobRecord.headerPrefix) are Warren's own")
        }
        var message = Message(
            body: Data((fields["body"]?.text ?? "").utf8), name: fields["job"]?.text, headers: headers)
        message.contentType =
            fields["content-type"]?.text ?? (RawJSON(message.body).isValid ? "application/json" : nil)
        (queue, self.message, options) = (try fields.required("queue").text, message, try JobOptions(fields))
    }

    package func perform(in session: Session) async throws(WarrenError) -> PublishReceipt {
        try await Publisher(session.settings).send(message, to: session.reach(queue), options)
    }

    package func json(of receipt: PublishReceipt) -> JSONMembers {
        ["id": receipt.id, "duplicate": receipt.isDuplicate]
    }
}
