import Foundation
import WarrenSupport

/// The rules of one run's steps: which run, which give their record, and how the run must end. It does no I/O.
struct StepLedger {
    /// An end that the handler cannot change by catching an error. Each case overrules those above it.
    enum Ending {
        case suspended(Suspension)
        case afresh(body: Data)
        /// It was asked to stop, and a step was left out.
        case stopped
        /// A step with attempts of its own is retried however few the job has.
        case failed(any Error, hasOwnAttempts: Bool = false)
        case replaced(Disposition)

        fileprivate var rank: Int {
            switch self {
            case .suspended: 0
            case .afresh: 1
            case .stopped: 2
            case .failed: 3
            case .replaced: 4
            }
        }

        /// What the handler is thrown.
        var error: any Error {
            switch self {
            case .suspended, .afresh: JobError.suspension
            case .stopped, .replaced: CancellationError()
            case .failed(let error, _): error
            }
        }
    }

    private enum Age { case ofEarlierRun, ofThisRun }

    private static let adviceOnWaits =
        "a job has one wait at a time, so give it a timeout, wait for any of several signals, or wait for each in turn"

    private(set) var ending: Ending?
    private(set) var hasSteps: Bool
    private(set) var hasProgressed: Bool
    /// Whether a step may have had its effect, recorded or not.
    private(set) var hasBegunStep = false
    /// Whether a failure that the handler has been given may be the job's last record.
    private var mayEndInFailure = false
    /// Set while the last record that the handler was given is a failure or a timeout, since it may then compensate.
    private var lastFailure: Age?
    /// The steps that began then, and still run.
    private var compensations: Set<String> = []
    var mustStop = false
    private var cancel: StepHistory.Cancel?
    private var records: [String: StepRecord]
    private var bytes: Int
    private var used: Set<String> = []
    /// The wait that the handler is in. A second beside it could win a race in one run and lose it in the next.
    private var openWait: String?
    /// How many steps, waits and children the run has come to.
    var turns: Int { used.count }

    init(_ history: StepHistory) {
        (hasSteps, hasProgressed, cancel) = (history.hasSteps, history.hasProgressed, history.cancel)
        records = Dictionary(history.records.filter { $0.kind != .checkpoint }.map { ($0.name, $0) }) { $1 }
        bytes = records.values.reduce(0) { $0 + $1.value.count }
    }

    var mayBeCompensating: Bool { !compensations.isEmpty }

    func isRecorded(_ name: String) -> Bool {
        records[name].map { $0.state.isSettled || $0.state == .waiting } == true
    }

    /// Returns the error to throw.
    mutating func end(_ new: Ending) -> any Error {
        if new.rank > ending?.rank ?? -1 { ending = new }
        return new.error
    }

    /// Makes the job a dead letter.
    mutating func reject(_ name: String, _ flaw: String) -> any Error {
        end(.failed(JobError.fail("the step '\(name.shortened(to: 255))' \(flaw)")))
    }

    mutating func reject(_ name: String, misfit: String) -> any Error {
        guard let signal = records[name]?.signal else {
            return reject(name, "has a record that does not fit: \(misfit)")
        }
        return reject(
            name,
            "got a signal '\(signal)' that does not fit: \(misfit); to wait for another, retry the job with --from \(name) --drop-signals"
        )
    }

