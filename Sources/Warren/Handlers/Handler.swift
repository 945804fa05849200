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
        Handler { decode in .task { try await body(decode($0), $0) } }
    }

    /// Runs code that ends the job by calling `finish`, later and from any thread. It must not block.
    public static func callback(
        _ body: @escaping @Sendable (Input, JobContext, _ finish: Finish<Void>) throws -> Void
    ) -> Handler {
        Handler { decode in
            .work { work, context in work.run(callback: { try body(decode(context), context, $0) }) }
        }
    }

    /// Runs code that blocks, on a thread of its own. It learns of cancellation from its context.
    public static func blocking(_ body: @escaping @Sendable (Input, JobContext) throws -> Void) -> Handler {
        Handler { decode in
            .work { work, context in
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
            .work { work, context in
                work.onOwnThread(for: context) {
                    try GuestOperation(make(decode(context), context), host: work, context: context)
                        .begin()
                }
            }
        }
    }
}

/// A handler with its input's type bound in.
enum JobBody: Sendable {
    typealias Begin = @Sendable (_ work: AsyncOperation<Void>, JobContext) -> Void

    case task(@Sendable (JobContext) async throws -> Void)
    /// Begins the work, and sees that the operation that it is given finishes.
    case work(Begin)

    func begin(_ job: JobOperation, within middleware: [JobMiddleware]) {
        let context = JobContext(job)
        switch self {
        case .task(let body) where middleware.isEmpty:
            job.runNow(body)
        case .work(let begin) where middleware.isEmpty:
            begin(job, context)
        case .task(let body):
            job.runNow { context in try await middleware[...].run(context) { try await body(context) } }
        case .work(let begin):
            job.run(task: {
                try await middleware[...].run(context) { try await InnerWork { begin($0, context) }.run() }
            })
        }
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
