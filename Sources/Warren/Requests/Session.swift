/// Where requests are performed, and what they may reach.
package struct Session: Sendable {
    package let settings: PublisherSettings
    /// The queues that it is confined to, or none for all.
    package let queues: [String]
    /// In a job's handler, a call can be confined to the jobs that it waited for.
    package var prerequisites: JobFilter?
    private let storedJobs: Jobs?

    package init(_ settings: PublisherSettings, confinedTo queues: [String] = []) {
        (self.settings, self.queues, storedJobs) = (
            settings, queues, settings.store == nil ? nil : try? Jobs(settings)
        )
    }

    package init(_ jobs: Jobs) {
        (settings, queues, storedJobs) = (jobs.settings, [], jobs)
    }

    /// It throws if there is no store.
    package var jobs: Jobs {
        get throws(WarrenError) { if let storedJobs { storedJobs } else { try Jobs(settings) } }
    }

    /// Returns the name if the session reaches that queue.
    @discardableResult
    func reach(_ queue: String?) throws(WarrenError) -> String {
        guard queues.isEmpty || queue.map(queues.contains) == true else {
            throw WarrenError(.invalidSetting, "name one of these queues: \(queues.joined(separator: ", "))")
        }
        return queue ?? ""
    }

    func confine(_ filter: JobFilter) throws(WarrenError) -> JobFilter {
        try reach(filter.queue)
        var filter = filter
        filter.neededBy = prerequisites?.neededBy
        return filter
    }
}
