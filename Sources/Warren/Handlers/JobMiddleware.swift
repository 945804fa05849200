/// Code around every run of a job, inside the handler's task. It calls `next` once, and throws what that
/// throws unless it means to change the outcome. Task-local values that it binds reach an `async` handler.
public typealias JobMiddleware =
    @Sendable (_ context: JobContext, _ next: () async throws -> Void) async throws -> Void

extension ArraySlice<JobMiddleware> {
    /// The first is the outermost.
    func run(_ context: JobContext, around body: () async throws -> Void) async throws {
        guard let first else { return try await body() }
        try await first(context) { try await dropFirst().run(context, around: body) }
    }
}
