import Foundation
import WarrenSQL
import WarrenSupport

/// The jobs that a store tracks: where each is and what came of it, and the means to cancel, hasten or retry it.
///
/// Keep one, and use it from any task. It needs the broker only to send the jobs that it lets through, and to retry.
public struct Jobs: Sendable {
    let settings: PublisherSettings
    let tracking: TrackingPublisher
    /// It closes the connections when the last copy has gone.
    private let publisher: Publisher

    package var store: Store { tracking.store }

    /// The most jobs in one page.
    package static let largestPage = 1000

    /// Names the jobs of the settings' store. It throws if they have none.
    public init(_ settings: PublisherSettings) throws(WarrenError) {
        (self.settings, publisher) = (settings, Publisher(settings))
        guard let tracking = publisher.tracking else {
            throw WarrenError(
                .invalidSetting,
                "this needs a store; set WARREN_STORE, or give --store sqlite:PATH or a postgres:// URL")
        }
        self.tracking = tracking
    }

    // MARK: Reading

    /// The job with this id, with its message and result. It throws `notFound` if there is none.
    ///
    /// Name the queue if the id is used in several.
    public func job(_ id: String, in queue: String? = nil) async throws(WarrenError) -> TrackedJob {
        try await tracking.lookup.job(id, in: queue)
    }

    /// Returns the job, with its result, once it has finished in any way. It waits through an outage of the store.
    public func wait(for id: String, in queue: String? = nil, timeout: Duration = .seconds(300))
        async throws(WarrenError) -> TrackedJob
    {
        try await tracking.lookup.wait(for: id, in: queue, timeout: timeout)
    }

    /// One page of at most 1,000 jobs, without their results. For the next, pass its `next` as `after`.
    public func list(matching query: JobQuery = .init(), limit: Int = 100, after: String? = nil)
        async throws(WarrenError) -> JobPage
    {
        let (cursor, limit) = (
            try after.map(JobSearch.Cursor.init(text:)), min(max(limit, 1), Self.largestPage)
        )
        return try await store.read { sql in
            let rows = try JobSearch(sql: sql).rows(matching: query, before: cursor, limit: limit + 1)
            return JobPage(
                jobs: rows.prefix(limit).map(\.snapshot),
                next: rows.count > limit ? JobSearch.Cursor(rows[limit - 1]).text : nil)
        }
    }

    /// Calls `body` with each job and its result, the newest first, in bounded memory.
    public func forEach(
        matching query: JobQuery, isolation: isolated (any Actor)? = #isolation,
        _ body: (TrackedJob) async throws -> Void
    ) async throws {
        var next: String?
        repeat {
            let page = try await results(matching: query, after: next)
            for job in page.jobs { try await body(job) }
            next = page.next
        } while next != nil
    }

    /// How many of the jobs are in each state.
    public func counts(matching query: JobQuery = .init()) async throws(WarrenError) -> JobCounts {
        try await store.read { try JobSearch(sql: $0).counts(matching: query) }
    }

    /// What the workers of these queues, or of all, have done since some time, up to 31 days ago. `step` is in whole minutes.
    public func history(of queues: [String] = [], since: Date, step: Duration = .seconds(60))
        async throws(WarrenError) -> [HistoryPoint]
    {
        try await store.read {
            try History.read(queues: queues, since: since, step: max(step.milliseconds / 60_000, 1), in: $0)
        }
    }

    package func results(matching query: JobQuery, after: String?) async throws(WarrenError) -> JobPage {
        let cursor = try after.map(JobSearch.Cursor.init(text:))
        return try await store.read { sql in
            let search = JobSearch(sql: sql)
            let found = try search.rows(matching: query, before: cursor, limit: JobTable.step + 1)
            let rows =
                found.chunks(of: JobTable.step, bytes: JobTable.stepBytes) { $0.resultSize ?? 0 }.first ?? []
            return JobPage(
                jobs: try search.snapshots(of: rows),
                next: rows.count < found.count ? rows.last.map { JobSearch.Cursor($0).text } : nil)
        }
    }

    // MARK: Changing

    /// A time by the store's clock before which every job so far was published, those of the outbox too.
    package func presentBound() async throws(WarrenError) -> Date {
        try await store.takeOutbox(tracking.runtime)
        return Date(millisecondsSince1970: try await store.read { try $0.readClock() } + 1)
    }

