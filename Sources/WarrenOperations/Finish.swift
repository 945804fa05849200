/// The callback that ends an operation. Call it like a function, from any thread; only the first call counts.
///
/// If the last reference goes without a call, nothing could ever end the operation, so it fails with
/// ``OperationError/Code/callbackDropped``.
public final class Finish<Success: Sendable>: Sendable {
    private let operation: AsyncOperation<Success>

    init(_ operation: AsyncOperation<Success>) {
        self.operation = operation
    }

    deinit {
        operation.finish(throwing: OperationError(.callbackDropped))
    }

    /// Whether the operation was asked to stop. It still has to be finished.
    public var isCancelled: Bool { operation.isCancelled }

    /// Calls `handler` once if the operation is cancelled before it finishes.
    ///
    /// The operation keeps `handler`, so one that captures this callback keeps a drop from being noticed.
    public func onCancel(_ handler: @escaping @Sendable () -> Void) {
        operation.onCancel(handler)
    }

    /// Ends the operation with a value or an error.
    public func callAsFunction(with result: Result<Success, some Error>) {
        operation.finish(with: result.mapError { $0 })
    }

    /// Ends the operation with a value.
    public func callAsFunction(returning value: Success) {
        operation.finish(returning: value)
    }

    /// Ends the operation with an error.
    public func callAsFunction(throwing error: any Error) {
        operation.finish(throwing: error)
    }

    /// Ends an operation that has no value.
    public func callAsFunction() where Success == Void {
        operation.finish()
    }
}
