import Foundation
import WarrenSupport

/// Why a job was cancelled.
package enum CancelReason: Equatable, Sendable {
    case timeout(Duration)
    /// The worker's stop has no more time for it.
    case stop
    /// The broker has taken its message back.
    case lostChannel
    /// Somebody called `cancel()` on its operation.
    case request
    /// Somebody cancelled the job through its store, for good.
    case store
    /// Celery's `revoke` has asked to end it with this signal.
    case revocation(signal: String)
}

/// How a run ended.
enum Outcome: Equatable {
    case succeeded
    /// It was cancelled through no fault of its own, and did not succeed.
    case interrupted
    case cancelled
    case failed(String, JobError.Request?)
    /// Its steps say what becomes of it.
    case decided(Disposition)

    init(failure: (any Error)?, cancelReason: CancelReason?) {
        func failed(_ error: String, _ request: JobError.Request?) -> Outcome {
            .failed(Redaction.apply(to: error), request)
        }
        self =
            switch (failure, cancelReason) {
            case (nil, _): .succeeded
            case (_, .store): .cancelled
            case (_, .revocation): .decided(RevocationRule.disposition)
            case (_, .stop), (_, .lostChannel), (_, .request): .interrupted
            case (let error as JobError, _): failed(error.description, error.request)
            case (let error as StepFailure, _): failed(error.description, .fail)
            case (let error?, .timeout(let timeout)):
                failed(
                    "timed out after \(timeout.text)" + (error is CancellationError ? "" : ": \(error)"), nil)
            case (let error?, nil):
                failed((error as? any LocalizedError)?.errorDescription ?? "\(error)", nil)
            }
    }
}

extension Disposition {
    /// `attempt` counts from 1, and `jitter` is called for a number from 0 to 1.
    init(_ outcome: Outcome, attempt: Int, policy: RetryPolicy, jitter: () -> Double) {
        switch outcome {
        case .succeeded: self = .succeed
        case .interrupted: self = .requeue
        case .cancelled: self = .cancel
        case .decided(let disposition): self = disposition
        case .failed(let reason, .discard): self = .discard(reason: reason)
        case .failed(_, .snooze(let delay)): self = .snooze(DelayChain.clamp(delay))
        case .failed(let error, let request)
        where request == .fail || (request == nil && policy.retriesOnlyWhenAsked)
            || attempt >= min(policy.attempts, JobRecord.mostAttempts):
            self = .deadLetter(error: error)
        case .failed(let error, .retry(let delay)):
            self = .retry(after: DelayChain.clamp(delay), error: error)
        case .failed(let error, _):
            self = .retry(after: policy.wait(after: attempt, jitter: jitter()), error: error)
        }
    }
}

extension RetryPolicy {
    /// The wait after run number `attempt`, for a `jitter` from 0 to 1.
    func wait(after attempt: Int, jitter: Double) -> Duration {
        let first = Double(DelayChain.clamp(backoff).milliseconds)
        let doubled = min(
            first * pow(2, Double(min(attempt - 1, 64))), max(first, Double(maxBackoff.milliseconds)))
        let waits = DelayChain.cheapDelays(
            in: DelayChain.clamp(
                .milliseconds(Int(doubled)))...DelayChain.clamp(.milliseconds(Int(doubled * 1.25))))
        return waits[min(Int(jitter * Double(waits.count)), waits.count - 1)]
    }
}
