import WarrenAMQP
import WarrenSupport

/// Asks the broker whether jobs are waiting. All the tuners of a connection share one probe, and so one channel.
///
/// Only the task that has the semaphore's one permit uses the channel, which closes with its connection.
final class BacklogProbe: @unchecked Sendable {
    private let turn: AsyncSemaphore
    private var requests: RequestChannel

    init(on connection: any Connection, runtime: any Runtime) {
        turn = AsyncSemaphore(permits: 1, runtime: runtime)
        requests = RequestChannel(borrowing: nil, of: connection, patience: RequestChannel.workersPatience)
    }

    /// `nil` if the broker does not say.
    func hasBacklog(_ queue: String) async -> Bool? {
        guard await turn.wait() else { return nil }
        defer { turn.signal() }
        guard let counts = try? await requests.counts(of: queue), counts.areKnown else { return nil }
        return counts.ready > 0
    }
}
