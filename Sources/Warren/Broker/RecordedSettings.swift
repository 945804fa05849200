/// The settings that a store keeps for a queue. One that is `nil` was not given, and stays as it is there.
package struct RecordedSettings: Equatable, Sendable {
    package var kind: QueueKind?
    package var format: JobFormat?
    package var isTracked: Bool?
    package var retention: Duration?

    package static let defaultRetention = Duration.seconds(7 * 86_400)

    package init(
        kind: QueueKind? = nil, format: JobFormat? = nil, isTracked: Bool? = nil, retention: Duration? = nil
    ) {
        (self.kind, self.format, self.isTracked, self.retention) = (kind, format, isTracked, retention)
    }
}
