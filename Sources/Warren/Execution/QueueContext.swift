import WarrenSupport

/// What all the jobs of one queue in one worker share: its settings, its backend, and where they are logged and counted.
final class QueueContext: Sendable {
    /// What depends on the settings that a store records.
    private final class Shape: Sendable {
        let settings: QueueSettings
        let layout: QueueLayout
        let format: any MessageFormat

        init(
            _ settings: QueueSettings, of name: String, isTracked: Bool = false,
            appTasks: Locked<[String: AppTask]>
        ) {
            (self.settings, layout) = (settings, settings.layout(of: name))
            format =
                settings.format == .celery
                ? CeleryFormat(coder: settings.coder, isTracked: isTracked, appTasks: appTasks)
                : NativeFormat(nameSource: settings.nameSource, coder: settings.coder)
        }
    }

    let name: String
    let worker: WorkerSettings
    let runtime: any Runtime
    let log: Log
    let monitor: Monitor
    let backend: any JobBackend
    /// The jobs of the worker's store, for handlers.
    let jobs: Jobs?
    let revoked: RevokedTasks
    let pacer: Pacer
    let failures = Locked(RecentFailures())
    let appTasks = Locked<[String: AppTask]>([:])
    let program: Awaitable<ProgramState>
    /// Set if its handler has room for only so many jobs, of all its queues.
    let room = SetOnce<SharedRoom>()
    private let given: Shape
    private let recorded = SetOnce<Shape>()

    var settings: QueueSettings { (recorded.value ?? given).settings }
    var layout: QueueLayout { (recorded.value ?? given).layout }
    var format: any MessageFormat { (recorded.value ?? given).format }

    init(
        name: String, settings: QueueSettings, worker: WorkerSettings, monitor: Monitor,
        backend: any JobBackend, jobs: Jobs?, revoked: RevokedTasks
    ) {
        (self.name, given) = (name, Shape(settings, of: name, appTasks: appTasks))
        (runtime, log) = (worker.broker.runtime, worker.log.with("queue", name))
        (self.worker, self.monitor, self.backend, self.jobs) = (worker, monitor, backend, jobs)
        self.revoked = revoked
        program = Awaitable(.ready, runtime: runtime)
        pacer = Pacer(workerRate: settings.workerRate, runtime: runtime)
    }

    /// A program's Celery app declares its queue, with arguments that only it knows. So a worker declares none while that
    /// loads. Returns `false` if the task is cancelled first.
    func waitForProgram() async -> Bool {
        await program.wait { [self] in $0 == .ready || ($0 == .failing && layout.format != .celery) }
    }

    /// Takes on the kind and the format that the backend keeps, before the first job arrives. Returns `false` if the
    /// task is cancelled first.
    func adoptRecordedSettings() async -> Bool {
        guard let record = await backend.recordedSettings() else { return false }
        var settings = given.settings
        if let format = record.format, format != settings.format { settings.format = format }
        if let kind = record.kind { settings.kind = kind }
        recorded.setIfEmpty(
            Shape(settings, of: name, isTracked: record.isTracked == true, appTasks: appTasks))
        return true
    }
}

/// How far a queue's long-lived program has come with its first start.
package enum ProgramState: Sendable {
    case loading, failing, ready
}
