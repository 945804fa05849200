import Foundation

/// An operation for code that reports its end through a completion handler.
public final class CallbackOperation<Success: Sendable>: AsyncOperation<Success>, @unchecked Sendable {
    private let body: OneShot<@Sendable (Finish<Success>) throws -> Void>

    /// Creates an operation that runs `body`, and finishes when its callback is called or it throws.
    public init(_ body: @escaping @Sendable (_ finish: Finish<Success>) throws -> Void) {
        self.body = OneShot(body)
        super.init()
        onFinish { [body = self.body] in _ = body.take() }
    }

    /// Creates an operation whose body starts on the main queue.
    ///
    /// It still belongs to the queue that it is added to, and counts against that queue's limit until its
    /// callback is called. The main queue is free meanwhile.
    public static func onMainQueue(
        _ body: @escaping @MainActor @Sendable (_ finish: Finish<Success>) throws -> Void
    ) -> CallbackOperation {
        CallbackOperation { finish in
            DispatchQueue.main.async {
                do {
                    if finish.isCancelled { throw CancellationError() }
                    try body(finish)
                } catch {
                    finish(throwing: error)
                }
            }
        }
    }

    /// Calls the body.
    public override func main() {
        if let body = body.take() { run(callback: body) }
    }
}

extension AsyncOperation {
    /// Begins the operation's work in `body`, and finishes when that calls back, throws or drops the callback.
    package final func run(callback body: (Finish<Success>) throws -> Void) {
        // The callback outlives the `catch`, so that a thrown error is reported and not the drop it causes.
        withExtendedLifetime(Finish(self)) { callback in
            do {
                try body(callback)
            } catch {
                finish(throwing: error)
            }
        }
    }
}
