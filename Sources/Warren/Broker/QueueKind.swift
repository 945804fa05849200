/// How RabbitMQ stores a queue.
public struct QueueKind: Hashable, Sendable {
    /// The `x-queue-type`.
    package let name: String
    var declaresPriorities = false

    /// Replicated across a cluster. It counts redeliveries, which lets a worker find a job that crashes it.
    public static let quorum = QueueKind(name: "quorum")
    /// On one node, and faster. A job that crashes its worker comes back without end.
    public static let classic = QueueKind(name: "classic")
    /// A classic queue that honours ``JobPriority``, for which the broker takes about a fifth longer over each job.
    public static let classicPriority = QueueKind(name: "classic", declaresPriorities: true)

    package static let all: KeyValuePairs<String, QueueKind> = [
        "quorum": .quorum, "classic": .classic, "classic-priority": .classicPriority,
    ]
}

extension QueueKind {
    init(_ value: SettingSource.Value) throws(WarrenError) {
        self = try value.choice(Self.all)
    }
}
