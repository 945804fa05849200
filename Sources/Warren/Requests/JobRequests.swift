import Foundation
import WarrenSupport

// The requests that read a store's jobs.

package struct ShowJob: CatalogRequest {
    package static let name = "jobs/show", fields = ["id", "queue"]
    package let role = Role.read
    let id: String
    let queue: String?

    package init(_ fields: Fields) throws(WarrenError) {
        (id, queue) = (try fields.required("id").text, fields["queue"]?.text)
    }

    package func perform(in session: Session) async throws(WarrenError) -> TrackedJob {
        try session.reach(queue)
        return try await session.jobs.job(id, in: queue)
    }

    package func json(of job: TrackedJob) -> JSONMembers { job.json }
}

package struct WaitForJob: CatalogRequest {
    package static let name = "jobs/wait", fields = ShowJob.fields + ["timeout"]
    package let role = Role.read
    private let job: ShowJob
    private let timeout: Duration

    package init(_ fields: Fields) throws(WarrenError) {
        (job, timeout) = (try ShowJob(fields), try fields["timeout"]?.duration() ?? .seconds(300))
    }

    package func perform(in session: Session) async throws(WarrenError) -> TrackedJob {
        try session.reach(job.queue)
        return try await session.jobs.wait(for: job.id, in: job.queue, timeout: timeout)
    }

    package func json(of job: TrackedJob) -> JSONMembers { job.json }
}

/// One page, of at most 1,000 jobs whatever the limit.
package struct ListJobs: CatalogRequest {
    package static let name = "jobs/list", fields = JobFilter.fields + ["limit", "after"]
    package let role = Role.read
    package let filter: JobFilter
    package var limit: Int
    package var after: String?

    package init(_ fields: Fields) throws(WarrenError) {
        (filter, limit, after) = (
            try JobFilter(fields), try fields.count("limit") ?? 100, fields["after"]?.text
        )
    }

    package func perform(in session: Session) async throws(WarrenError) -> JobPage {
        try await session.jobs.list(matching: session.confine(filter), limit: limit, after: after)
    }

    package func json(of page: JobPage) -> JSONMembers { page.json }
}

/// A page with the jobs' results, as long as their size allows.
package struct ListResults: CatalogRequest {
    package static let name = "jobs/results", fields = JobFilter.fields + ["after"]
    package let role = Role.read
    private let list: ListJobs

    package init(_ fields: Fields) throws(WarrenError) {
        list = try ListJobs(fields)
    }

    package func perform(in session: Session) async throws(WarrenError) -> JobPage {
        try await session.jobs.store.reader.page(
            of: session.confine(list.filter), Paging(detail: .result, after: list.after))
    }

    package func json(of page: JobPage) -> JSONMembers { page.json }
}

package struct CountJobs: CatalogRequest {
    package static let name = "jobs/count", fields = JobFilter.fields
    package let role = Role.read
    private let filter: JobFilter

    package init(_ fields: Fields) throws(WarrenError) {
        filter = try JobFilter(fields)
    }

    package func perform(in session: Session) async throws(WarrenError) -> JobCounts {
        try await session.jobs.counts(matching: session.confine(filter))
    }

    package func json(of counts: JobCounts) -> JSONMembers { counts.json }
}

package struct ReadHistory: CatalogRequest {
    package static let name = "history", fields = ["queue", "since", "step"]
    package let role = Role.read
    private let queue: String?
    private let since: Date
    private let step: Duration

    package init(_ fields: Fields) throws(WarrenError) {
        (queue, since) = (fields["queue"]?.text, try fields["since"]?.pastTime() ?? Date() - 3600)
        step = try fields["step"]?.duration(atLeast: .seconds(60)) ?? .seconds(60)
    }

    package func perform(in session: Session) async throws(WarrenError) -> [HistoryPoint] {
        try await session.jobs.history(
            of: queue == nil ? session.queues : [session.reach(queue)], since: since, step: step)
    }

    package func json(of points: [HistoryPoint]) -> JSONMembers {
        let rows = points.map {
            [
                $0.start.timeIntervalSince1970, Double($0.acks), Double($0.failures),
                $0.meanDuration?.inSeconds,
            ]
        }
        return ["now": Date().timeIntervalSince1970, "points": rows]
    }
}
