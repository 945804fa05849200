import Foundation
import WarrenSupport

/// A request that changes the jobs which a filter picks, and returns how many.
package protocol JobChangeRequest: CatalogRequest where Output == Int {
    var filter: JobFilter { get set }
    /// The jobs that it would change, or `nil` if the filter picks none.
    var candidates: JobFilter? { get }

    init(filter: JobFilter)

    func change(_ jobs: Jobs, matching filter: JobFilter) async throws(WarrenError) -> Int
}

extension JobChangeRequest {
    package static var fields: [String] { JobFilter.fields }
    package var role: Role { .operate }

    package init(_ fields: Fields) throws(WarrenError) {
        self.init(filter: try JobFilter(fields))
    }

    /// An id must name one job.
    package func perform(in session: Session) async throws(WarrenError) -> Int {
        var filter = try session.confine(filter)
        if let id = filter.id { filter.queue = try await session.jobs.job(id, in: filter.queue).queue }
        return try await change(session.jobs, matching: filter)
    }

    package func json(of count: Int) -> JSONMembers { ["count": count] }
}

package struct CancelJobs: JobChangeRequest {
    package static let name = "jobs/cancel"
    package var filter: JobFilter

    package init(filter: JobFilter) { self.filter = filter }

    package var role: Role { filter.id == nil ? .operate : .publish }
    package var candidates: JobFilter? { filter.narrowed(to: JobState.unfinished) }

    package func change(_ jobs: Jobs, matching filter: JobFilter) async throws(WarrenError) -> Int {
        try await jobs.cancel(matching: filter)
    }
}

package struct RunJobs: JobChangeRequest {
    package static let name = "jobs/run"
    package var filter: JobFilter

    package init(filter: JobFilter) { self.filter = filter }

    package var candidates: JobFilter? { filter.narrowed(to: [.waiting, .retrying]) }

    package func change(_ jobs: Jobs, matching filter: JobFilter) async throws(WarrenError) -> Int {
        try await jobs.runNow(matching: filter)
    }
}

package struct RetryJobs: JobChangeRequest {
    package static let name = "jobs/retry"
    package var filter: JobFilter

    package init(filter: JobFilter) { self.filter = filter }

    package var candidates: JobFilter? { filter.narrowed(to: .retriable, of: nil) }

    package func change(_ jobs: Jobs, matching filter: JobFilter) async throws(WarrenError) -> Int {
        try await jobs.retry(matching: filter)
    }
}
