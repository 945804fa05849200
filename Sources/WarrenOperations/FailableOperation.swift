import Foundation

/// An operation that can say that it failed. Conform an existing `Operation` subclass in an extension.
public protocol FailableOperation: Operation {
    /// Why the operation failed, or `nil` if it did not. It is read after the operation has finished.
    var failure: (any Error)? { get }
}

extension AsyncOperation: FailableOperation {
    /// The error that the operation finished with, if any.
    public final var failure: (any Error)? {
        if case .failure(let error) = result { error } else { nil }
    }
}

/// Marks operations whose `failure` is the whole story, whether or not they were cancelled.
private protocol ReportsCancellation {}

extension AsyncOperation: ReportsCancellation {}

extension Operation {
    /// Why a finished operation of any class cannot be taken to have done its work.
    ///
    /// Most operations answer `cancel()` by returning early with no error, so a cancelled one has failed
    /// unless it is an ``AsyncOperation``, which states its result.
    package var reasonForFailure: (any Error)? {
        if let failure = (self as? any FailableOperation)?.failure { return failure }
        return isCancelled && !(self is any ReportsCancellation) ? CancellationError() : nil
    }
}
