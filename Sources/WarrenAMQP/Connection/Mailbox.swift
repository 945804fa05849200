import Foundation
import WarrenSupport

/// What other threads ask of a connection's thread.
enum Command: Sendable {
    typealias Completion = @Sendable (Result<Reply, TransportError>) -> Void

    case openChannel(AMQPChannel, Completion)
    case request(AMQPChannel, Request, Completion)
    case publish(AMQPChannel, [Publication])
    case ack(AMQPChannel, UInt64)
    case requeue(AMQPChannel, UInt64)
    case abandon(AMQPChannel)
    case close(timeout: Duration, Completion)

    /// Answers a command whose channel or connection has closed.
    func fail(_ error: TransportError) {
        switch self {
        case .openChannel(_, let completion), .request(_, _, let completion), .close(_, let completion):
            completion(.failure(error))
        case .publish, .ack, .requeue, .abandon:
            break
        }
    }
}

/// Carries commands to a connection's thread, and wakes it only if it sleeps.
final class Mailbox: Sendable {
    private struct State {
        var commands: [Command] = []
        var isAsleep = false
        var closure: TransportError?
    }

    /// Readable when the thread should wake.
    let bell: Descriptor
    private let bellPull: Descriptor
    private let state = Locked(State())

    init() throws(TransportError) {
        do {
            (bell, bellPull) = try Descriptor.pipe()
        } catch {
            throw TransportError(.unavailable, "cannot open a connection: \(error.reason)")
        }
        bell.makeNonBlocking()
        bellPull.makeNonBlocking()
    }

    func post(_ command: Command) {
        let (closure, mustWake) = state.withLock { state in
            if state.closure == nil { state.commands.append(command) }
            defer { state.isAsleep = false }
            return (state.closure, state.isAsleep)
        }
        if let closure {
            // The caller may hold a lock that its callback takes.
            ControlThread.queue.async { command.fail(closure) }
        } else if mustWake {
            var byte: UInt8 = 0
            _ = write(bellPull.number, &byte, 1)
        }
    }

    var count: Int { state.withLock { $0.commands.count } }

    func take() -> [Command] {
        state.withLock { state in
            state.isAsleep = false
            defer { state.commands = [] }
            return state.commands
        }
    }

    /// Whether the thread may sleep. If so, the next command rings the bell.
    func prepareToSleep() -> Bool {
        state.withLock { state in
            state.isAsleep = state.commands.isEmpty
            return state.isAsleep
        }
    }

    func silenceBell() {
        var rings: UInt64 = 0
        _ = read(bell.number, &rings, MemoryLayout.size(ofValue: rings))
    }

    /// Fails the commands that are waiting, and all later ones.
    func close(_ error: TransportError) {
        state.withLock { $0.closure = error }
        for command in take() { command.fail(error) }
    }
}
