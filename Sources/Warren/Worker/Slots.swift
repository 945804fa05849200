/// The messages that a worker holds from one queue, and the rules for taking, starting and settling them.
/// It does no I/O.
struct Slots<Job: AnyObject> {
    private enum Phase {
        case waiting, running, settling
    }

    private struct Entry {
        let job: Job
        let consumer: Int
        let channel: Int
        var phase = Phase.waiting
    }

    var limit = 0
    var isSuspended = false
    var isStopping = false
    /// The handler cannot work for now. It acts as a pause does, but nobody asked for it.
    var isUnfit = false
    /// While above 0, no new messages are taken, but those that are here still run.
    var holds = 0
    var window = PrefetchWindow()

    private(set) var running = 0
    private var jobs: [ObjectIdentifier: Entry] = [:]
    /// Counts the channels lost, so that a job knows whether its own is the present one.
    private var channel = 0

    var isPaused: Bool { isSuspended || limit == 0 }
    var startsJobs: Bool { !isPaused && !isStopping && !isUnfit }
    /// Whether nothing is held and nothing can arrive.
    var isDrained: Bool { window.committed == 0 }
    /// Whether the broker's prefetch is what it should be.
    var isSteady: Bool {
        window.isOpen && window.isSettled && holds == 0 && (isPaused || window.committed >= limit)
    }
    var heldCount: Int { jobs.count }
    var held: [Job] { jobs.values.map(\.job) }
    var waiting: [Job] { jobs.compactMap { $1.phase == .waiting ? $1.job : nil } }
    var runningJobs: [Job] { jobs.compactMap { $1.phase == .running ? $1.job : nil } }

    mutating func nextStep() -> PrefetchWindow.Step? {
        window.nextStep(toward: startsJobs && holds == 0 ? limit : 0)
    }

    mutating func delivered(_ job: Job, to consumer: Int) {
        window.delivered(to: consumer)
        admit(job, reserved: consumer)
    }

    /// Takes in a job for which the window already has a place.
    mutating func admit(_ job: Job, reserved consumer: Int) {
        jobs[ObjectIdentifier(job)] = Entry(job: job, consumer: consumer, channel: channel)
    }

    /// Whether a waiting job may start. The operation queue has the same limit, but can have released the
    /// job just before that was lowered. One that may not start is to be withdrawn.
    mutating func start(_ job: Job) -> Bool {
        guard startsJobs, running < limit, let index = jobs.index(forKey: ObjectIdentifier(job)),
            jobs.values[index].phase == .waiting, jobs.values[index].channel == channel
        else { return false }
        jobs.values[index].phase = .running
        running += 1
        return true
    }

    /// Whether the job had not started. If so it never will, and the caller settles it.
    mutating func withdraw(_ job: Job) -> Bool {
        guard jobs[ObjectIdentifier(job)]?.phase == .waiting else { return false }
        jobs[ObjectIdentifier(job)]?.phase = .settling
        return true
    }

    /// Whether the job was running. If so the caller settles it.
    mutating func finish(_ job: Job) -> Bool {
        guard let index = jobs.index(forKey: ObjectIdentifier(job)), jobs.values[index].phase == .running
        else { return false }
        jobs.values[index].phase = .settling
        running -= 1
        return true
    }

    func isHeld(_ job: Job) -> Bool {
        jobs[ObjectIdentifier(job)] != nil
    }

    func isRunning(_ job: Job) -> Bool {
        jobs[ObjectIdentifier(job)]?.phase == .running
    }

    /// Whether the channel that delivered the job is still open.
    func canSettle(_ job: Job) -> Bool {
        jobs[ObjectIdentifier(job)]?.channel == channel
    }

    /// Frees the job's place, and returns whether its channel can take the ack or requeue.
    mutating func settle(_ job: Job) -> Bool {
        guard let entry = jobs.removeValue(forKey: ObjectIdentifier(job)) else { return false }
        window.settled(from: entry.consumer)
        return entry.channel == channel
    }

    /// Returns the jobs whose messages the broker has taken back. Each keeps its place until it ends.
    mutating func channelClosed() -> [Job] {
        defer { channel += 1 }
        window.channelClosed()
        return jobs.values.filter { $0.channel == channel }.map(\.job)
    }
}
