/// Why a publish is not known to be stored.
public struct PublishError: Error, Sendable, CustomStringConvertible {
    /// What went wrong.
    public let cause: WarrenError
    /// Whether a job that was not confirmed may be in its queue all the same. If so, publishing it again
    /// can make it run twice; use the same id, so that its handler can tell.
    public internal(set) var mayHaveBeenStored: Bool
    /// How many jobs of a batch were confirmed.
    public internal(set) var confirmedCount = 0
    /// The position in a batch of the first job that was not confirmed. Every job before it is stored.
    public internal(set) var firstUnconfirmed = 0

    init(_ cause: WarrenError, mayHaveBeenStored: Bool = false) {
        self.cause = cause
        self.mayHaveBeenStored = mayHaveBeenStored
    }

    /// The kind of error.
    public var code: WarrenError.Code { cause.code }

    /// What went wrong, and whether the job may have been stored.
    public var description: String {
        "\(cause); the job \(mayHaveBeenStored ? "may have been" : "was not") stored"
    }
}
