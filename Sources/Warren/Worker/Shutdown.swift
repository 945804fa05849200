import WarrenSupport

/// The steps of a worker's stop, once its queues take nothing new. Each has a deadline, so that the whole
/// ends within the grace period and 5 s, whatever the jobs and the network do.
struct Shutdown {
    let consumers: [QueueConsumer]
    let connection: WorkerConnection
    let publisher: ConfirmingPublisher
    let services: (any StoreServices)?
    let settings: WorkerSettings

    /// The 5 s are shared between cancelled jobs and the goodbye to the broker.
    private static let timeForJobs = Duration.milliseconds(4500)
    private static let timeInAll = Duration.milliseconds(4900)

    private var runtime: any Runtime { settings.broker.runtime }
    private var running: Int { consumers.reduce(0) { $0 + $1.status.running } }

    /// Cancelling the task ends the grace period early.
    func letJobsFinish() async {
        if running > 0 {
            settings.log(
                .info, "Stopping; waiting for \(running.counting("running job"))",
                ["grace": settings.grace.text])
        }
        _ = await consumers.drained(within: settings.grace)
    }

    /// Cancels what still runs, and closes the connections. Returns an error if any job outlives that.
    func end(after connecting: Task<Void, Never>, lastly farewell: (_ timeLeft: Duration) async -> Void) async
        -> WarrenError?
    {
        let deadline = runtime.uptime + Self.timeInAll
        if running > 0 { settings.log(.warning, "Cancelling \(running.counting("running job"))") }
        for consumer in consumers {
            for job in consumer.read({ $0.held }) { consumer.executor.cancel(job, because: .stop) }
        }
        _ = await consumers.drained(within: Self.timeForJobs)
        let abandoned = running

        // Closing the connection at the deadline fails whatever request is still waiting on it.
        let flushing = runtime.spawn {
            await flush()
            await services?.finish()
        }
        let watchdog = runtime.spawn {
            guard await runtime.sleep(for: deadline - runtime.uptime) else { return }
            flushing.cancel()
            await connection.close(timeout: .zero)
        }
        await flushing.value
        await connection.close(timeout: deadline - runtime.uptime)
        watchdog.cancel()
        await connecting.value
        await publisher.close(timeout: min(deadline - runtime.uptime, .seconds(1)))
        await farewell(min(deadline - runtime.uptime, .seconds(1)))

        guard abandoned > 0 else { return nil }
        return WarrenError(
            .jobsAbandoned,
            "\(abandoned.counting("job")) ignored cancellation and still ran at the stop; the broker has them back"
        )
    }

    private func flush() async {
        // Closing would return a suspect as a crash does, so one that is being abandoned is filed again.
        for consumer in consumers {
            for job in consumer.read({ $0.held }) where job.suspect != nil {
                consumer.executor.end(job, .requeue)
                await consumer.wait { !$0.holds(job) }
            }
        }
        await consumers.forEachConcurrently { await $0.flushAcks() }
    }
}
