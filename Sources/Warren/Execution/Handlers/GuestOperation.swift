import Foundation
import WarrenOperations
import WarrenSupport

/// Runs an operation that a handler made, which may know nothing of Warren, as the work of a job.
///
/// An `OperationQueue` would run it on Dispatch's threads, of which there are too few for those that block.
struct GuestOperation: Sendable {
    /// The guests that are running or waiting to, since starting one twice traps.
    private static let claimed = Locked<Set<ObjectIdentifier>>([])

    private let guest: Operation
    private let host: AsyncOperation<Void>
    private let context: JobContext
    /// Makes the guest's value the job's reply.
    private var reply: (@Sendable () throws -> Void)?

    init(_ guest: Operation, host: AsyncOperation<Void>, context: JobContext) {
        (self.guest, self.host, self.context) = (guest, host, context)
    }

    init<Reply>(replying guest: any ResultOperation<Reply>, host: AsyncOperation<Void>, context: JobContext) {
        self.init(guest, host: host, context: context)
        reply = {
            guard let result = guest.result else { throw OperationError(.noResult) }
            try context.reply(returned: result.get())
        }
    }

    /// Call this on a thread that may block, if the guest does.
    func begin() throws {
        guard Self.claimed.withLock({ $0.insert(ObjectIdentifier(guest)).inserted }) else {
            throw OperationError(.alreadyStarted)
        }
        host.onFinish { [guest] in _ = Self.claimed.withLock { $0.remove(ObjectIdentifier(guest)) } }
        context.operation.noteGuest(guest)
        host.relayCancellation { [guest] in guest.cancel() }
        guest.startEarlierSteps(cancelledWith: host)
        try startOnceReady(checkingAgainIn: .milliseconds(1), idleFor: .zero)
    }

    /// Linux has no KVO, and `isReady` may be overridden, so the only way to learn of it is to look.
    ///
    /// It cannot start a dependency, which may wait in a queue of its own. So it says when none has run for `idleTime`.
    private func startOnceReady(checkingAgainIn interval: Duration, idleFor idleTime: Duration?) throws {
        guard !guest.isExecuting, !guest.isFinished else { throw OperationError(.alreadyStarted) }
        if guest.isReady { return start() }
        if host.wasAskedToCancel { throw CancellationError() }
        let idleTime = idleTime.flatMap { time -> Duration? in
            guard time >= context.operation.queue.worker.stuckAfter else { return time + interval }
            if guest.waitsForRunningOperation { return .zero }
            context.operation.log(
                .warning,
                "The job's operation is not ready, and nothing that it depends on is running; add its dependencies to an OperationQueue"
            )
            return nil
        }
        // In real time, since the guest knows nothing of a test's clock.
        _ = SystemRuntime().schedule(after: interval) {
            host.onOwnThread(for: context) {
                try startOnceReady(checkingAgainIn: min(interval * 2, .milliseconds(50)), idleFor: idleTime)
            }
        }
    }

    private func start() {
        guest.start()
        guest.whenFinished {
            context.operation.noteEnd(ofGuest: guest)
            if let failure = guest.reasonForFailure { return host.finish(throwing: failure) }
            do { try reply?() } catch { return host.finish(throwing: error) }
            if guest.isInDoubt { host.noteCancellationIsKnown() }
            host.finish()
        }
    }
}

extension Operation {
    /// Whether any dependency is running, however indirect.
    fileprivate var waitsForRunningOperation: Bool {
        var (left, seen) = (dependencies, Set<ObjectIdentifier>())
        while let next = left.popLast() {
            if next.isExecuting { return true }
            if !next.isFinished, seen.insert(ObjectIdentifier(next)).inserted { left += next.dependencies }
        }
        return false
    }
}
