import Foundation
import WarrenAMQP
import WarrenSupport

// All that Warren asks of a store. `WarrenStore` has the other side.

package protocol StoreEngine: AnyObject, Sendable {
    var description: String { get }

    /// Has a test's clock stand in for the database's.
    func use(_ clock: any Runtime)
    /// Returns the version of its schema.
    func migrate() async throws(WarrenError) -> Int
    /// With no names, of every queue.
    func status(of queues: [String]) async -> StoreStatus

    /// For a broker that has just started empty, and has no other worker: has every job sent again that was in it or running.
    func refill(_ broker: Broker) async throws(WarrenError)
    func makeClient(_ link: BrokerLink) -> StoreClient
    func makeServices(_ link: BrokerLink, worker id: String, giveUpAfter: Duration?) -> any StoreServices
}

/// How a store reaches the broker from one publisher or worker, and where it reports.
package struct BrokerLink: Sendable {
    package let broker: Broker
    package let publisher: ConfirmingPublisher
    package let declares: Bool
    /// The format that a publisher was given.
    package var format: JobFormat?
    package let log: Log
    package let monitor: Monitor

    package var runtime: any Runtime { broker.runtime }
}

package struct StoreClient: Sendable {
    package let intake: any StoreIntake
    package let reader: any StoreReader
    package let editor: any StoreEditor
    package let schedules: any StoreSchedules
    package let rates: any StoreRates

    package init(
        intake: any StoreIntake, reader: any StoreReader, editor: any StoreEditor,
        schedules: any StoreSchedules, rates: any StoreRates
    ) {
        (self.schedules, self.rates) = (schedules, rates)
        (self.intake, self.reader, self.editor) = (intake, reader, editor)
    }
}

/// Takes new jobs. One is stored once its row is committed, and is then sent if it may go.
package protocol StoreIntake: PublishTarget {
    /// Whether it has jobs that the broker has not confirmed.
    var isSending: Bool { get }

    /// It throws if another store has claimed the queue.
    func tracks(_ queue: String, timeout: Duration) async throws(WarrenError) -> Bool
    func makeGroup(_ id: String) async throws(WarrenError)
    func drain(timeout: Duration) async
    func close()
}

/// Reading never migrates a store.
package protocol StoreReader: Sendable {
    /// With its message and result, once it has finished or the wait is over.
    func job(_ id: String, in queue: String?, waiting: Duration) async throws(WarrenError) -> TrackedJob
    /// If the journal has nothing new and the job is unfinished, it waits until it has, or until the job's state or
    /// progress differs from that of the page `seen`.
    func journal(of id: String, in queue: String?, after entry: Int, waiting: Duration, seen: JournalPage?)
        async throws(WarrenError) -> JournalPage
    /// Unlike the others, it outlasts an outage, and throws at its timeout.
    func wait(for id: String, in queue: String?, timeout: Duration) async throws(WarrenError) -> TrackedJob
    func steps(of id: String, in queue: String) async throws(WarrenError) -> [JobStep]
    func page(of filter: JobFilter, _ paging: Paging) async throws(WarrenError) -> JobPage
    func counts(matching filter: JobFilter) async throws(WarrenError) -> JobCounts
    func history(of queues: [String], since: Date, step: Duration) async throws(WarrenError) -> [HistoryPoint]
    func limits(of queue: String) async throws(WarrenError) -> (limits: QueueLimits, heldUntil: Date?)
    func audit(matching filter: AuditFilter, limit: Int, before number: Int?) async throws(WarrenError)
        -> AuditPage
    func group(_ id: String, hasJobsOutside queues: [String]) async throws(WarrenError) -> Bool
    func isTracked(_ queue: String) async throws(WarrenError) -> Bool
    func mark() async throws(WarrenError) -> StoreMark
    /// A time by the store's clock before which every job so far was published, those of the outbox too.
    func presentBound() async throws(WarrenError) -> Date
    /// For each letter, whether its job has a row, which then speaks for it.
    func knows(_ letters: [DeadLetter]) async throws(WarrenError) -> [Bool]
}

/// What a person can have done to a job.
package enum JobChange: Sendable {
    /// Unless it is `atOnce`, a job that has steps runs again, so that it can compensate.
    case cancel(reason: String, atOnce: Bool = true)
    /// `waits` are the kinds of a suspended job's waits that end too.
    case runNow(waits: [StepRecord.Kind])
    /// Forgets a step and the later ones, and runs the job again.
    case rewind(to: String, dropsSignals: Bool)
    /// With a `body`, in place of the job's own.
    case replay(body: Data?)
    /// For a dead job.
    case discard
    case move(to: QueueLayout)
}

