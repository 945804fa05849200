/// A failure that the queue's retry policy deals with.
struct FailedAttempt: Error, CustomStringConvertible {
    let description: String
}