    /// Returns a settled record for the handler, or else what is to be proposed.
    mutating func begin(_ name: String, _ kind: StepRecord.Kind, inside outer: String?) throws -> (
        proposal: StepProposal, isSettled: Bool
    ) {
        if let ending { throw ending.error }
        if let flaw = Signal.flaw(inName: name) { throw reject(name, "has a name that \(flaw)") }
        if let outer {
            throw reject(name, "is inside the step '\(outer)'; a step can have no step or wait in it")
        }
        guard used.insert(name).inserted else {
            throw reject(name, "is used twice in one run; in a loop, add a number to its name")
        }
        let known = records[name]
        if let known, isRecorded(name) {
            guard known.kind == kind else {
                throw reject(name, "is recorded as a \(known.kind), and is now a \(kind); give it a new name")
            }
            if known.state.isFailure { mayEndInFailure = true }
            if known.state.isSettled {
                lastFailure = known.state.isFailure ? .ofEarlierRun : nil
                return (StepProposal(known), true)
            }
        }
        if mustStop { throw end(.stopped) }
        if let openWait, kind.isWait {
            throw reject(name, "waits beside '\(openWait)'; \(Self.adviceOnWaits)")
        }
        guard known != nil || records.count < StepRecord.most.count else {
            throw reject(name, "is past the 10,000 that a job can have; a job that loops should start afresh")
        }
        var proposal = StepProposal(StepRecord(name, kind))
        (proposal.record.round, proposal.record.failures) = (known?.round, known?.failures)
        // Raised in a compensation, a cancel would skip it. But steps that keep failing must not put it off for ever.
        let isCancelled = cancel == .due && (kind.isWait || lastFailure != .ofEarlierRun)
        proposal.record.state =
            isCancelled ? .cancelled : kind.isWait ? .waiting : .done
        proposal.isProgress = known?.state != .waiting || cancel == .due
        if proposal.record.state == .waiting { openWait = name }
        if kind == .step { hasBegunStep = true }
        if kind == .step, lastFailure != nil { compensations.insert(name) }
        return (proposal, false)
    }

    /// A step that is retrying has a record already.
    func needsBeginning(of name: String) -> Bool {
        mayEndInFailure && records[name]?.state != .retrying
    }

    mutating func checkSize(of record: StepRecord) throws {
        let cure = "keep large values elsewhere, and record where"
        if record.value.count > StepRecord.most.bytes {
            throw reject(record.name, "has a value larger than 1 MiB; \(cure)")
        }
        if bytes + record.value.count > StepRecord.most.totalBytes {
            throw reject(record.name, "takes the job's records past 32 MiB; \(cure)")
        }
    }

    /// Takes in what the store has recorded.
    mutating func note(_ record: StepRecord) {
        let before = records.updateValue(record, forKey: record.name)
        bytes += record.value.count - (before?.value.count ?? 0)
        mayEndInFailure = record.state.isFailure
        if record.state.isSettled { lastFailure = record.state.isFailure ? .ofThisRun : nil }
        if record.state != .begun { compensations.remove(record.name) }
        if ![.retrying, .begun].contains(record.state), record.state != before?.state {
            (hasSteps, hasProgressed) = (true, true)
        }
        if record.state == .cancelled {
            cancel = .raised
            for name in records.keys where records[name]?.state == .waiting {
                records[name]?.state = .cancelled
            }
        }
        if record.name == openWait, record.state != .waiting { openWait = nil }
    }

    var outlastsPolicy: Bool { if case .failed(_, true) = ending { true } else { false } }

    /// A handler may leave its wait behind only for a step beside it that has failed.
    private var abandonedWait: JobError? {
        guard let openWait, !used.contains(where: { records[$0]?.state == .failed }) else { return nil }
        return .fail(
            "the handler returned without awaiting its wait '\(openWait)', or raced it; \(Self.adviceOnWaits)"
        )
    }

    func outcome(failure: (any Error)?, cancelReason: CancelReason?) -> Outcome {
        let outcome: Outcome =
            switch ending {
            case .suspended(let suspension): .decided(.suspend(suspension))
            case .afresh(let body): cancel == nil ? .decided(.startAfresh(body: body)) : .cancelled
            case .stopped: Outcome(failure: CancellationError(), cancelReason: cancelReason ?? .request)
            case .failed(let error, _): Outcome(failure: error, cancelReason: cancelReason)
            case .replaced(let disposition): .decided(disposition)
            case nil where cancel == .raised && cancelReason == nil && failure is CancellationError:
                .cancelled
            case nil: Outcome(failure: failure ?? abandonedWait, cancelReason: cancelReason)
            }
        return switch (outcome, cancel) {
        case (.succeeded, .raised), (.failed(_, .discard), .some): .cancelled
        default: outcome
        }
    }
}
