import WarrenAMQP
import WarrenSupport

// How a message that came from anywhere is made safe to publish again.
extension Envelope {
    private static let originalPrefix = "warren-original-"
    private static let cutNote = "warren-cut"
    /// What a copy can still gain: the headers of the longest delay, and the note of what was cut.
    private static let roomForDelayAndNote = 1900

    /// The exchange and routing key with which the message was first published, unless it was sent to a queue.
    var origin: (exchange: String, routingKey: String)? {
        if let source, !source.exchange.hasPrefix("warren.") { return source }
        return headers[Self.originalPrefix + "exchange"]?.string.map {
            ($0, headers[Self.originalPrefix + "routing-key"]?.string ?? "")
        }
    }

    /// The message as a new job: persistent, with an id, with none of Warren's state, and with nothing that
    /// the broker would check or act on.
    package func fresh() -> Envelope {
        var copy = self
        if messageID?.isEmpty != false { copy.messageID = JobID.make() }
        if !headers.entries.isEmpty { copy.headers = inertHeaders }
        copy.makeInert(origin: source == nil ? nil : origin)
        return copy
    }

    /// The message with its state and history, for the queue that it is in. Only its count of deliveries starts over.
    func renewed() -> Envelope {
        var copy = self
        (copy.headers["x-delivery-count"], copy.headers["x-acquired-count"]) = (nil, nil)
        for name in ["CC", "BCC"] { copy.setAside(copy.headers[name].take(), as: name) }
        copy.makeInert(origin: origin)
        return copy
    }

    private mutating func makeInert(origin: (exchange: String, routingKey: String)?) {
        (deliveryMode, source) = (Self.persistent, nil)
        setAside(origin.map { .string($0.exchange) }, as: "exchange")
        setAside(origin.map { .string($0.routingKey) }, as: "routing-key")
        // The broker checks the user against ours, and an expiration would cut a delay short.
        setAside(userID.take().map(FieldValue.string), as: "user-id")
        setAside(expiration.take().map(FieldValue.string), as: "expiration")
    }

    /// The copy of a delivered job that a retry, a dead letter or a suspect is. The broker always accepts it.
    func copy(id: String, record: JobRecord, frameSize: Int = largestFrame) -> Envelope {
        var copy = fresh()
        copy.messageID = id
        copy.setPriorityAside()
        var record = record
        if frameSize / 8 < JobRecord.longestError {
            record.error = record.error?.shortened(to: frameSize / 8)
        }
        let own = FieldTable(record.headers)
        let room = frameSize - copy.propertiesSize - own.encodedSize - Self.roomForDelayAndNote
        copy.cutHeaders(to: min(room, Self.maximumHeadersSize - 8192))
        copy.headers.entries += own.entries
        return copy
    }

    /// A priority would reorder a delay queue, where only the head can expire, and a dead-letter queue.
    mutating func setPriorityAside() {
        setAside(priority.take().map(FieldValue.uint8), as: "priority")
    }

    package mutating func restorePriority() {
        let name = Self.originalPrefix + "priority"
        guard let original = headers[name]?.int else { return }
        priority = UInt8(clamping: original)
        headers[name] = nil
    }

    private mutating func setAside(_ value: FieldValue?, as name: String) {
        if let value { headers[Self.originalPrefix + name] = value }
    }

    private var inertHeaders: FieldTable {
        // After a delay, the history of deaths is the delay chain's and of no interest.
        let wasDelayed = headers.entries.contains { $0.name.hasPrefix(JobRecord.delayHeaderPrefix) }
        var inert: FieldTable = [:]
        var moved: FieldTable = [:]
        for entry in headers.entries {
            let name = entry.name
            let isDeath =
                name == "x-death" || name.hasPrefix("x-first-death-") || name.hasPrefix("x-last-death-")
            if name == "x-delivery-count" || name == "x-acquired-count" || (isDeath && wasDelayed) {
                continue
            } else if isDeath || name == "CC" || name == "BCC" {
                moved.entries.append(.init(Self.originalPrefix + name, entry.value))
            } else if !name.hasPrefix(JobRecord.headerPrefix) || name.hasPrefix(Self.originalPrefix)
                || name == Self.cutNote || name == JobRecord.expiryHeader
                || Placement.headerNames.contains(name)
            {
                inert.entries.append(entry)
            }
        }
        let replaced = Set(moved.entries.map(\.name))
        return FieldTable(inert.entries.filter { !replaced.contains($0.name) } + moved.entries)
    }

    /// Drops the headers that cannot be sent, then the largest, until the rest fit in `room` bytes.
    private mutating func cutHeaders(to room: Int) {
        let sizes = headers.entries.map(\.encodedSize)
        var cut = Set(sizes.indices.filter { headers.entries[$0].flaw() != nil })
        var excess =
            sizes.indices.reduce(0) { $0 + (cut.contains($1) ? 0 : sizes[$1]) }
            - room
        for index in sizes.indices.sorted(by: { sizes[$0] > sizes[$1] })
        where excess > 0 && !cut.contains(index) {
            cut.insert(index)
            excess -= sizes[index]
        }
        guard !cut.isEmpty else { return }
        let names = cut.sorted().map { headers.entries[$0].name }.joined(separator: ", ")
        headers.entries = headers.entries.enumerated().filter { !cut.contains($0.offset) }.map(\.element)
        headers[Self.cutNote] = .string(
            "headers too large or unfit to copy were cut: \(names.shortened(to: 500))")
    }
}
