import Foundation

/// An operation whose work outlives `start()`.
///
/// Override `main()` to begin the work, and call ``finish(with:)`` from any thread when it has ended.
/// Cancelling only asks the work to stop: the operation keeps its place in its queue until it finishes.
/// One that is cancelled before it starts never runs `main()`, and fails with `CancellationError`.
open class AsyncOperation<Success: Sendable>: Operation, ProgressReporting, @unchecked Sendable {
    private enum Phase {
        case ready, starting, executing, finished
    }

    // `lock` guards every stored property, and is never held while other code runs.
    private let lock = NSLock()
    private var phase = Phase.ready
    private var outcome: Result<Success, any Error>?
    private var wasAskedToCancel = false
    private var madeProgress: OperationProgress?
    private var isClaimed = false
    private var cancelHandlers: [@Sendable () -> Void] = []
    private var finishHandlers: [@Sendable (Result<Success, any Error>) -> Void] = []

    /// Creates an operation that is ready to start.
    public override init() {
        super.init()
    }

    /// The value or error that the operation finished with, or `nil` until it has finished.
    public final var result: Result<Success, any Error>? {
        lock.withLock { phase == .finished ? outcome : nil }
    }

    /// The operation's value, once it has finished. Cancelling the awaiting task cancels the operation.
    ///
    /// This does not start the operation.
    public final var value: Success {
        get async throws {
            try await withTaskCancellationHandler {
                try await withCheckedThrowingContinuation { waiter in onFinish { waiter.resume(with: $0) } }
            } onCancel: {
                cancel()
            }
        }
    }

    /// How far the work has come. Set its counts from any thread; finishing completes it, with any result.
    /// Cancelling it cancels the operation.
    public final var progress: Progress { ownProgress }

    final var ownProgress: OperationProgress {
        let (progress, isLate) = lock.withLock {
            let progress = madeProgress ?? OperationProgress { [weak self] in self?.cancel() }
            madeProgress = progress
            return (progress, outcome != nil && phase != .ready)
        }
        if isLate { progress.complete() }
        return progress
    }

    /// The progress, unless nobody has asked for it.
    final var progressIfUsed: OperationProgress? { lock.withLock { madeProgress } }

    /// Always `true`.
    public final override var isAsynchronous: Bool { true }

    /// Whether the operation has started and not yet finished.
    public final override var isExecuting: Bool { lock.withLock { phase == .executing } }

    /// Whether the work has ended.
    public final override var isFinished: Bool { lock.withLock { phase == .finished } }

    /// Runs `main()` unless the operation was cancelled. Calls after the first do nothing.
    public final override func start() {
        let isFirstCall = lock.withLock {
            guard phase == .ready else { return false }
            phase = .starting
            return true
        }
        guard isFirstCall else { return }

        // Executing comes before `main()`, which may finish the operation before it returns.
        willChangeValue(forKey: "isExecuting")
        let earlyOutcome = lock.withLock {
            phase = .executing
            return outcome
        }
        didChangeValue(forKey: "isExecuting")

        if let earlyOutcome {
            announce(earlyOutcome)
        } else if isCancelled {
            finish(throwing: CancellationError())
        } else if !isReady {
            finish(throwing: OperationError(.notReady))
        } else {
            main()
        }
    }

    /// Begins the work. Override this without calling `super`, and see that every path ends in a `finish`.
    open override func main() {
        finish(throwing: OperationError(.mainNotOverridden))
    }

    /// Asks the work to stop, by setting `isCancelled` and calling the ``onCancel(_:)`` handlers.
    open override func cancel() {
        super.cancel()
        let handlers: [@Sendable () -> Void] = lock.withLock {
            guard phase != .finished else { return [] }
            wasAskedToCancel = true
            defer { cancelHandlers = [] }
            return cancelHandlers
        }
        for handler in handlers { handler() }
    }

    /// Calls `handler` once if the operation is cancelled before it finishes, at once if it already was.
    public final func onCancel(_ handler: @escaping @Sendable () -> Void) {
        let isDue = lock.withLock {
            guard outcome == nil else { return false }
            if !wasAskedToCancel { cancelHandlers.append(handler) }
            return wasAskedToCancel
        }
        if isDue { handler() }
    }

    /// Ends the operation. Only the first call counts.
    ///
    /// A call before the operation starts takes effect when it does, in place of `main()`, because a
    /// queue must not see an operation finish that it has not started.
    public final func finish(with result: Result<Success, any Error>) {
        let isDue = lock.withLock {
            guard outcome == nil else { return false }
            outcome = result
            return phase == .executing
        }
        if isDue { announce(result) }
    }

    /// Ends the operation with a value.
    public final func finish(returning value: Success) {
        finish(with: .success(value))
    }

    /// Ends the operation with an error.
    public final func finish(throwing error: any Error) {
        finish(with: .failure(error))
    }

    /// Ends an operation that has no value.
    public final func finish() where Success == Void {
        finish(with: .success(()))
    }

    /// Calls `handler` on the finishing thread once `isFinished` is true, leaving `completionBlock` free.
    package final func onFinish(_ handler: @escaping @Sendable (Result<Success, any Error>) -> Void) {
        let result = lock.withLock {
            if phase != .finished { finishHandlers.append(handler) }
            return phase == .finished ? outcome : nil
        }
        if let result { handler(result) }
    }

    /// Returns `true` to the first caller only, which may then add the operation to a queue.
    final func claim() -> Bool {
        lock.withLock {
            defer { isClaimed = true }
            return !isClaimed && phase == .ready
        }
    }

    private func announce(_ result: Result<Success, any Error>) {
        // Before the finish, so that whatever depends on this operation finds its progress complete.
        progressIfUsed?.complete()
        // Linux has no KVO and acts on the `did` calls alone. Apple's platforms need both.
        willChangeValue(forKey: "isExecuting")
        willChangeValue(forKey: "isFinished")
        // The cancel handlers leave the lock too, since releasing one can run a `deinit`.
        let handlers = lock.withLock {
            phase = .finished
            defer { (finishHandlers, cancelHandlers) = ([], []) }
            return (finish: finishHandlers, cancel: cancelHandlers)
        }
        didChangeValue(forKey: "isExecuting")
        didChangeValue(forKey: "isFinished")
        for handler in handlers.finish { handler(result) }
    }
}
