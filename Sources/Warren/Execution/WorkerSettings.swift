import WarrenSupport

/// How a worker connects, logs and stops.
public struct WorkerSettings: Sendable {
    /// The broker to work for.
    public var broker: Broker
    /// The store that tracks the jobs of the worker's queues, if any.
    public var store: Store?
    /// Where the worker's log goes.
    public var log = Log.text()
    /// The worker's name in `warren status`, dead letters and the broker's connections. By default `PID@HOST`.
    public var id = ThisProcess.id
    /// The settings that each of the worker's queues starts from.
    public var queueDefaults = QueueSettings()
    /// Code around every run of a job, the outermost first.
    public var middleware: [JobMiddleware] = []
    /// Code that sees each follow-up and child of a job, in order. A publisher's middleware does not see them.
    public var onPublish: [PublishHook] = []
    /// How long a graceful stop lets running jobs go on before it cancels them.
    public var grace = Duration.seconds(25)
    /// How long the broker may be out of reach before `run()` throws. With `nil` the worker keeps trying.
    public var giveUpAfter: Duration?
    /// Whether to stop once nothing is ready, nothing runs here, and this worker's retries have come due.
    public var runsUntilEmpty = false
    /// How many stuck jobs a queue may have before the worker is unhealthy. With `nil`, half of its limit.
    public var maxStuckJobs: Int?
    /// The most bytes of message bodies that the worker holds, over all its queues. Past it, a queue takes fewer
    /// jobs than its limit, but always one. By default a quarter of the memory that the process may use.
    public var maxHeldBytes = SystemResources.current.memory / 4
    /// Whether the worker reports to `warren status`, `top` and `dashboard`, over one more connection.
    public var joinsFleet = true
    /// Whether the worker obeys `warren resize`, `pause` and `resume`, and a ``LastingPause``.
    public var allowsRemoteControl = true
    /// Whether the worker's reports have the text of its recent errors. Logs and dead letters always have it.
    public var reportsErrorText = true

    /// How long a cancelled job may run on before it counts as stuck.
    package var stuckAfter = Duration.seconds(5)
    /// How long a job may wait for the broker to store its copy or follow-ups before its queue is not ready.
    package var blockedAfter = Duration.seconds(15)
    /// How long a suspect is at first kept for a worker that has just started, and may have it to itself.
    package var isolationPeriod = Duration.seconds(30)

    /// Whether each job's outcome is logged. It is off for a caller that shows outcomes from the events.
    package var logsOutcomes = true
    /// Hears of each run just before its handler begins. Every job then keeps its reply.
    package var onRun: (@Sendable (ObservedRun) -> Void)?

    /// For what the worker's handlers publish and ask.
    var forPublishing: PublisherSettings {
        var settings = PublisherSettings(broker: broker)
        (settings.store, settings.log, settings.declares) = (store, log, queueDefaults.declares)
        return settings
    }

    /// Creates the default settings for a broker.
    public init(broker: Broker) {
        self.broker = broker
    }

    /// Reads the `WARREN_*` variables that `warren work --help` lists. For `WARREN_STORE`, import `WarrenStore`.
    @_disfavoredOverload
    public static func fromEnvironment() throws(WarrenError) -> WorkerSettings {
        try Store.refuseVariable(in: SettingSource())
        return try WorkerSettings(from: SettingSource())
    }

    package init(from source: SettingSource) throws(WarrenError) {
        broker = try Broker(from: source)
        log = try Log(from: source)
        try queueDefaults.read(source)
        if let value = source["grace"] { grace = try value.duration() }
        if let value = source["give-up-after"] { giveUpAfter = try value.duration() }
        if let value = source["max-held-bytes"] { maxHeldBytes = try value.size() }
        if let value = source["until-empty"] { runsUntilEmpty = try value.boolean() }
        if let value = source["worker-id"] { id = value.text }
        if let value = source["no-fleet"] { joinsFleet = try !value.boolean() }
        if let value = source["no-remote-control"] { allowsRemoteControl = try !value.boolean() }
        if let value = source["no-error-text"] { reportsErrorText = try !value.boolean() }
    }
}