package protocol StoreEditor: Sendable {
    /// Works in steps, and returns how many jobs it changed. `observe` hears their names.
    func apply(_ change: JobChange, to filter: JobFilter, limit: Int, observe: @Sendable ([String?]) -> Void)
        async throws(WarrenError) -> Int
    /// The same for messages that are about to leave a queue. Says of each whether it is for one of the store's rows.
    func apply(_ change: JobChange, to messages: [Message], of queue: String) async throws(WarrenError)
        -> [Bool]
    /// Sees that each letter's job has a row, so that the letter can go.
    func adopt(_ letters: [DeadLetter]) async throws(WarrenError)
    /// Says until when a queue's messages are being put in another order, so that none of them is taken for lost.
    func noteScan(of queue: String, lasting duration: Duration) async throws(WarrenError)
    /// The calls of jobs that run together share transactions. It ignores cancellation, and repeating it is safe.
    func record(_ proposal: StepProposal, under claim: Claim, timeout: Duration) async throws(WarrenError)
        -> StepAnswer
    /// Returns `false` for a repeat.
    func send(_ signal: Signal, to id: String, in queue: String) async throws(WarrenError) -> Bool

    /// Records the settings that were given, and returns all that the queue now has, and the store's mark.
    func record(_ given: RecordedSettings, of queue: String) async throws(WarrenError) -> (
        RecordedSettings, StoreMark
    )
    /// Throws if another store has claimed the queue.
    func requireOwn(_ queue: String) async throws(WarrenError)
    /// Returns about how many jobs it has taken back from the broker, whose messages are then stale.
    func changeLimits(of layout: QueueLayout, _ change: @escaping @Sendable (inout QueueLimits) -> Void)
        async throws(WarrenError) -> Int
    /// For each message's ticket, whether its job has had a later message since, or is to get one.
    func areStale(_ tickets: [Ticket]) async throws(WarrenError) -> [Bool]
    func hold(_ layout: QueueLayout, for duration: Duration) async throws(WarrenError)
    /// Returns the entry's number.
    func begin(_ entry: AuditEntry) async throws(WarrenError) -> Int
    func end(_ entry: AuditEntry, number: Int) async throws(WarrenError)
    func check(resending: Bool) async throws(WarrenError) -> StoreCheck
}

/// What can be done to a schedule that is there.
package enum ScheduleChange: Sendable { case pause, resume, run, remove }

/// `reach` are the only queues whose schedules the caller knows of, or none for all.
package protocol StoreSchedules: Sendable {
    func set(_ schedule: Recurrence, in layout: QueueLayout, reach: [String]) async throws(WarrenError) -> (
        schedule: StoredSchedule, isChanged: Bool
    )
    /// With `nil`, it only reads the schedule.
    func apply(_ change: ScheduleChange?, to name: String, reach: [String]) async throws(WarrenError) -> (
        schedule: StoredSchedule, isChanged: Bool
    )
    func page(of filter: ScheduleFilter) async throws(WarrenError) -> SchedulePage
}

package protocol StoreRates: Sendable {
    func all() async throws(WarrenError) -> [NamedRateLimits]
    /// One that is left with no rate is removed. Returns what then holds.
    func change(_ name: String, _ change: @escaping @Sendable (inout NamedRateLimits) -> Void)
        async throws(WarrenError) -> NamedRateLimits
    /// The calls of jobs that run together share transactions. It waits through an outage.
    func ask(_ request: PermitRequest) async throws(WarrenError) -> PermitAnswer
}

/// What a store does in one worker.
package protocol StoreServices: AnyObject, Sendable {
    /// `untracked` takes the jobs that the store has no part in. `collectLetters` hands the queue's dead letters to the store.
    func makeBackend(
        for queue: String, given: RecordedSettings, untracked: any JobBackend,
        collectLetters: @escaping @Sendable () async throws -> Void
    ) -> any JobBackend
    /// `fail` is called if the worker cannot go on.
    func start(
        serving queues: @escaping @Sendable () -> [any ServedQueue],
        orElse fail: @escaping @Sendable (WarrenError) -> Void)
    /// Runs for as long as the worker consumes on this connection.
    func attend(to connection: any Connection) async
    /// Keeps these in the store while the worker runs, in place of any that it was given before.
    func declare(_ schedules: ProgramSchedules)
    /// Returns once the store has answered, or has had a moment to.
    func waitForStore() async
    func finish() async
    /// For a test's clock, which would never bring the next poll: returns when the next row is due, or `.zero` while there is work.
    func catchUp() async throws(WarrenError) -> Duration?
}
