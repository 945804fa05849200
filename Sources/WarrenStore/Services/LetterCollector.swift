import Warren
import WarrenAMQP
import WarrenSupport

/// Moves the letters in a tracked queue's dead-letter queue into the store, unless somebody consumes them.
struct LetterCollector {
    private static let interval = Duration.seconds(10)

    let layout: QueueLayout
    let runtime: any Runtime
    let collect: @Sendable () async throws -> Void

    /// Runs until the task is cancelled, or until it finds that this user may not.
    func run(on connection: any Connection) async {
        var pause = Duration.seconds(1)
        while await runtime.sleep(for: exchange(&pause, with: Self.interval)) {
            do {
                let counts = try await RequestChannel.on(connection) { requests throws(TransportError) in
                    try await requests.counts(of: layout.dead)
                }
                // The broker logs each look at a queue that is missing.
                if counts == nil { pause = .seconds(600) }
                if let counts, counts.ready > 0, counts.consumers == 0 { try await collect() }
            } catch {
                if (error as? WarrenError)?.code == .accessRefused
                    || (error as? TransportError)?.kind == .accessRefused
                {
                    return
                }
            }
        }
    }
}
