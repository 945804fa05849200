import Foundation
import WarrenOperations

/// The code that does a job, in one of four forms. In each, success acknowledges the job and an error means
/// a retry, or whatever else a ``JobError`` asks for.
public struct Handler<Input: Sendable>: Sendable {
    typealias Decode = @Sendable (JobContext) throws -> Input

    /// Each form decodes its input where it runs, so that a large body holds up nothing else.
    let bind: @Sendable (@escaping Decode) -> JobBody

    /// Runs `async` code in a task, which a timeout or a stop cancels. It must not block its thread.
    public static func task(_ body: @escaping @Sendable (Input, JobContext) async throws -> Void) -> Handler {
        Handler { decode in JobBody(decode: decode, task: body) }
    }

    /// Runs code that ends the job by calling `finish`, later and from any thread. It must not block.
    public static func callback(
        _ body: @escaping @Sendable (Input, JobContext, _ finish: Finish<Void>) throws -> Void
    ) -> Handler {
        Handler { decode in
            JobBody { work, context in work.run(callback: { try body(decode(context), context, $0) }) }
        }
    }

    /// Runs code that blocks, on a thread of its own. It learns of cancellation from its context.
    public static func blocking(_ body: @escaping @Sendable (Input, JobContext) throws -> Void) -> Handler {
        Handler { decode in
            JobBody { work, context in
                work.onOwnThread(for: context) {
                    try body(decode(context), context)
                    work.finish()
                }
            }
        }
    }

    /// Runs a new `Operation` of any class, synchronous or not, once it is ready.
    ///
    /// Do not start it or add it to a queue. To report an error, it conforms to `FailableOperation`.
    public static func operation(_ make: @escaping @Sendable (Input, JobContext) throws -> Operation)
        -> Handler
    {
        Handler { decode in
            JobBody { work, context in
                work.onOwnThread(for: context) {
                    try GuestOperation(make(decode(context), context), host: work, context: context)
                        .begin()
                }
            }
        }
    }
}

/// A handler with its input's type bound in.
struct JobBody: Sendable {
    /// Begins the work, and sees that the job's operation finishes.
    private let begin: @Sendable (JobOperation) -> Void
    /// Does the work inside middleware.
    private let run: @Sendable (JobContext) async throws -> Void

    init<Input>(
        decode: @escaping Handler<Input>.Decode,
        task body: @escaping @Sendable (Input, JobContext) async throws -> Void
    ) {
        begin = { $0.runNow(decode, body) }
        run = { try await body(decode($0), $0) }
    }

    /// `work` sees that the operation that it is given finishes.
    init(work: @escaping @Sendable (AsyncOperation<Void>, JobContext) -> Void) {
        begin = { work($0, JobContext($0)) }
        run = { context in try await InnerWork { work($0, context) }.run() }
    }

    func begin(_ job: JobOperation, within middleware: [JobMiddleware]) {
        guard !middleware.isEmpty else { return begin(job) }
        let context = JobContext(job)
        job.run(task: { try await middleware[...].run(context) { try await run(context) } })
    }
}

/// Stands in for the job's own operation, which must outlast the middleware.
private final class InnerWork: AsyncOperation<Void>, @unchecked Sendable {
    private let begin: @Sendable (AsyncOperation<Void>) -> Void

    init(_ begin: @escaping @Sendable (AsyncOperation<Void>) -> Void) {
        self.begin = begin
    }

    override func main() {
        begin(self)
    }

    func run() async throws {
        try Task.checkCancellation()
        start()
        try await value
    }
}
