import Warren
import WarrenAMQP
import WarrenSupport

/// Keeps up a worker's ``Presence``, and holds a new worker back while the store's others are on another broker.
///
/// It waits and is not refused, since a broker that was wiped looks the same until the others are back.
final class PresenceKeeper: Sendable {
    /// For this long, another worker may have died or lost its broker without the store's knowing.
    private static let patience = WorkerTable.lapse + .seconds(1)
    /// For how long the others must be gone before one that they have held back takes over. They may be restarting.
    private static let grace = Duration.seconds(60)
    private static let interval = Duration.seconds(20)

    private let store: SQLStore
    private let link: BrokerLink
    private let heartbeat: Heartbeat
    /// The id of its presence, from when the worker is admitted.
    private let id: Awaitable<String?>
    private let lastComplaint = Locked<Duration?>(nil)
    private let admitsFrom = Locked(Duration.zero)

    private var runtime: any Runtime { link.runtime }

    init(store: SQLStore, _ link: BrokerLink, heartbeat: Heartbeat) {
        (self.store, self.link, self.heartbeat) = (store, link, heartbeat)
        id = Awaitable(link.broker.isInProcess ? "" : nil, runtime: link.runtime)
    }

    /// Returns `false` if the task is cancelled first.
    func waitForAdmission() async -> Bool {
        guard await heartbeat.waitForFirstBeat() else { return false }
        return await id.wait { $0 != nil }
    }

    /// Runs until the task is cancelled, or until it finds that this user may not declare the exchange.
    func keep(on connection: any Connection) async {
        guard !link.broker.isInProcess, await heartbeat.waitForFirstBeat() else { return }
        defer { heartbeat.note(presence: nil) }
        var conflictBegan: Duration?
        var pause: Duration
        repeat {
            pause =
                lastComplaint.withLock { $0 } == nil
                ? .milliseconds(50 + 400 * runtime.jitter()) : WorkerTable.heartbeat
            do {
                if id.read({ $0 }) == nil, let other = try await seekAdmission(on: connection) {
                    note(other, since: &conflictBegan)
                }
                guard let id = id.read({ $0 }) else { continue }
                try await Presence.declare(id, on: connection)
                heartbeat.note(presence: id)
                // One of another broker can have come while no worker was connected.
                let others = try await presences().filter { $0.id != id }
                if let other = try await others.locate(from: connection).elsewhere.first {
                    note(other, since: &conflictBegan)
                } else {
                    (conflictBegan, pause) = (nil, Self.interval)
                }
            } catch {
                if (error as? TransportError)?.kind == .accessRefused { return }
                // The connection and the heartbeat report their own outages.
                pause = WorkerTable.heartbeat
            }
        } while await runtime.sleep(for: pause)
    }

    private func presences() async throws(WarrenError) -> [Presence] {
        try await store.run(.statement) { try WorkerTable(sql: $0).presences() }
    }

    /// Returns the presence that keeps it out, if it has found one.
    private func seekAdmission(on connection: any Connection) async throws -> Presence? {
        let (here, elsewhere) = try await presences().locate(from: connection)
        if let joined = here.first {
            id.update { $0 = joined.id }
        } else if let other = elsewhere.first {
            return other
        } else if runtime.uptime >= admitsFrom.withLock({ $0 }) {
            let own = Presence.id(ofStore: store.id, on: link.broker)
            if try await heartbeat.beginPresence(own) { id.update { $0 = own } }
        }
        return nil
    }

    private func note(_ other: Presence, since start: inout Duration?) {
        let now = runtime.uptime
        start = start ?? now
        guard now - (start ?? now) >= Self.patience else { return }
        admitsFrom.withLock { $0 = now + Self.grace }
        guard lastComplaint.withLock({ $0 }).map({ now - $0 > .seconds(60) }) ?? true else { return }
        lastComplaint.withLock { $0 = now }
        let effect =
            id.read { $0 } == nil
            ? "this one takes no tracked jobs until they have been gone for a minute"
            : "jobs are late, and can run on either side"
        link.log(
            .error, "The store's workers use another broker, so \(effect); give all the same WARREN_URL",
            ["broker": link.broker.description, "other": other.worker, "other_broker": other.broker])
    }
}
