import Foundation
import WarrenOperations

/// The code that does a job, in one of four forms. In each, success acknowledges the job and an error means
/// a retry, or whatever else a ``JobError`` asks for.
public struct Handler<Input: Sendable>: Sendable {
    /// Begins the work of `operation`, and sees that it finishes. Each form decodes its input where it runs.
    let begin: @Sendable (_ operation: JobOperation, _ decode: @escaping Decode) -> Void

    typealias Decode = @Sendable (Message) throws -> Input

    /// Runs `async` code in a task, which a timeout or a stop cancels. It must not block its thread.
    public static func task(_ body: @escaping @Sendable (Input, JobContext) async throws -> Void) -> Handler {
        Handler { operation, decode in
            operation.run(task: { try await body(decode(operation.message), JobContext(operation)) })
        }
    }

    /// Runs code that ends the job by calling `finish`, later and from any thread. It must not block.
    public static func callback(
        _ body: @escaping @Sendable (Input, JobContext, _ finish: Finish<Void>) throws -> Void
    ) -> Handler {
        Handler { operation, decode in
            operation.run(callback: { try body(decode(operation.message), JobContext(operation), $0) })
        }
    }

    /// Runs code that blocks, on a thread of its own. It learns of cancellation from its context.
    public static func blocking(_ body: @escaping @Sendable (Input, JobContext) throws -> Void) -> Handler {
        Handler { operation, decode in
            operation.onOwnThread {
                try body(decode(operation.message), JobContext(operation))
                operation.finish()
            }
        }
    }

    /// Runs a new `Operation` of any class, synchronous or not, once it is ready.
    ///
    /// Do not start it or add it to a queue. To report an error, it conforms to `FailableOperation`.
    public static func operation(
        _ make: @escaping @Sendable (Input, JobContext) throws -> Operation
    ) -> Handler {
        Handler { operation, decode in
            operation.onOwnThread {
                try GuestOperation(make(decode(operation.message), JobContext(operation)), host: operation)
                    .begin()
            }
        }
    }
}
