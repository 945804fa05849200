import Foundation
import WarrenSupport

/// One run's steps, for a handler in any language. It puts the ledger's questions to the store.
///
/// Whatever it throws has also decided how the run ends, so a handler only has to leave.
package struct Workflow: Sendable {
    final class State: Sendable {
        let ledger: Locked<StepLedger>
        /// The steps that have begun and not ended.
        let open = Locked<[String: StepProposal]>([:])
        /// How many proposals the store has yet to answer.
        let unanswered = Locked(0)
        /// A test hears of each new record.
        let observer = Locked<(@Sendable (String) -> Void)?>(nil)

        init(_ history: StepHistory) { ledger = Locked(StepLedger(history)) }
    }

    package enum Turn: Sendable {
        /// The key is the same in each attempt.
        case run(key: String)
        case recorded(StepRecord)
    }

    /// How long one try waits for the store. It is repeated until the job is asked to stop.
    private static let patience = Duration.seconds(5)

    /// How long a wait gives the code beside it to come to its next step.
    private static let grace = Duration.milliseconds(100)

    private let context: JobContext
    private let claim: Claim
    private let editor: any StoreEditor
    private let state: State

    package init(_ context: JobContext) throws(WarrenError) {
        guard let jobs = context.operation.queue.jobs, let claim = context.operation.claim else {
            throw WarrenError(
                .invalidSetting,
                "steps, waits and checkpoints need a worker with a store that tracks the queue '\(context.queue)'; set WARREN_STORE"
            )
        }
        (self.context, self.claim, editor) = (context, claim, jobs.store.editor)
        state = context.operation.steps.value ?? context.operation.steps.setIfEmpty(State(StepHistory()))
    }

    var hasEnded: Bool { state.ledger.withLock { $0.ending != nil } }

    package func isRecorded(_ name: String) -> Bool { state.ledger.withLock { $0.isRecorded(name) } }

    /// For a record that the handler cannot read, or a value that it cannot write. Returns the error to throw.
    package func reject(_ name: String, because flaw: String) -> any Error {
        state.ledger.withLock { $0.reject(name, flaw) }
    }

    /// For a value that is not of the type that the handler wants.
    package func reject(_ name: String, misfit: String) -> any Error {
        state.ledger.withLock { $0.reject(name, misfit: misfit) }
    }

    package func startAfresh(with body: Data) -> any Error {
        guard body.count <= 16 << 20 else {
            return end(.failed(JobError.fail("a job can start afresh with 16 MiB at most")))
        }
        return end(.afresh(body: body))
    }

    // MARK: Steps

    package func begin(step name: String, inside outer: String?) async throws -> Turn {
        let (proposal, isSettled) = try begin(name, .step, inside: outer)
        if isSettled { return .recorded(proposal.record) }
        if proposal.record.state == .cancelled { return .recorded(try await record(proposal)) }
        state.open.withLock { $0[name] = proposal }
        if state.ledger.withLock({ $0.needsBeginning(of: name) }) {
            try await recordBeginning(of: proposal.record)
        }
        return .run(key: key(of: proposal.record))
    }

    /// The step may be a compensation, and may have its effect in a run that then times out or crashes.
    private func recordBeginning(of step: StepRecord) async throws {
        var proposal = StepProposal(step)
        proposal.record.state = .begun
        do { _ = try await record(proposal) } catch {
            state.open.withLock { $0[step.name] = nil }
            throw error
        }
    }

    /// Returns its record, which may be of a final failure. After any other failure it throws.
    package func end(step name: String, with result: Result<Data, any Error>, attempts: Int?) async throws
        -> StepRecord
    {
        guard var proposal = state.open.withLock({ $0.removeValue(forKey: name) }) else {
            throw reject(name, because: "has not begun")
        }
        let error: any Error
        switch result {
        case .success(let value):
            (proposal.record.value, proposal.record.failures) = (value, nil)
            return try await record(proposal)
        case .failure(let failure): error = failure
        }
        guard case .failed(let text, let request) = Outcome(failure: error, cancelReason: nil),
            (error as? JobError)?.isFailure != false, !context.operation.wasAskedToCancel
        else { throw end(.failed(error)) }
        let failures = (proposal.record.failures ?? 0) + 1
        let isFinal = request == .fail || failures >= attempts ?? .max
        (proposal.record.value, proposal.record.failures) = (Data(text.errorForMessage.utf8), failures)
        (proposal.record.state, proposal.isProgress) = (isFinal ? .failed : .retrying, isFinal)
        if isFinal { return try await record(proposal) }
        let failure = end(.failed(error, hasOwnAttempts: attempts != nil))
        _ = try await record(proposal)
        throw failure
    }

    // MARK: Waits and children

    package func sleep(_ name: String, for duration: Duration, inside outer: String?) async throws
        -> StepRecord
    {
        try await perform(name, .sleep, inside: outer) { $0.duration = duration }
    }

    package func wait(_ name: String, for signals: [String], timeout: Duration?, inside outer: String?)
        async throws -> StepRecord
    {
        if let flaw = signals.lazy.compactMap(Signal.flaw).first {
            throw reject(name, because: "waits for a signal whose name \(flaw)")
        }
        guard (1...100).contains(signals.count) else {
            throw reject(name, because: "must wait for 1 to 100 signals")
        }
        return try await perform(name, .wait, inside: outer) {
            ($0.record.signals, $0.duration) = (signals, timeout)
        }
    }

    package func start(
        _ name: String, _ message: Message, in queue: String, _ options: JobOptions, inside outer: String?
    ) async throws -> StepRecord {
        try await perform(name, .child, inside: outer) { proposal in
            let own = context.operation.queue
            let (layout, now) = (own.settings.layout(of: queue), own.runtime.date)
            var message = try context.prepared(options.applied(to: message, at: now), for: queue)
            message.id = message.id ?? key(of: proposal.record)
            proposal.newChild = try OutgoingMessage(
                layout.format.pack(message), to: layout, when: options.when, at: now)
        }
    }

    package func join(_ name: String, _ children: [Child], inside outer: String?) async throws -> StepRecord {
        guard children.count <= StepRecord.most.count else {
            throw reject(name, because: "can join 10,000 children at most")
        }
        let record = try await perform(name, .join, inside: outer) { $0.joined = children }
        guard record.state != .done || [Child](json: RawJSON(record.value))?.map(\.id) == children.map(\.id)
        else {
            throw reject(name, because: "is recorded as a join of other children; give it a new name")
        }
        return record
    }

    func save(checkpoint: Data) async throws(WarrenError) {
        guard checkpoint.count <= StepRecord.most.bytes else {
            throw WarrenError(.invalidMessage, "a checkpoint can have 1 MiB at most")
        }
        guard case .recorded = try await ask(StepProposal(StepRecord("", .checkpoint, value: checkpoint)))
        else {
            throw WarrenError(.cancelled, "another run has taken the job over")
        }
    }

    // MARK: Recording

    private func key(of record: StepRecord) -> String {
        JobID.derive(
            from: String(claim.uid), String(claim.history?.round ?? 0), String(record.round ?? 0), record.name
        )
    }

    private func end(_ ending: StepLedger.Ending) -> any Error { state.ledger.withLock { $0.end(ending) } }

    private func change<Value>(_ body: (inout StepLedger) throws -> Value) throws -> Value {
        try state.ledger.withLock { ledger in Result { try body(&ledger) } }.get()
    }

    private func begin(_ name: String, _ kind: StepRecord.Kind, inside outer: String?) throws -> (
        proposal: StepProposal, isSettled: Bool
    ) {
        let mustStop = context.operation.wasAskedToCancel || !context.operation.isRunning
        return try change {
            if mustStop { $0.mustStop = true }
            return try $0.begin(name, kind, inside: outer)
        }
    }

    private func perform(
        _ name: String, _ kind: StepRecord.Kind, inside outer: String?,
        _ describe: (inout StepProposal) throws -> Void
    ) async throws -> StepRecord {
        let hasWaitedBefore = isRecorded(name)
        var (proposal, isSettled) = try begin(name, kind, inside: outer)
        let (turns, wasBusy) = (turns, isBusy)
        if isSettled { return proposal.record }
        do { if proposal.record.state != .cancelled { try describe(&proposal) } } catch {
            throw reject(name, because: "is not valid: \(error)")
        }
        let record = try await record(proposal)
        guard record.state == .waiting else { return record }
        // A job that runs although its wait goes on was retried for something beside it.
        if hasWaitedBefore || wasBusy || isBusy || turns != self.turns { await letStepsGoOn() }
        throw end(.suspended(Suspension(record)))
    }

    private var turns: Int { state.ledger.withLock { $0.turns } }
    private var isBusy: Bool { state.open.withLock { !$0.isEmpty } || state.unanswered.withLock { $0 > 0 } }

    /// Returns when the code beside a wait has come to rest, since one of its steps may be what ends the wait.
    private func letStepsGoOn() async {
        while !hasEnded, context.operation.isRunning, !context.operation.wasAskedToCancel, !Task.isCancelled {
            let (before, wasBusy) = (turns, isBusy)
            try? await Task.sleep(for: Self.grace)
            if !wasBusy, !isBusy, turns == before { return }
        }
    }

    private func record(_ proposal: StepProposal) async throws -> StepRecord {
        try change { try $0.checkSize(of: proposal.record) }
        let (answer, job): (StepAnswer, JobOperation)
        do { (answer, job) = (try await ask(proposal), context.operation) } catch {
            throw end(.failed(error))
        }
        switch answer {
        case .recorded(let record, let mustStop):
            if mustStop {
                state.ledger.withLock { $0.mustStop = true }
                job.cancelForGood()
            }
            guard let record else { throw end(.stopped) }
            state.ledger.withLock { $0.note(record) }
            if record.state.isSettled { state.observer.withLock { $0 }?(record.name) }
            return record
        case .refused(let reason): throw reject(proposal.record.name, because: reason)
        case .superseded, .lost:
            defer { job.cancelRun() }
            if case .lost = answer { throw end(.replaced(.requeue)) }
            throw end(.replaced(.drop(reason: "another run has taken the job over")))
        }
    }

    /// A value is worth recording when the job is told to stop, too, so this ignores its task's cancellation.
    private func ask(_ proposal: StepProposal) async throws(WarrenError) -> StepAnswer {
        state.unanswered.withLock { $0 += 1 }
        defer { state.unanswered.withLock { $0 -= 1 } }
        while true {
            do { return try await editor.record(proposal, under: claim, timeout: Self.patience) } catch {
                guard error.code == .unavailable, !context.operation.wasAskedToCancel else { throw error }
            }
        }
    }
}
