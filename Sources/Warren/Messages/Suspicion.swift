import Foundation
import WarrenAMQP
import WarrenSupport

/// The case against a job that may be crashing its workers. It is built in three steps.
///
/// 1. A job that keeps coming back proves little, since deploys, lost connections and other clients' looks
///    cause that too. It is moved to the suspects' queue, and runs from there like any other job.
/// 2. Warren never sends a suspect back as it is, so one that comes back has probably outlived its worker. For
///    an `isolationPeriod` it is then kept for a worker that has just started, which runs it alone.
/// 3. A crash counts if the suspect is back within that period, and so provably had no company. Otherwise the
///    next period is twice as long, so that a slow crash or a slow restart is convicted in the end.
///
/// A lost connection looks like a crash to other workers, until the one that lost it is back and undoes their count.
/// So only a worker that has just started, as there is after a crash, convicts before the period is over.
package struct Suspicion: Equatable {
    enum Verdict: Equatable {
        case run
        case fileAgain(Suspicion)
        case convict
    }

    /// When the isolation period began.
    var filedAt: Date
    var crashes = 0
    var isolationPeriod = Duration.zero
    /// Whether the worker that filed this copy is about to run it alone. No other copy's return is a crash.
    var runsAlone = false

    static let returnsToSuspect = 3
    static let crashesToConvict = 3
    static let longestIsolation = Duration.seconds(86_400)

    /// Only quorum queues count returns. Any client can set the header, but none can set the flag.
    static func isWarranted(for delivery: Delivery) -> Bool {
        delivery.isRedelivered && delivery.envelope.headers["x-delivery-count"]?.int ?? 0 >= returnsToSuspect
    }

    /// What is left of the isolation period, or `nil` if it is over. A time far ahead is from a wrong clock.
    func isolationLeft(at now: Date) -> Duration? {
        let age = now.millisecondsSince1970 - filedAt.millisecondsSince1970
        return abs(age) < isolationPeriod.milliseconds ? isolationPeriod - .milliseconds(max(age, 0)) : nil
    }

    /// What to do with a suspect just taken from its queue. `isAlone` says that the worker has started nothing else.
    func verdict(cameBack: Bool, isAlone: Bool, firstPeriod: Duration, now: Date) -> Verdict {
        let isIsolated = isolationLeft(at: now) != nil
        if crashes >= Self.crashesToConvict { return isAlone || !isIsolated ? .convict : .fileAgain(self) }
        // A worker that is alone puts the other suspects off, for when it takes ordinary jobs too.
        if !cameBack, isIsolated ? isAlone && runsAlone : !isAlone { return .run }
        var next = self
        if cameBack, !isIsolated {
            next.filedAt = now
            next.isolationPeriod = min(max(isolationPeriod * 2, firstPeriod), Self.longestIsolation)
        } else if cameBack, runsAlone {
            next.filedAt = now
            next.crashes += 1
        }
        next.runsAlone = isAlone && next.isolationLeft(at: now) != nil
        return next.crashes >= Self.crashesToConvict && isAlone ? .convict : .fileAgain(next)
    }
}
