import Foundation
import Warren
import WarrenSupport

/// Runs jobs in the processes of a long-lived program.
///
/// Any thread hands jobs in here. A ``PoolMachine`` decides, and a ``PoolLoop`` does all that touches a process.
final class ProcessPool: Sendable {
    struct Job {
        let context: JobContext
        let finish: Finish<Void>
    }

    struct State {
        var machine: PoolMachine
        var jobs: [Int: Job] = [:]
        /// The lines that the loop is yet to take. `run` is set if the line begins one.
        var outbox: [(process: Int, line: Data, run: Int?)] = []
        fileprivate var openCalls = 0
        /// Whether the loop is sure to look at the state again.
        fileprivate var isLoopAwake = true
    }

    static let mostCalls = 100_000

    let settings: PoolSettings
    let runtime = SystemRuntime()
    let wakeUp: (reader: Descriptor, writer: Descriptor)
    private let state: Awaitable<State>
    private let session: Session
    private let lastRun = Locked(0)
    private let stoppedAt = Locked<Duration?>(nil)

    init(_ settings: PoolSettings, session: Session) throws(POSIXError) {
        (self.settings, self.session, wakeUp) = (settings, session, try Descriptor.pipe())
        wakeUp.reader.makeNonBlocking()
        let machine = PoolMachine(
            startTimeout: settings.startTimeout, maxJobs: settings.maxJobs,
            mostLoading: max(4, 2 * SystemResources.current.processors))
        state = Awaitable(State(machine: machine), runtime: runtime)
    }

    /// Keeps enough processes for this many jobs at once.
    func resize(to limit: Int) {
        tellLoop { $0.machine.setLimit(limit) }
    }

    func replaceProcesses() {
        tellLoop { $0.machine.replaceAll(at: runtime.uptime, retiringAtOnce: settings.developer != nil) }
    }

    func noteStop() {
        stoppedAt.withLock { $0 = $0 ?? runtime.uptime }
    }

    /// Gives the processes what is left of a stop's time to end by themselves. The guardian kills the rest.
    func waitForExits(grace: Duration) async {
        let elapsed = runtime.uptime - (stoppedAt.withLock { $0 } ?? runtime.uptime)
        await state.wait(timeout: .milliseconds(4500) - max(elapsed - grace, .zero)) {
            $0.machine.members.isEmpty
        }
    }

    /// For the loop. A change by another thread after this one wakes it.
    func update<Value>(beforeSleeping: Bool = false, _ change: (inout State) -> Value) -> Value {
        state.update { state in
            state.isLoopAwake = !beforeSleeping
            return change(&state)
        }
    }

    /// Returns `false` if too many calls are unanswered.
    func perform(_ call: ProgramCall, number: Int, run: Int?, for process: Int) -> Bool {
        let (context, isAllowed) = state.update { state in
            state.openCalls += 1
            return (run.flatMap { state.jobs[$0]?.context }, state.openCalls <= Self.mostCalls)
        }
        let task = runtime.spawn { [self] in
            let line =
                isAllowed
                ? WorkerLine.answer(toCall: number, await call.perform(for: context, in: session)) : nil
            tellLoop { state in
                state.openCalls -= 1
                if let line { state.outbox.append((process, line, nil)) }
            }
        }
        if call.waits { context?.onCancel(task.cancel) }
        return isAllowed
    }

    @Sendable func begin(_ message: Message, _ context: JobContext, _ finish: Finish<Void>) throws {
        let run = lastRun.withLock { run in
            run += 1
            return run
        }
        let (line, now) = (try WorkerLine.run(run, of: message, context), runtime.uptime)
        let isPlaced = tellLoop { state in
            guard
                let process = state.machine.place(
                    run, of: context.id, named: message.name, shareLimit: context.shareLimit, at: now)
            else {
                return false
            }
            state.jobs[run] = Job(context: context, finish: finish)
            state.outbox.append((process, line, run))
            return true
        }
        guard isPlaced else {
            // It waits in the broker, where its timeout does not run.
            if let limit = context.shareLimit { context.setNextShareLimit(limit) }
            throw JobError.snooze(for: .milliseconds(200))
        }
        context.onCancel { [self] in
            let patienceBegins = runtime.uptime + context.timeToCleanUp
            let line = WorkerLine.cancel(run, signal: context.terminationSignal)
            tellLoop { state in
                guard let process = state.machine.cancel(run, at: patienceBegins) else { return }
                state.outbox.append((process, line, nil))
            }
        }
    }

    private func tellLoop<Value>(_ change: (inout State) -> Value) -> Value {
        let (value, wasAwake) = state.update { (change(&$0), exchange(&$0.isLoopAwake, with: true)) }
        if !wasAwake { Descriptor.write([0] as [UInt8], to: wakeUp.writer.number) }
        return value
    }
}
