import Foundation

/// A value that can be taken once. An operation keeps its closure in one, so that a closure which
/// captures its own operation is a cycle only until the operation finishes.
final class OneShot<Value: Sendable>: @unchecked Sendable {
    // `lock` guards `value`.
    private let lock = NSLock()
    private var value: Value?

    init(_ value: Value) {
        self.value = value
    }

    func take() -> Value? {
        lock.withLock { value.take() }
    }
}
