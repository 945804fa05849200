import WarrenAMQP

/// The publishes that are not yet confirmed: which to send next, which to send again, and which have failed.
/// It does no I/O.
package struct PendingPublishes {
    package typealias Completion = @Sendable (WarrenError?) -> Void

    /// A completion that is due, to be called outside the lock.
    struct Ending {
        let completion: Completion
        let queue: String
        let error: WarrenError?
    }

    /// The time for which a route's publishes are parked. It lasts until it is given to `resume`.
    struct Pause: Equatable {
        fileprivate let route: Route
        fileprivate let number: Int
    }

    private final class Entry {
        let route: Route
        let publication: Publication
        let deadline: Duration
        /// `nil` once it has been answered. A sent entry keeps its room in the window until its receipt.
        var completion: Completion?
        var mayBeStored = false
        var misses = 0
        var wasRefused = false
        /// It was in flight when the broker closed the channel over some publish, and is now sent by itself.
        var goesAlone = false

        init(_ outgoing: OutgoingMessage, token: Int, deadline: Duration, completion: @escaping Completion) {
            route = outgoing.route
            publication = outgoing.publication(token: token)
            self.deadline = deadline
            self.completion = completion
        }

        var token: Int { publication.token }
        var size: Int { publication.envelope.body.count }
    }

    /// RabbitMQ 3.10 has a channel ask the node that led a queue at its first publish, even once that node is down.
    /// So a channel is replaced if it is refused from the start, and nothing else is in flight by the pause's end.
    private enum Renewal: Equatable {
        case none
        case wanted(by: Route)
        case begun
    }

    /// The most that is sent and unconfirmed. One message may be larger.
    package static let window = (count: 2048, bytes: 8 << 20)
    /// For how many pauses a queue may refuse a channel's first publishes before it is taken to be full.
    private static let pausesForElection = 16

    /// Ascending by token.
    private var waiting: ArraySlice<Entry> = []
    private var sent: [Int: Entry] = [:]
    /// The publishes whose route cannot be prepared or refuses them for now, kept apart so that they hold up no others.
    private var parked: [Route: (entries: [Entry], pause: Pause)] = [:]
    private var newPauses: [Pause] = []
    private var lastPause = 0
    private var sentBytes = 0
    private var isOneAlone = false
    private var preparedRoutes: Set<Route> = []
    /// The routes that have taken a publish on this channel.
    private var openRoutes: Set<Route> = []
    /// For how many pauses each route has refused since it last took a publish.
    private var refusedPauses: [Route: Int] = [:]
    private var renewal = Renewal.none
    private var queuesToCheck: Set<String> = []
    private var endings: [Ending] = []
    private var lastToken = 0

    var isEmpty: Bool { !hasWaiting && sent.values.allSatisfy { $0.completion == nil } }
    var hasWaiting: Bool { !waiting.isEmpty || !parked.isEmpty }

    /// The route that holds up the next publish, until it is reported to `prepared`.
    var routeToPrepare: Route? {
        waiting.first.flatMap { isPrepared($0.route) ? nil : $0.route }
    }

    var earliestDeadline: Duration? {
        (waiting + sent.values + parked.values.flatMap(\.entries)).lazy.filter { $0.completion != nil }.map(
            \.deadline
        )
        .min()
    }

    mutating func add(_ outgoing: OutgoingMessage, deadline: Duration, completion: @escaping Completion)
        -> Int
    {
        lastToken += 1
        let entry = Entry(outgoing, token: lastToken, deadline: deadline, completion: completion)
        if !parked.isEmpty, parked[entry.route] != nil {
            parked[entry.route]?.entries.append(entry)
        } else {
            waiting.append(entry)
        }
        return lastToken
    }

    mutating func takeEndings() -> [Ending] {
        defer { endings = [] }
        return endings
    }

    mutating func takeNewPauses() -> [Pause] {
        defer { newPauses = [] }
        return newPauses
    }

    /// The queues that must be found to exist before the publishes just taken are sent.
    mutating func takeQueuesToCheck() -> Set<String> {
        defer { queuesToCheck = [] }
        return queuesToCheck
    }

    /// Whether the channel is to be closed now. Nothing is sent until that is reported to `channelClosed`.
    mutating func beginRenewal() -> Bool {
        guard case .wanted = renewal, sent.isEmpty else { return false }
        renewal = .begun
        return true
    }

    /// The publishes that may be sent now, in the order that they were added.
    mutating func takeSendable() -> [Publication] {
        var publications: [Publication] = []
        while renewal == .none, let entry = waiting.first, isPrepared(entry.route), hasRoom(for: entry) {
            waiting.removeFirst()
            sent[entry.token] = entry
            sentBytes += entry.size
            isOneAlone = entry.goesAlone
            publications.append(entry.publication)
            if entry.route.checksQueue { queuesToCheck.insert(entry.route.queue) }
        }
        // A slice keeps what was taken from its front alive.
        if waiting.startIndex > waiting.count { waiting = ArraySlice(waiting.map { $0 }) }
        return publications
    }

    mutating func prepared(_ route: Route) {
        // A publisher that names ever new queues must not remember them all.
        if preparedRoutes.count >= 10_000 { preparedRoutes = [] }
        preparedRoutes.insert(route)
    }

    mutating func park(_ route: Route) {
        let entries = waiting.filter { $0.route == route }
        waiting.removeAll { $0.route == route }
        guard !entries.isEmpty else { return }
        lastPause += 1
        let pause = Pause(route: route, number: lastPause)
        parked[route] = ((parked[route]?.entries ?? []) + entries, pause)
        newPauses.append(pause)
    }

    /// Does nothing if the route has been parked again since, so that every publish gets a whole pause.
    mutating func resume(after pause: Pause) {
        if case .wanted = renewal { renewal = .none }
        guard parked[pause.route]?.pause == pause else { return }
        putBack(parked.removeValue(forKey: pause.route)?.entries ?? [])
    }

    mutating func received(_ receipts: [Receipt]) {
        var again: [Entry] = []
        var refusing: Set<Route> = []
        for receipt in receipts {
            guard let entry = sent.removeValue(forKey: receipt.token) else { continue }
            sentBytes -= entry.size
            switch receipt.fate {
            case .stored:
                if openRoutes.insert(entry.route).inserted {
                    refusedPauses[entry.route] = nil
                    // A queue that fills up refuses later publishes before it confirms the first.
                    if renewal == .wanted(by: entry.route) { renewal = .none }
                }
                end(entry, nil)
            case .refused where !entry.wasRefused || isWaitedFor(entry.route):
                // The broker also says so of a quorum queue that is still starting or has no leader, and of one
                // that fails with the message half stored.
                (entry.wasRefused, entry.mayBeStored) = (true, true)
                again.append(entry)
                refusing.insert(entry.route)
            case .refused:
                end(
                    entry,
                    WarrenError(
                        .refused, "the broker refused a job for '\(entry.route.queue)'; is that queue full?"))
            case .unsendable(let reason):
                end(entry, WarrenError(.invalidMessage, "cannot publish the job: \(reason)"))
            case .unroutable:
                miss(entry, "the queue '\(entry.route.queue)' does not exist")
                again.append(entry)
            }
        }
        putBack(again)
        for route in refusing {
            if parked[route] == nil, mayLackLeader(route) {
                refusedPauses[route, default: 0] += 1
                if renewal == .none { renewal = .wanted(by: route) }
            }
            park(route)
        }
        if openRoutes.count + refusedPauses.count > 10_000 { (openRoutes, refusedPauses) = ([], [:]) }
    }

    /// Whatever was in flight is sent again, under the same id.
    mutating func channelClosed(_ error: TransportError) {
        let entries = Array(sent.values)
        if renewal != .begun { preparedRoutes = [] }
        (sent, sentBytes, openRoutes, renewal) = ([:], 0, [], .none)
        for entry in entries {
            // Anyone who publishes chooses a reply's address, and some make RabbitMQ drop the connection.
            let isSuspect = entry.route.isReply && entry.mayBeStored
            if entries.count > 1 || (error.isTransient && !(isSuspect && entry.goesAlone)) {
                entry.mayBeStored = true
                if !error.isTransient || isSuspect { entry.goesAlone = true }
            } else if error.kind == .notFound {
                miss(entry, error.description)
            } else {
                end(entry, WarrenError(error))
            }
        }
        putBack(entries)
    }

    /// Fails the unanswered publishes that `isAffected` picks by token, route and deadline.
    mutating func fail(
        _ cause: WarrenError, includingSent: Bool, where isAffected: (Int, Route, Duration) -> Bool
    ) {
        for entry in waiting + parked.values.flatMap(\.entries)
        where isAffected(entry.token, entry.route, entry.deadline) {
            end(entry, cause)
        }
        waiting.removeAll { $0.completion == nil }
        parked = parked.compactMapValues { entries, pause in
            let left = entries.filter { $0.completion != nil }
            return left.isEmpty ? nil : (left, pause)
        }
        guard includingSent else { return }
        for entry in sent.values where isAffected(entry.token, entry.route, entry.deadline) {
            entry.mayBeStored = true
            end(entry, cause)
        }
    }

    private func isPrepared(_ route: Route) -> Bool {
        !route.needsPreparing || preparedRoutes.contains(route)
    }

    /// For want of a leader, a quorum queue refuses only a channel that it has taken nothing from. Others wait.
    private func mayLackLeader(_ route: Route) -> Bool {
        route.entersQuorumQueue && !openRoutes.contains(route)
    }

    private func isWaitedFor(_ route: Route) -> Bool {
        mayLackLeader(route) && refusedPauses[route, default: 0] < Self.pausesForElection
    }

    private func hasRoom(for entry: Entry) -> Bool {
        sent.isEmpty
            || (!entry.goesAlone && !isOneAlone && sent.count < Self.window.count
                && sentBytes + entry.size <= Self.window.bytes)
    }

    /// The queue or exchange has gone. It is declared again, but not without end.
    private mutating func miss(_ entry: Entry, _ reason: String) {
        preparedRoutes.remove(entry.route)
        entry.misses += 1
        if !entry.route.layout.declares {
            end(entry, WarrenError(.notFound, "\(reason), and declaring is off"))
        } else if entry.misses > 3 {
            end(entry, WarrenError(.notFound, reason))
        }
    }

    private mutating func putBack(_ entries: [Entry]) {
        guard !entries.isEmpty else { return }
        waiting = ArraySlice(
            (entries.filter { $0.completion != nil } + waiting).sorted { $0.token < $1.token })
    }

    private mutating func end(_ entry: Entry, _ cause: WarrenError?) {
        guard let completion = entry.completion.take() else { return }
        let error = cause.map { $0.endingPublish(mayHaveBeenStored: entry.mayBeStored) }
        endings.append(Ending(completion: completion, queue: entry.route.layout.name, error: error))
    }
}
