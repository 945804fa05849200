import WarrenSupport

/// What `warren store check` has found.
package struct StoreCheck: Sendable {
    /// The jobs whose message or worker has gone.
    package var lost: [(queue: String, state: JobState, count: Int)] = []
    /// The queues that have a backlog, behind which only their workers can tell that a message is lost.
    package var unchecked: [String] = []
    /// The first 100 rows of the outbox that could not become jobs.
    package var rejectedOutbox: [(seq: Int, error: String)] = []
    package let hasResent: Bool

    package init(hasResent: Bool) {
        self.hasResent = hasResent
    }

    package var json: JSONMembers {
        [
            "lost": lost.map {
                ["queue": $0.queue, "state": $0.state.rawValue, "count": $0.count] as JSONMembers
            },
            "resent": hasResent ? lost.map(\.count).reduce(0, +) : 0, "unchecked": unchecked,
            "rejected_outbox": rejectedOutbox.map { ["seq": $0.seq, "error": $0.error] as JSONMembers },
        ]
    }
}
