import WarrenSupport

/// Counting by a filter rewrites the queue, so it is no mere reading.
package struct CountBacklog: CatalogRequest {
    package static let name = "backlog/count", fields = PurgeBacklog.fields
    package let role = Role.operate
    package let queue: String
    package private(set) var filter: JobFilter
    /// What the request has seen so far.
    package let progress = Locked(Backlog.Progress())

    package init(_ fields: Fields) throws(WarrenError) {
        (queue, filter) = (try fields.required("queue").text, try JobFilter(fields))
        filter.queue = nil
    }

    func backlog(in session: Session) throws(WarrenError) -> Backlog {
        Backlog(of: try session.reach(queue), session.settings, reportingTo: progress)
    }

    package func perform(in session: Session) async throws(WarrenError) -> Int {
        try await backlog(in: session).count(matching: filter)
    }

    package func json(of count: Int) -> JSONMembers {
        let seen = progress.withLock { $0 }
        let names = seen.byName.sorted { $0.value > $1.value }.map {
            ["job": $0.key, "count": $0.value] as JSONMembers
        }
        return ["matched": count, "total": seen.total, "names": names, "is_consumed": seen.isConsumed]
    }
}

/// It takes no more than its limit, which is normally the count that somebody has agreed to.
package struct PurgeBacklog: CatalogRequest {
    package static let name = "backlog/purge", fields = JobFilter.fields + ["to", "limit"]
    package let role = Role.operate
    package let jobs: CountBacklog
    package let destination: String?
    package var limit: Int

    package init(_ fields: Fields) throws(WarrenError) {
        _ = try fields.required("limit")
        (jobs, destination, limit) = (
            try CountBacklog(fields), fields["to"]?.text, try fields.count("limit") ?? 0
        )
        if let destination { try Backlog.validate(destination: destination, from: jobs.queue) }
    }

    package func perform(in session: Session) async throws(WarrenError) -> Int {
        let backlog = try jobs.backlog(in: session)
        guard let destination else { return try await backlog.purge(matching: jobs.filter, limit: limit) }
        return try await backlog.move(matching: jobs.filter, to: session.reach(destination), limit: limit)
    }

    package func json(of count: Int) -> JSONMembers { [destination == nil ? "purged" : "moved": count] }
}
