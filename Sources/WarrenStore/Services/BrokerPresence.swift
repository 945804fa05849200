import Warren
import WarrenAMQP
import WarrenSupport

/// Holds a worker back while the store's other workers are on another broker, to which it would not send their jobs.
///
/// A broker has no id, and many have a virtual host of one name. So a store's workers keep a queue declared that
/// expires without them, and a new worker looks for it. It waits and is not refused, since a broker that was wiped
/// looks the same until the others are back.
final class BrokerPresence: Sendable {
    private static let expiry = Duration.seconds(60)
    /// For this long, the other worker may have died or lost its broker without the store's knowing.
    private static let patience = WorkerTable.lapse + .seconds(1)

    private let store: SQLStore
    private let link: BrokerLink
    private let heartbeat: Heartbeat
    private let isAdmitted: Awaitable<Bool>

    private var runtime: any Runtime { link.runtime }
    private var queue: String { "warren.control.workers.\(store.id)" }

    init(store: SQLStore, _ link: BrokerLink, heartbeat: Heartbeat) {
        (self.store, self.link, self.heartbeat) = (store, link, heartbeat)
        isAdmitted = Awaitable(link.broker.isInProcess, runtime: link.runtime)
    }

    /// Returns `false` if the task is cancelled first.
    func waitForAdmission() async -> Bool {
        guard await heartbeat.waitForFirstBeat() else { return false }
        return await isAdmitted.wait { $0 }
    }

    /// Runs until the task is cancelled, or until it finds that this user may not declare the queue.
    func keep(on connection: any Connection) async {
        guard !link.broker.isInProcess, await heartbeat.waitForFirstBeat() else { return }
        defer { heartbeat.note(isConnected: false) }
        guard await gainAdmission(on: connection) else { return }
        let arguments: FieldTable = [
            "x-queue-type": .string("classic"), "x-expires": .int(Self.expiry.milliseconds),
        ]
        var pause: Duration
        repeat {
            do throws(TransportError) {
                try await RequestChannel.on(connection) { requests throws(TransportError) in
                    _ = try await requests.send(.declareQueue(queue, arguments: arguments))
                }
                heartbeat.note(isConnected: true)
                pause = Self.expiry / 3
            } catch {
                guard error.kind != .accessRefused else { return }
                pause = WorkerTable.heartbeat
            }
        } while await runtime.sleep(for: pause)
    }

    /// Returns `false` if the task is cancelled first.
    private func gainAdmission(on connection: any Connection) async -> Bool {
        var complainsAt = runtime.uptime + Self.patience
        while !isAdmitted.read({ $0 }) {
            do {
                if try await !findsQueue(on: connection), let other = try await heartbeat.connectIfFirst() {
                    if runtime.uptime >= complainsAt {
                        complainsAt = runtime.uptime + .seconds(60)
                        link.log(
                            .error,
                            "The store's workers use another broker, so this one takes no tracked jobs until they stop; "
                                + "give it their WARREN_URL, or a store of its own",
                            [
                                "broker": link.broker.description, "other": other.id,
                                "other_broker": other.broker,
                            ])
                    }
                } else {
                    isAdmitted.update { $0 = true }
                    break
                }
            } catch {
                // The connection and the heartbeat report their own outages.
            }
            guard await runtime.sleep(for: .milliseconds(50 + 400 * runtime.jitter())) else { return false }
        }
        return true
    }

    /// A user who may not look is given the benefit of the doubt.
    private func findsQueue(on connection: any Connection) async throws(TransportError) -> Bool {
        do {
            return try await RequestChannel.on(connection) { requests throws(TransportError) in
                try await requests.counts(of: queue) != nil
            }
        } catch {
            guard error.kind == .accessRefused else { throw error }
            return true
        }
    }
}
