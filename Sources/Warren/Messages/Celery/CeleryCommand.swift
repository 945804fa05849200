import Foundation
import WarrenAMQP
import WarrenSupport

/// A message of Celery's remote control, as far as it bears on which tasks may run.
struct CeleryCommand: Equatable {
    /// Where the answer to a greeting goes.
    struct Caller: Equatable {
        let exchange, key, ticket: String
    }

    static let exchange = "celery.pidbox"
    private static let answerExchange = "reply.celery.pidbox"

    /// The ids that it says are revoked, the oldest first.
    var revoked: [String] = []
    /// Whether those that run are to be ended.
    var terminates = false
    /// A worker that has just started, and asks for the ids that this one knows.
    var caller: Caller?
    /// It revokes tasks, or may, in a way that Warren cannot follow.
    var isUnsupported = false

    /// Reads a command or the answer to a greeting, as the worker `node` hears it. `answers` begins the names of the
    /// queues that Warren's own workers listen on.
    init(_ body: Data, node: String, answers: String) {
        guard body.count <= Envelope.largestReply, let members = RawJSON(body).members(atMost: 100) else {
            isUnsupported = true
            return
        }
        guard let method = members["method"]?.string else {
            revoked = members.values.flatMap { Self.ids(in: $0.members(atMost: 100)?["revoked"]) }
            return
        }
        let destinations = Self.ids(in: members["destination"])
        guard destinations.isEmpty || destinations.contains(node) else { return }
        let arguments = members["arguments"]?.members(atMost: 100) ?? [:]
        switch method {
        case "revoke":
            (revoked, terminates) = (
                Self.ids(in: arguments["task_id"]), arguments["terminate"]?.decode(Bool.self) == true
            )
        case "terminate": (revoked, terminates) = (Self.ids(in: arguments["task_id"]), true)
        case "revoke_by_stamped_headers": isUnsupported = true
        case "hello" where arguments["from_node"]?.string != node:
            revoked = Self.ids(in: arguments["revoked"])
            let address = members["reply_to"]?.members(atMost: 100)
            // Whoever may send a command must not reach other queues through this worker's permissions.
            guard let exchange = address?["exchange"]?.string, let key = address?["routing_key"]?.string,
                let ticket = members["ticket"]?.string, max(key.utf8.count, ticket.utf8.count) <= 255,
                exchange == Self.answerExchange || (exchange.isEmpty && key.hasPrefix(answers))
            else { return }
            caller = Caller(exchange: exchange, key: key, ticket: ticket)
        default: break
        }
    }

    /// Asks the other workers, Celery's too, to send the ids that they know to `queue`.
    static func greeting(from node: String, answerTo queue: String) -> Envelope {
        envelope([
            "method": "hello", "arguments": ["from_node": node], "ticket": JobID.make(),
            "reply_to": ["exchange": "", "routing_key": queue],
        ])
    }

    static func answer(to caller: Caller, from node: String, revoked: [String]) -> Envelope {
        var answer = envelope([node: ["revoked": revoked]])
        answer.headers["ticket"] = .string(caller.ticket)
        return answer
    }

    private static func envelope(_ members: JSONMembers) -> Envelope {
        var envelope = Envelope(body: Data(members.jsonText.utf8))
        (envelope.contentType, envelope.contentEncoding) = ("application/json", "utf-8")
        envelope.headers["clock"] = .int(0)
        return envelope
    }

    /// One, a list, or the keys of an object, as older versions of Celery send them.
    private static func ids(in json: RawJSON?) -> [String] {
        let ids =
            json?.string.map { [$0] } ?? json?.elements(atMost: 1_000_000)?.compactMap(\.string)
            ?? json?.members(atMost: 1_000_000)?.keys.sorted() ?? []
        return ids.filter { (1...255).contains($0.utf8.count) }
    }
}
