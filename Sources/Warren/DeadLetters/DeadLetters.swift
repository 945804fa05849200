import Foundation
import WarrenAMQP
import WarrenSupport

/// The dead letters of one queue, or of all. Each call connects, goes through the letters present at its start with
/// bounded memory, and disconnects. Letters that one call has in hand are hidden from others meanwhile.
public struct DeadLetters: Sendable {
    private enum Scope: Equatable {
        case queue(String)
        /// With no names, all that the broker lists.
        case queues([String])
        case orphans
    }

    private let scope: Scope
    private let settings: PublisherSettings

    /// Names the dead letters of the job queue `queue`. A replay publishes with `settings`, less its middleware.
    public init(of queue: String, _ settings: PublisherSettings) {
        (scope, self.settings) = (.queue(queue), settings)
    }

    /// Names the dead letters of every queue in ``Broker/queues()``, one queue after the other.
    public init(ofAllQueues settings: PublisherSettings) {
        self.init(ofAll: [], settings)
    }

    package init(ofAll queues: [String], _ settings: PublisherSettings) {
        (scope, self.settings) = (.queues(queues), settings)
    }

    /// Names the delayed jobs that found no queue when they came due. A replay keeps their attempts and expiry.
    package init(orphansOf settings: PublisherSettings) {
        (scope, self.settings) = (.orphans, settings)
    }

    package var noun: String { scope == .orphans ? "orphan" : "dead letter" }

    /// Returns up to `limit` letters, and leaves them where they are.
    public func list(matching filter: DeadLetterFilter = .init(), limit: Int = 100) async throws(WarrenError)
        -> [DeadLetter]
    {
        var letters: [DeadLetter] = []
        try await scan(filter).visit(limit: limit) { page, _ in letters += page }
        return letters
    }

    /// Calls `body` with each letter until it throws, and leaves them where they are.
    public func forEach(
        matching filter: DeadLetterFilter = .init(), limit: Int = .max,
        isolation: isolated (any Actor)? = #isolation, _ body: (DeadLetter) async throws -> Void
    ) async throws {
        try await scan(filter).forEach(limit: limit, body)
    }

    /// Counts the letters.
    public func count(matching filter: DeadLetterFilter = .init()) async throws(WarrenError) -> Int {
        try await scan(filter).count()
    }

    /// Counts the letters by queue, job name and error, the largest group first. Past 1,000 groups, the rest of
    /// each queue are counted together.
    public func summary(matching filter: DeadLetterFilter = .init()) async throws(WarrenError) -> [ErrorGroup]
    {
        var tally = ErrorTally()
        try await scan(filter).visit(limit: .max) { page, _ in for letter in page { tally.add(letter.group) }
        }
        return tally.groups
    }

    /// Puts letters back in their queue with their attempts reset and no expiry, and returns how many.
    ///
    /// A letter is removed only once its copy is confirmed, so an interruption can repeat one but loses none.
    @discardableResult
    public func replay(matching filter: DeadLetterFilter = .init(), limit: Int = .max)
        async throws(WarrenError) -> Int
    {
        try await replay(matching: filter, limit: limit) { $0 }
    }

    /// Replays the letter with this id, with `body` in place of its own, and returns whether there was one.
    ///
    /// Its other properties stay. It throws if the letter's content type is JSON and `body` is not.
    @discardableResult
    public func replay(id: String, body: Data) async throws(WarrenError) -> Bool {
        let count = try await replay(matching: DeadLetterFilter(id: id), limit: 1) {
            message throws(WarrenError) in
            var message = message
            message.body = body
            if message.isJSON, !RawJSON(body).isValid {
                throw WarrenError(.invalidMessage, "the job's content type is JSON, and the new body is not")
            }
            return message
        }
        return count > 0
    }

    /// Deletes letters for good, and returns how many.
    @discardableResult
    public func purge(matching filter: DeadLetterFilter = .init(), limit: Int = .max)
        async throws(WarrenError) -> Int
    {
        try await scan(filter).remove(
            limit: limit,
            handingOver: handover { gate, row, _ in
                try gate.end(row, as: .discarded, error: "its dead letter was purged")
            })
    }

