import Foundation
import WarrenSupport

/// A request to a store as a name and fields of text, with its answer as JSON. The dashboard's page and long-lived
/// programs make these, with the fields that `warren jobs` and `warren limit` have as flags.
package struct StoreCall: Sendable {
    private let jobs: Jobs
    private let fields: [String: String]

    package init(_ fields: [String: String], to jobs: Jobs) {
        (self.fields, self.jobs) = (fields, jobs)
    }

    /// With the prerequisites of a job as `scope`, the fields pick among those.
    package func perform(_ name: String, in scope: JobQuery? = nil) async throws(WarrenError) -> JSONMembers {
        var query = try JobQuery(field)
        query.neededBy = scope?.neededBy
        switch name {
        case "show": return try await jobs.job(required("id"), in: query.queue).json
        case "wait":
            return try await jobs.wait(
                for: required("id"), in: query.queue, timeout: field("timeout")?.duration() ?? .seconds(300)
            ).json
        case "list":
            let limit = try field("limit")?.integer(in: 1...Jobs.largestPage) ?? 100
            return try await jobs.list(matching: query, limit: limit, after: field("after")?.text).json
        case "results": return try await jobs.results(matching: query, after: field("after")?.text).json
        case "count": return try await jobs.counts(matching: query).json
        case "cancel": return ["count": try await jobs.cancel(matching: narrow(query))]
        case "run": return ["count": try await jobs.runNow(matching: narrow(query))]
        case "retry": return ["count": try await jobs.retry(matching: narrow(query))]
        case "limit": return try await Limiter(of: required("queue"), in: jobs).change(by: field).json
        default: throw WarrenError(.invalidSetting, "there is no call '\(name.shortened(to: 80))'")
        }
    }

    private func narrow(_ query: JobQuery) async throws(WarrenError) -> JobQuery {
        var query = query
        if let id = query.id { query.queue = try await jobs.job(id, in: query.queue).queue }
        return query
    }

    private func field(_ name: String) -> SettingSource.Value? {
        fields[name].map { SettingSource.Value(text: $0, origin: name) }
    }

    private func required(_ name: String) throws(WarrenError) -> String {
        guard let text = fields[name] else { throw WarrenError(.invalidSetting, "'\(name)' is missing") }
        return text
    }
}

extension JobPage {
    fileprivate var json: JSONMembers { ["jobs": jobs.map(\.json), "next": next] }
}
