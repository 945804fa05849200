import Foundation
import WarrenSupport

/// Picks tracked jobs. A job must match every part that is set.
public struct JobQuery: Hashable, Sendable {
    /// The job's id.
    public var id: String?
    /// The job's queue.
    public var queue: String?
    /// The states, of which the job is in one. With none, it may be in any.
    public var states: Set<JobState>
    /// The job's name.
    public var name: String?
    /// The job's key.
    public var key: String?
    /// The job's group.
    public var group: String?
    /// The earliest time at which it was published.
    public var since: Date?
    /// The time before which it was published.
    public var until: Date?
    /// The run of a job that waited for it, or for its group.
    var neededBy: NeedingJob?

    struct NeedingJob: Hashable {
        let seq: Int
        let uid: Int
        let group: String?
    }

    /// Creates a query. With no arguments it picks every job.
    public init(
        id: String? = nil, queue: String? = nil, states: Set<JobState> = [], name: String? = nil,
        key: String? = nil,
        group: String? = nil, since: Date? = nil, until: Date? = nil
    ) {
        (self.id, self.queue, self.states, self.name) = (id, queue, states, name)
        (self.key, self.group, self.since, self.until) = (key, group, since, until)
    }

    /// Reads the flags of `warren jobs`, or the fields of those names.
    package init(_ field: (String) -> SettingSource.Value?) throws(WarrenError) {
        self.init(
            id: field("id")?.text, queue: field("queue")?.text, name: field("job")?.text,
            key: field("key")?.text,
            group: field("group")?.text, since: try field("since")?.pastTime(),
            until: try field("until")?.pastTime())
        guard let value = field("state") else { return }
        for name in value.text.split(separator: ",", omittingEmptySubsequences: false) {
            guard let state = JobState(rawValue: name.lowercased()) else {
                throw value.invalid(
                    expected: "one or more of " + JobState.allCases.map(\.rawValue).joined(separator: ","))
            }
            states.insert(state)
        }
    }

    /// A filter that was left out must not reach every job.
    package func requireFilter() throws(WarrenError) {
        guard self == JobQuery() else { return }
        throw WarrenError(.invalidSetting, "name the jobs by an id or a filter")
    }

    /// The same, for only these states, or `nil` if it picks none of them.
    func narrowed(to allowed: [JobState]) -> JobQuery? {
        var query = self
        query.states = states.isEmpty ? Set(allowed) : states.intersection(allowed)
        return query.states.isEmpty ? nil : query
    }
}

/// How many of some jobs are in each state. For a group, that is its progress.
public struct JobCounts: Hashable, Sendable {
    var counts: [JobState: Int] = [:]

    /// The jobs in one state.
    public subscript(state: JobState) -> Int { counts[state] ?? 0 }
    /// All the jobs.
    public var total: Int { counts.values.reduce(0, +) }
    /// The jobs that have finished, in any way.
    public var finished: Int { counts.filter(\.key.isFinished).values.reduce(0, +) }

    package var json: JSONMembers {
        JobState.allCases.reduce(["total": total, "finished": finished]) { $0 + [$1.rawValue: self[$1]] }
    }
}

/// Some of the jobs that a query picks, the newest first.
public struct JobPage: Sendable {
    /// The jobs.
    public let jobs: [TrackedJob]
    /// Where the next page begins, or `nil` if this is the last.
    public let next: String?
}
