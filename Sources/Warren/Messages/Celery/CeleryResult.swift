import Foundation
import WarrenAMQP
import WarrenSupport

/// The replies of Celery's `rpc://` backend.
enum CeleryResult {
    static func reply(_ answer: JobAnswer, toTask id: String) -> Envelope {
        let (status, result) =
            switch answer {
            case .value(let value): ("SUCCESS", CeleryValue.value(of: value))
            case .error(let error), .lostValue(let error):
                ("FAILURE", exception("JobFailed", in: "warren", error))
            case .expiry: ("REVOKED", exception("TaskRevokedError", in: "celery.exceptions", "expired"))
            case .revocation: ("REVOKED", exception("TaskRevokedError", in: "celery.exceptions", "revoked"))
            }
        var reply = Envelope(
            body: RawJSON([
                "task_id": RawJSON(encoding: id), "status": RawJSON(encoding: status), "result": result,
                "traceback": .null,
                "children": RawJSON([]),
            ]).bytes)
        guard reply.body.count <= Envelope.largestReply else {
            return self.reply(.lostValue(JobAnswer.lost(because: Envelope.oversize)), toTask: id)
        }
        (reply.contentType, reply.contentEncoding, reply.correlationID) = ("application/json", "utf-8", id)
        reply.deliveryMode = Envelope.persistent
        return reply
    }

    /// The reply as Warren's own workers send it, or `nil` if it says only that the task is under way.
    static func unpack(_ reply: Envelope) -> Envelope? {
        guard let members = RawJSON(reply.body).members, let status = members["status"]?.string,
            let result = members["result"]
        else {
            return .reply(error: "its reply is not a Celery result in JSON; set result_serializer = 'json'")
        }
        switch status {
        case "SUCCESS":
            var value = Envelope(body: Data(result.bytes))
            value.contentType = "application/json"
            return value
        case "FAILURE", "REVOKED":
            let exception = result.members ?? [:]
            let arguments = exception["exc_message"].map { $0.elements ?? [$0] } ?? [result]
            let text = arguments.map { $0.string ?? String(decoding: $0.bytes, as: UTF8.self) }.joined(
                separator: ", ")
            return .reply(error: "\(exception["exc_type"]?.string ?? status): \(text)")
        default:
            return nil
        }
    }

    /// Celery makes up a class for a type that its process does not have.
    private static func exception(_ type: String, in module: String, _ text: String) -> RawJSON {
        RawJSON(
            encoding: [
                "exc_type": type, "exc_module": module,
                "exc_message": [text.errorForMessage],
            ] as JSONMembers)
    }
}
