import Foundation
import WarrenAMQP
import WarrenSupport

/// A message of Celery's remote control, as far as it bears on which tasks may run.
struct CeleryCommand: Equatable {
    /// Who waits for an answer.
    struct Caller: Equatable {
        let exchange, key, ticket: String
        /// Whether it is a worker that has just started, and asks what is revoked.
        let isNew: Bool
    }

    static let exchange = "celery.pidbox"
    private static let answerExchange = "reply.celery.pidbox"

    /// The ids and stamps that it says are revoked, the oldest first.
    var revoked: [String] = []
    /// The name or number of the signal with which those that run are to be ended.
    var signal: String?
    var caller: Caller?

    /// Reads a command or the answer to a greeting, as the worker `node` hears it. `answers` begins the names of the
    /// queues that Warren's own workers listen on. It is `nil` if it is not a JSON object.
    init?(_ body: Data, node: String, answers: String) {
        guard body.count <= Envelope.largestReply, let members = RawJSON(body).members(atMost: 100) else {
            return nil
        }
        guard let method = members["method"]?.string else {
            revoked = members.values.flatMap { Self.ids(in: $0.members(atMost: 100)?["revoked"]) }
            return
        }
        let destinations = Self.ids(in: members["destination"])
        guard destinations.isEmpty || destinations.contains(node) else { return }
        let arguments = members["arguments"]?.members(atMost: 100) ?? [:]
        switch method {
        case "revoke", "terminate": revoked = Self.ids(in: arguments["task_id"])
        case "revoke_by_stamped_headers": revoked = Self.stamps(in: arguments["headers"])
        case "hello" where arguments["from_node"]?.string != node:
            revoked = Self.ids(in: arguments["revoked"])
        default: return
        }
        if method == "terminate" || arguments["terminate"]?.decode(Bool.self) == true {
            signal = Self.ids(in: arguments["signal"]).first ?? "SIGTERM"
        }
        let address = members["reply_to"]?.members(atMost: 100)
        // Whoever may send a command must not reach other queues through this worker's permissions.
        guard let exchange = address?["exchange"]?.string, let key = address?["routing_key"]?.string,
            let ticket = members["ticket"]?.string, max(key.utf8.count, ticket.utf8.count) <= 255,
            exchange == Self.answerExchange || (exchange.isEmpty && key.hasPrefix(answers))
        else { return }
        caller = Caller(exchange: exchange, key: key, ticket: ticket, isNew: method == "hello")
    }

    /// A task's id and stamps, in the form of ``revoked``.
    static func names(of task: Envelope) -> [String] {
        let stamps = task.headers["stamps"].flatMap { HeaderValue(field: $0).table } ?? [:]
        return [task.headers["id"]?.string].compactMap { $0 }
            + stamps.flatMap { name, value in
                (value.array ?? [value]).compactMap { $0.string ?? $0.int.map(String.init) }.map {
                    stamp(name, $0)
                }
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
        var answer =
            caller.isNew ? envelope([node: ["revoked": revoked]]) : envelope([node: ["ok": "revoked"]])
        answer.headers["ticket"] = .string(caller.ticket)
        return answer
    }

    private static func envelope(_ members: JSONMembers) -> Envelope {
        var envelope = Envelope(body: Data(members.jsonText.utf8))
        (envelope.contentType, envelope.contentEncoding) = ("application/json", "utf-8")
        envelope.headers["clock"] = .int(0)
        return envelope
    }

    /// A stamp is kept and passed on among the ids, none of which has a line feed.
    private static func stamp(_ name: String, _ value: String) -> String { "\(name)\n\(value)" }

    /// An object of values or lists, or from Celery's command line, a list of `NAME=VALUE`.
    private static func stamps(in json: RawJSON?) -> [String] {
        let stamps =
            json?.members(atMost: 1000)?.flatMap { name, values in ids(in: values).map { stamp(name, $0) } }
            ?? ids(in: json).map { $0.replacing("=", with: "\n", maxReplacements: 1) }
        return stamps.filter { $0.utf8.count <= 255 }
    }

    /// One, a list, or the keys of an object, as older versions of Celery send them.
    private static func ids(in json: RawJSON?) -> [String] {
        guard let json else { return [] }
        let ids =
            json.members(atMost: 1_000_000)?.keys.sorted()
            ?? (json.elements(atMost: 1_000_000) ?? [json]).compactMap {
                $0.string ?? $0.decode(Int.self).map(String.init)
            }
        return ids.filter { (1...255).contains($0.utf8.count) }
    }
}
