import Foundation
import Warren

/// A job whose steps each test writes.
struct Flow: JobWithReply {
    typealias Reply = String
    static let name = "flow", queue = "q"
    var round = 0
}

extension Fixture {
    func flow(_ body: @escaping @Sendable (JobContext) async throws -> String) {
        queue.handle(Flow.self) { _, context in try await body(context) }
    }

    /// Publishes a flow, and returns when it is at rest.
    func start(key: String? = nil, expiresAt: Date? = nil, unique: Uniqueness? = nil) async throws
        -> JobHandle<Flow>
    {
        let job = try await publisher.publish(Flow(), expiresAt: expiresAt, key: key, unique: unique)
        try await broker.waitUntilIdle()
        return job
    }

    func pass(days: Int) async throws { try await broker.advance(by: .seconds(days * 86_400)) }

    func steps(_ job: some JobReference) async throws -> [String] {
        try await broker.waitUntilIdle()
        return try await jobs.steps(of: job).map { "\($0.name) \($0.state)" }
    }
}