    private func replay(
        matching filter: DeadLetterFilter, limit: Int,
        correcting correct: @escaping @Sendable (Message) throws(WarrenError) -> Message
    ) async throws(WarrenError) -> Int {
        let revival = handover(correcting: correct) { gate, row, message in
            try gate.revive(row, as: message.startingOver.envelope)
        }
        return try await scan(filter).move(limit: limit, handingOver: revival) { letter throws(WarrenError) in
            let message = try correct(letter.message)
            var outgoing = try OutgoingMessage(
                moving: scope == .orphans ? message : message.startingOver,
                record: scope == .orphans ? JobRecord(message.envelope.headers) : JobRecord(),
                to: letter.queue, settings)
            outgoing.envelope.headers[JobRecord.replayHeader] = scope == .orphans ? nil : .bool(true)
            return outgoing
        }
    }

    /// `action` changes the row of a letter's job. The letter of one that has gone on since is stale, and only goes.
    private func handover(
        correcting correct: @escaping @Sendable (Message) throws(WarrenError) -> Message = { $0 },
        _ action: @escaping @Sendable (Gate, JobRow, Message) throws -> Void
    ) -> QueueScan<DeadLetter>.Handover {
        { letters, tracking throws(WarrenError) in
            // A page is from one queue.
            guard let tracking, scope != .orphans, let queue = letters.first?.queue else {
                return letters.map { _ in false }
            }
            let messages = try letters.map { letter throws(WarrenError) in try correct(letter.message) }
            return try await tracking.change { gate in
                try zip(Intervention(gate: gate).rows(of: messages, in: queue), messages).map {
                    row, message in
                    guard let row else { return false }
                    // The broker itself can make a dead letter of an unfinished job's message.
                    let isOnlyMessage =
                        [.ready, .running].contains(row.state)
                        && JobRecord(message.envelope.headers).ticket?.generation == row.generation
                    if isOnlyMessage, row.state == .running { row.interruptRun(at: gate.now) }
                    if row.state == .dead || isOnlyMessage { try action(gate, row, message) }
                    return true
                }
            }
        }
    }

    private func scan(_ filter: DeadLetterFilter) async throws(WarrenError) -> QueueScan<DeadLetter> {
        var queues: [String] = []
        switch scope {
        case .queue(let name): queues = [name]
        case .queues(let names): queues = names.isEmpty ? try await settings.broker.queues() : names
        case .orphans: break
        }
        for name in queues { try QueueLayout.validate(name) }
        let owners = Dictionary(queues.map { (QueueLayout(name: $0).dead, $0) }) { first, _ in first }
        let sources = owners.sorted { $0.value < $1.value }.map { dead, name in
            let absence = "there is no queue '\(dead)' of dead letters; is the job queue's name right?"
            return QueueReader.Source(
                queue: dead, ifMissing: scope == .queue(name) ? absence : nil,
                isOptional: scope == .queues([]))
        }
        return QueueScan(
            sources: scope == .orphans ? [.init(queue: DelayChain.orphans)] : sources, settings: settings,
            noun: noun,
            picksAll: filter == DeadLetterFilter(),
            pick: { envelope, source in
                let letter =
                    owners[source].map { DeadLetter(envelope, of: $0) } ?? DeadLetter(orphan: envelope)
                return filter.matches(letter) ? letter : nil
            })
    }
}

extension Message {
    /// A dead job as it runs again: with no attempts used, and no expiry.
    var startingOver: Message {
        var message = self
        message.expiresAt = nil
        message.forgetCeleryHistory()
        message.envelope = message.envelope.fresh()
        message.envelope.restorePriority()
        return message
    }

    fileprivate var isJSON: Bool {
        contentType?.hasPrefix("application/json") == true
            && ["utf-8", nil].contains(contentEncoding?.lowercased())
    }
}
