import Foundation
import WarrenAMQP
import WarrenOperations

/// Runs an operation that a handler made, which may know nothing of Warren, as the work of a job.
///
/// An `OperationQueue` would run it on Dispatch's threads, of which there are too few for those that block.
struct GuestOperation: Sendable {
    /// The guests that are running or waiting to, since starting one twice traps.
    private static let claimed = Locked<Set<ObjectIdentifier>>([])

    private let guest: Operation
    private let host: JobOperation

    init(_ guest: Operation, host: JobOperation) {
        self.guest = guest
        self.host = host
    }

    /// Call this on a thread that may block.
    func begin() throws {
        guard Self.claimed.withLock({ $0.insert(ObjectIdentifier(guest)).inserted }) else {
            throw OperationError(.alreadyStarted)
        }
        host.onFinish { [guest] _ in _ = Self.claimed.withLock { $0.remove(ObjectIdentifier(guest)) } }
        host.onCancel { [guest] in guest.cancel() }
        try startOnceReady(checkingAgainIn: .milliseconds(1))
    }

    /// Linux has no KVO, and `isReady` may be overridden, so the only way to learn of it is to look.
    private func startOnceReady(checkingAgainIn interval: Duration) throws {
        guard !guest.isExecuting, !guest.isFinished else { throw OperationError(.alreadyStarted) }
        if guest.isReady { return start() }
        if host.isCancelled { throw CancellationError() }
        DispatchQueue.global().asyncAfter(deadline: .after(interval)) {
            host.onOwnThread { try startOnceReady(checkingAgainIn: min(interval * 2, .milliseconds(50))) }
        }
    }

    private func start() {
        guest.start()
        if guest.isFinished { return end() }
        // A dependent operation learns of the finish with no thread, and leaves `completionBlock` alone.
        // It has a queue to itself, because a queue looks at all its waiting operations on every change.
        let watcher = BlockOperation { end() }
        watcher.addDependency(guest)
        OperationQueue().addOperation(watcher)
    }

    private func end() {
        host.finish(with: guest.reasonForFailure.map(Result.failure) ?? .success(()))
    }
}
