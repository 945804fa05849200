/// Code around every run of a job, inside the handler's task. It calls `next` once, and throws what that
/// throws unless it means to change the outcome. Task-local values that it binds reach an `async` handler.
public typealias JobMiddleware =
    @Sendable (_ context: JobContext, _ next: () async throws -> Void) async throws -> Void

/// Code around every publish. It can change the message that it passes to `next`, which returns once the broker
/// has confirmed it.
public typealias PublishMiddleware =
    @Sendable (_ message: Message, _ context: PublishContext, _ next: (Message) async throws -> Void)
    async throws ->
    Void

/// What middleware can know about a publish, besides its message.
public struct PublishContext: Sendable {
    /// The queue that the job is for.
    public let queue: String
}

extension ArraySlice<JobMiddleware> {
    /// The first is the outermost.
    func run(_ context: JobContext, around body: () async throws -> Void) async throws {
        guard let first else { return try await body() }
        try await first(context) { try await dropFirst().run(context, around: body) }
    }
}

extension ArraySlice<PublishMiddleware> {
    /// The first is the outermost.
    func run(_ message: Message, to queue: String, around body: (Message) async throws -> Void) async throws {
        guard let first else { return try await body(message) }
        try await first(message, PublishContext(queue: queue)) {
            try await dropFirst().run($0, to: queue, around: body)
        }
    }
}