    /// Cancels the unfinished jobs that the query picks, and returns how many.
    ///
    /// One that has not started never will. One that runs is told to stop: its success still counts, and any other
    /// end is final. A dead job that holds its key lets go of it, if the query has its id or that state.
    @discardableResult
    public func cancel(matching query: JobQuery) async throws(WarrenError) -> Int {
        try query.requireFilter()
        try await store.takeOutbox(tracking.runtime)
        let reachesDead = query.id != nil || query.states.contains(.dead)
        var count = try await change(query.narrowed(to: JobState.unfinished + (reachesDead ? [.dead] : []))) {
            try $0.cancel($1, reason: "it was cancelled")
        }
        // A member that ended meanwhile may have added others.
        while query.group != nil, count > 0,
            case let more = try await change(
                query.narrowed(to: JobState.unfinished),
                { try $1.cancelReason == nil && $0.cancel($1, reason: "it was cancelled") }),
            more > 0
        {
            count += more
        }
        // So that the jobs which waited for these need no worker to be cancelled too.
        while count > 0,
            try await tracking.change({ try DueJobs(gate: $0).examine(where: "waits_for = 'jobs'") }) > 0
        {}
        return count
    }

    /// Cancels one job, and returns `false` if it has finished. It throws `notFound` if there is none.
    @discardableResult
    public func cancel(_ id: String, in queue: String? = nil) async throws(WarrenError) -> Bool {
        try await cancel(matching: JobQuery(id: id, queue: job(id, in: queue).queue)) > 0
    }

    /// Ends the delay or backoff of the jobs that the query picks, and returns how many. Limits still hold for them.
    @discardableResult
    public func runNow(matching query: JobQuery) async throws(WarrenError) -> Int {
        try query.requireFilter()
        try await store.takeOutbox(tracking.runtime)
        return try await change(query.narrowed(to: [.waiting, .retrying])) { try $0.runNow($1) }
    }

    /// Replays the dead jobs that the query picks, with their attempts reset, and returns how many.
    @discardableResult
    public func retry(matching query: JobQuery) async throws(WarrenError) -> Int {
        try query.requireFilter()
        guard let query = query.narrowed(to: [.dead]) else { return 0 }
        var dead: [DeadJob] = []
        var cursor: JobSearch.Cursor?
        repeat {
            let page = try await store.read { [cursor] in
                try JobSearch(sql: $0).rows(matching: query, before: cursor, limit: JobTable.step).map(
                    DeadJob.init)
            }
            dead += page
            cursor = page.last?.place
        } while cursor != nil

        // Through their letters, so that none of those stays behind.
        for (queue, jobs) in Dictionary(grouping: dead, by: \.queue) {
            var filter = DeadLetterFilter()
            filter.ids = Set(jobs.map { ScopedName($0.id) })
            do { try await DeadLetters(of: queue, settings).replay(matching: filter) } catch {
                guard error.code == .notFound else { throw error }
            }
        }
        for part in Array(dead.reversed()).chunks(of: JobTable.step, bytes: JobTable.stepBytes, size: \.size)
        {
            try await tracking.change { gate in
                let generations = Dictionary(
                    part.map { ($0.place.seq, $0.generation) }, uniquingKeysWith: max)
                let rows = try gate.table.lockAndLoad(
                    JobSearch(sql: gate.table.sql).rows("seq", in: part.map(\.place.seq))
                )
                .filter { $0.state == .dead && $0.generation == generations[$0.seq] }
                try gate.table.loadMessages(of: rows)
                for row in rows {
                    try row.envelope.map { try gate.revive(row, as: Message($0).startingOver.envelope) }
                }
            }
        }
        return dead.count
    }

    /// Applies `action` in steps, the newest job first, so that no step lets through a job that a later one is for.
    func change(_ query: JobQuery?, _ action: @escaping @Sendable (Intervention, JobRow) throws -> Bool)
        async throws(WarrenError) -> Int
    {
        guard let query else { return 0 }
        var (total, cursor) = (0, JobSearch.Cursor?.none)
        repeat {
            let (count, next) = try await tracking.change { [cursor] gate in
                let seen = try JobSearch(sql: gate.table.sql).rows(
                    matching: query, before: cursor, limit: JobTable.step)
                // A job that is waiting when it is found, and ready when it is locked, is still one that was meant.
                let count = try gate.table.lockAndLoad(seen).count {
                    try action(Intervention(gate: gate), $0)
                }
                return (count, seen.count == JobTable.step ? seen.last.map(JobSearch.Cursor.init) : nil)
            }
            (total, cursor) = (total + count, next)
        } while cursor != nil
        return total
    }
}

private struct DeadJob {
    let id: String
    let queue: String
    let generation: Int
    let size: Int
    let place: JobSearch.Cursor

    init(_ row: JobRow) {
        (id, queue, generation, size, place) = (
            row.id, row.queue, row.generation, row.size, JobSearch.Cursor(row)
        )
    }
}
