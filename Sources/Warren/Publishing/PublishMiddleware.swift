/// Code around every publish. It can change the message that it passes to `next`, which returns once the job
/// is stored. Unless that has happened, the publish throws, whatever the middleware does.
public typealias PublishMiddleware =
    @Sendable (_ message: Message, _ context: PublishContext, _ next: (Message) async throws -> Void)
    async throws -> Void

/// Code that sees a follow-up or a child as its handler adds it, and can change it. If it throws, so does that call.
public typealias PublishHook = @Sendable (_ message: inout Message, _ context: PublishContext) throws -> Void

/// What middleware can know about a publish, besides its message.
public struct PublishContext: Sendable {
    /// The queue that the job is for.
    public let queue: String
}

extension [PublishMiddleware] {
    /// Passes a message through, outermost first, and returns the id under which `send` stored it.
    ///
    /// Whether the job is stored is taken from `send` alone, since middleware can hide or replace its errors.
    func run(_ message: Message, to queue: String, send: (Message) async throws(WarrenError) -> Void)
        async throws(WarrenError) -> String
    {
        var message = message
        let id = message.id ?? JobID.make()
        message.id = id
        var storedID: String?
        var failure: WarrenError?
        var mayBeStored = false
        do {
            try await self[...].pass(message, to: queue) { message in
                var message = message
                message.id = message.id ?? id
                do throws(WarrenError) {
                    try await send(message)
                    (storedID, mayBeStored) = (message.id, true)
                } catch {
                    (failure, mayBeStored) = (error, mayBeStored || error.mayHaveBeenStored)
                    throw error
                }
            }
            if let storedID { return storedID }
        } catch {
            failure = error as? WarrenError ?? WarrenError(.middlewareFailed, "a middleware threw: \(error)")
        }
        throw (failure ?? WarrenError(.middlewareFailed, "a middleware did not call next"))
            .endingPublish(mayHaveBeenStored: mayBeStored)
    }
}

extension ArraySlice<PublishMiddleware> {
    fileprivate func pass(_ message: Message, to queue: String, around body: (Message) async throws -> Void)
        async throws
    {
        guard let first else { return try await body(message) }
        try await first(message, PublishContext(queue: queue)) {
            try await dropFirst().pass($0, to: queue, around: body)
        }
    }
}
