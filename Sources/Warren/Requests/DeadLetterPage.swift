import Foundation
import WarrenSupport

/// One page of dead letters, the newest first, and the summary of all. It takes bounded memory.
///
/// A look can change the order of a queue, so a page begins after a letter's key, and not at a position.
package struct DeadLetterPage: Sendable {
    static let size = 50
    private static let mostGroups = 20
    private static let longestBody = 16_384
    /// The summary takes in this many of a store's dead jobs, so that a page costs the same however many there are.
    private static let mostSummarized = 2000

    private let start: String?
    private var tally = ErrorTally()
    private var total = 0
    /// The letters that are on earlier pages.
    private var skipped = 0
    private var letters: [(key: String, letter: DeadLetter, size: Int, isText: Bool)] = []
    private var unsummarized = 0
    private var unseenStores: [String: String] = [:]

    init(after start: String?) {
        self.start = start
    }

    mutating func read(_ source: DeadLetters, matching filter: JobFilter) async throws {
        unseenStores = try await source.unseenStores().mapValues(\.location)
        try await source.forEachInBroker(matching: filter, limit: .max) { add($0) }
        let stored = try await source.countInStore(matching: filter)
        (total, unsummarized) = (total + stored, stored)
        try await source.forEachInStore(matching: filter, limit: Self.mostSummarized, Paging(.lastFailed)) {
            letter in
            tally.add(letter.group)
            unsummarized -= 1
            return true
        }
        var (newer, rest) = (filter, filter)
        if let time = start.flatMap({ Date(rfc3339: String($0.prefix { $0 != "Z" }) + "Z") }).map({
            Date(millisecondsSince1970: $0.millisecondsSince1970 + 1)
        }) {
            (newer.since, rest.until) = (max(time, filter.since ?? time), min(time, filter.until ?? time))
            skipped += try await source.countInStore(matching: newer)
        }
        try await source.forEachInStore(
            matching: rest, limit: .max, Paging(.lastFailed, detail: .message, limit: Self.size + 1)
        ) { letter in
            place(letter)
            // Those of one millisecond are ordered by their keys, so all of them must be seen.
            return letters.count < Self.size
                || letter.failedAt ?? .distantPast >= letters[Self.size - 1].letter.failedAt ?? .distantPast
        }
    }

    mutating func add(_ letter: DeadLetter) {
        total += 1
        tally.add(letter.group)
        place(letter)
    }

    private mutating func place(_ letter: DeadLetter) {
        let key = Self.key(of: letter)
        guard start.map({ key < $0 }) ?? true else {
            skipped += 1
            return
        }
        // Equal keys stay on one page, since the next could not tell where to begin.
        let last = letters.count < Self.size ? nil : letters[Self.size - 1].key
        guard last.map({ key >= $0 }) ?? true else { return }
        let (body, isText) = (
            letter.message.body, String(validating: letter.message.body, as: UTF8.self) != nil
        )
        var kept = letter
        kept.message.body = Data(body.prefix(Self.longestBody))
        letters.insert(
            (key, kept, body.count, isText), at: letters.firstIndex { $0.key < key } ?? letters.endIndex)
        while letters.count > Self.size,
            letters.count > 10 * Self.size || letters.last?.key != letters[Self.size - 1].key
        {
            letters.removeLast()
        }
    }

    var json: JSONMembers {
        let groups = tally.groups
        return [
            "total": total, "skipped": skipped,
            "letters": letters.map { Self.json(of: $0.letter, size: $0.size, isText: $0.isText) },
            "next": skipped + letters.count < total ? letters.last?.key : nil,
            "groups": groups.prefix(Self.mostGroups).map(\.json),
            "more_groups": max(groups.count - Self.mostGroups, 0), "unsummarized": max(unsummarized, 0),
            "unseen_stores": unseenStores,
        ]
    }

    private static func key(of letter: DeadLetter) -> String {
        let identity =
            Array(letter.queue.utf8)
            + (letter.message.id.map { Array($0.utf8) } ?? Array(letter.message.body.prefix(4096)))
        return (letter.failedAt?.rfc3339 ?? "0")
            + SHA1.words(of: identity).prefix(2).map { "-\($0)" }.joined()
    }

    private static func json(of letter: DeadLetter, size: Int, isText: Bool) -> JSONMembers {
        let start = letter.message.body
        return letter.summary + [
            "size": size, "is_text": isText, "is_cut": start.count < size,
            "body": isText ? String(decoding: start, as: UTF8.self) : start.base64EncodedString(),
        ]
    }
}
