import WarrenAMQP

/// A job in a worker's slot, as its backend sees it.
package protocol DeliveredJob: AnyObject, Sendable {
    var id: String { get }
    /// Whether its message came with that id.
    var hasOwnID: Bool { get }
    var attempt: Int { get }
    var layout: QueueLayout { get }
    var delivery: Delivery { get }
    var record: JobRecord { get }
    var receivedAt: Duration { get }
    /// Whether a worker was given the message before.
    var isRedelivered: Bool { get }
    /// Whether it is a task that this worker has no handler for, on a queue that Celery's workers share.
    var isLeftToCelery: Bool { get }
    var hasRun: Bool { get }
    var hasBegunStep: Bool { get }
    /// Whether it is in a step that follows a timeout or a final failure.
    var mayBeCompensating: Bool { get }
    var isRunning: Bool { get }
    var wasAskedToCancel: Bool { get }
    /// Whether the channel that delivered it is still open.
    var canSettle: Bool { get }
    var fractionCompleted: Double? { get }
    var claim: Claim? { get }
    var log: Log { get }

    /// The message that takes its place, with what the disposition adds to its history.
    func copy(after disposition: Disposition) -> Envelope
    /// Keeps it in its slot until this uptime. Returns `false` if the task is cancelled first.
    func wait(until uptime: Duration) async -> Bool
    func note(_ claim: Claim)
    func count(_ event: Event.Kind)
    /// Tells its handler to stop, since somebody has cancelled the job.
    func cancelForGood()
}

/// A queue of a running worker, as its backend sees it.
package protocol ServedQueue: AnyObject, Sendable {
    var layout: QueueLayout { get }
    /// Whether it is consumed, and is not paused, stopping or down.
    var isTakingJobs: Bool { get }
    var heldJobs: [any DeliveredJob] { get }
    var runningJobs: [any DeliveredJob] { get }
    /// Since the worker's start.
    var totals: (acks: Int, failures: Int, runs: Int, seconds: Double) { get }

    /// While it is down, the queue takes no jobs and is not ready. Each `true` needs its own `false`.
    func setDown(_ isDown: Bool)
}
