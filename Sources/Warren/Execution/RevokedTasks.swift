import WarrenSupport

/// The ids of the Celery tasks that a worker has heard are revoked. Like Celery's workers, it keeps the latest 50,000.
final class RevokedTasks: Sendable {
    static let most = 50_000

    private let state = Locked<(ids: Set<String>, order: ArraySlice<String>)>(([], []))

    /// The oldest first.
    var all: [String] { state.withLock { Array($0.order) } }

    func contains(_ id: String) -> Bool { state.withLock { $0.ids.contains(id) } }

    func add(_ ids: [String]) {
        state.withLock { state in
            for id in ids where state.ids.insert(id).inserted { state.order.append(id) }
            while state.order.count > Self.most { state.ids.remove(state.order.removeFirst()) }
            // A slice keeps what was taken from its front alive.
            if state.order.startIndex > Self.most { state.order = ArraySlice(state.order.map { $0 }) }
        }
    }
}

/// A revoked task does not run. One of a Celery app goes to its program, so that Celery's own code reports that.
final class RevocationRule: AdmissionRule {
    static let disposition = Disposition.discard(reason: "the task was revoked")

    func objection(to job: JobOperation) -> Admission? {
        guard job.isRevoked, job.metadata.terms?.appTask == nil, !job.isLeftToCelery else { return nil }
        return .settle(Self.disposition)
    }
}

extension JobOperation {
    /// The names under which it can be revoked: its task's id, which stays the same through retries, and its stamps.
    var revocableNames: [String] { metadata.terms == nil ? [] : CeleryCommand.names(of: delivery.envelope) }
    var isRevoked: Bool { revocableNames.contains(where: queue.revoked.contains) }
}
