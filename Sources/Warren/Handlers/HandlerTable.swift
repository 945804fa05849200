/// A queue's handlers, and the rule for which one gets a message.
struct HandlerTable: Sendable {
    final class Entry: Sendable {
        /// The job's name, or `nil` for the raw handler.
        let name: String?
        let retry: RetryPolicy?
        let timeout: Duration?
        let body: JobBody

        init<Input>(
            _ handler: Handler<Input>, name: String?, retry: RetryPolicy?, timeout: Duration?,
            decode: @escaping Handler<Input>.Decode
        ) {
            self.name = name
            self.retry = retry
            self.timeout = timeout
            body = handler.bind(decode)
        }
    }

    /// No handler here has the job's name. One may have it after a deploy, so this is a failure to retry.
    struct UnknownName: Error, CustomStringConvertible {
        let description: String
    }

    var typed: [String: Entry] = [:]
    var raw: Entry?

    var isEmpty: Bool { typed.isEmpty && raw == nil }
    var longestTimeout: Duration? { (Array(typed.values) + [raw]).compactMap { $0?.timeout }.max() }

    func entry(for name: String?) throws(UnknownName) -> Entry {
        let match =
            if let name { typed[name] ?? raw } else { raw ?? (typed.count == 1 ? typed.first?.value : nil) }
        if let match { return match }
        let job = name.map { "the job '\($0)'" } ?? "a job with no name"
        let known = typed.keys.sorted().joined(separator: ", ")
        throw UnknownName(description: "no handler for \(job); the worker knows \(known)")
    }
}
