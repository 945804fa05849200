import Foundation

/// What the workers of some queues did in one span of time.
public struct HistoryPoint: Hashable, Sendable {
    /// When the span begins.
    public let start: Date
    /// Messages acknowledged.
    public let acks: Int
    /// Runs that ended in an error.
    public let failures: Int
    /// How long a run took on average, if there was one.
    public let meanDuration: Duration?

    package init(start: Date, acks: Int, failures: Int, meanDuration: Duration?) {
        (self.start, self.acks, self.failures, self.meanDuration) = (start, acks, failures, meanDuration)
    }
}
