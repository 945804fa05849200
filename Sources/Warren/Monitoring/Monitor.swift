import WarrenSupport

/// Where a worker's or publisher's events go: into its totals, and to whoever listens.
package final class Monitor: Sendable {
    private struct State {
        var totals = Totals()
        var listeners: [Int: AsyncStream<Event>.Continuation] = [:]
        var lastListener = 0
        var hasEnded = false
    }

    /// The most events kept for a listener that has fallen behind. The oldest are dropped.
    static let backlog = 65_536

    private let state = Locked(State())

    /// It runs no user code, so it may be called on a connection's thread.
    ///
    /// Waking a listener takes its task's lock. Cancellation holds that lock while it calls handlers, which
    /// can take any of ours, so no lock may be held here.
    package func emit(_ event: Event, forListeners addDetail: (Event) -> Event = { $0 }) {
        HeldLocks.assertNone()
        let listeners = state.withLock { state in
            state.totals.record(event)
            return state.listeners.isEmpty ? nil : state.listeners
        }
        guard let listeners else { return }
        let detailed = addDetail(event)
        for listener in listeners.values { listener.yield(detailed) }
    }

    /// Gives a queue totals of its own, however many others there are.
    func keepApart(_ queue: String) {
        state.withLock { $0.totals.keepApart(queue) }
    }

    func totals<Value>(_ read: (Totals) -> Value) -> Value {
        state.withLock { read($0.totals) }
    }

    func events() -> AsyncStream<Event> {
        let (stream, continuation) = AsyncStream<Event>.makeStream(
            bufferingPolicy: .bufferingNewest(Self.backlog))
        let number: Int? = state.withLock { state in
            guard !state.hasEnded else { return nil }
            state.lastListener += 1
            state.listeners[state.lastListener] = continuation
            return state.lastListener
        }
        guard let number else {
            continuation.finish()
            return stream
        }
        continuation.onTermination = { [state] _ in
            _ = state.withLock { $0.listeners.removeValue(forKey: number) }
        }
        return stream
    }

    /// Ends every stream.
    func end() {
        let listeners = state.withLock { state in
            state.hasEnded = true
            return Array(state.listeners.values)
        }
        for listener in listeners { listener.finish() }
    }
}
