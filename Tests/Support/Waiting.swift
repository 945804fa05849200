import Foundation

package struct TimedOut: Error, CustomStringConvertible {
    package let description: String
}

/// Waits until `condition` holds. The timeout only turns a hang into a failure.
package func eventually(
    timeout: Duration = .seconds(60), file: String = #fileID, line: Int = #line,
    _ condition: () async throws -> Bool
) async throws {
    try await eventually(is: true, timeout: timeout, file: file, line: line, condition)
}

/// Waits until `value` gives `expected`, and on a timeout says what it gave.
package func eventually<Value: Equatable>(
    is expected: Value, timeout: Duration = .seconds(60), file: String = #fileID, line: Int = #line,
    _ value: () async throws -> Value
) async throws {
    let deadline = ContinuousClock.now + timeout
    var (pause, start) = (Duration.milliseconds(1), ContinuousClock.now)
    while case let actual = try await value(), actual != expected {
        guard ContinuousClock.now < deadline else {
            throw TimedOut(description: "\(file):\(line): still \(actual), and not \(expected)")
        }
        // A costly look is taken less often, so that it leaves the processors to what it waits for.
        let longest = min(max(start.duration(to: .now) * 3, .milliseconds(30)), .milliseconds(500))
        try await Task.sleep(for: pause)
        (pause, start) = (min(pause * 2, longest), .now)
    }
}

/// A value that any thread may read and change.
package final class Shared<Value>: @unchecked Sendable {
    private let lock = NSLock()
    private var stored: Value

    package init(_ value: Value) { stored = value }

    package var value: Value { lock.withLock { stored } }

    @discardableResult
    package func update<Result>(_ change: (inout Value) -> Result) -> Result {
        lock.withLock { change(&stored) }
    }

    package func append<Element>(_ element: Element) where Value == [Element] {
        update { $0.append(element) }
    }
}

/// Holds tasks and threads back until it is opened.
package final class Gate: Sendable {
    private let group = DispatchGroup()
    private let hasOpened = Shared(false)

    package init() { group.enter() }
    deinit { open() }

    package var isOpen: Bool { hasOpened.value }

    package func open() {
        let wasOpen = hasOpened.update { isOpen in
            defer { isOpen = true }
            return isOpen
        }
        if !wasOpen { group.leave() }
    }

    /// Throws if the task is cancelled.
    package func wait() async throws { try await eventually(timeout: .seconds(600)) { isOpen } }

    package func waitIgnoringCancellation() async {
        await withCheckedContinuation { continuation in
            group.notify(queue: .global()) { continuation.resume() }
        }
    }

    package func block() { group.wait() }
}

/// Counts how many pieces of work overlap.
package final class Overlap: Sendable {
    private let counts = Shared((now: 0, peak: 0, total: 0))

    package init() {}

    package var now: Int { counts.value.now }
    package var peak: Int { counts.value.peak }
    package var total: Int { counts.value.total }

    package func enter() { counts.update { $0 = ($0.now + 1, max($0.peak, $0.now + 1), $0.total + 1) } }
    package func leave() { counts.update { $0.now -= 1 } }
    package func resetPeak() { counts.update { $0.peak = $0.now } }

    package func during(_ body: () async throws -> Void) async rethrows {
        enter()
        defer { leave() }
        try await body()
    }
}

package struct Oops: Error, Equatable, CustomStringConvertible {
    package let description: String
    package init(_ description: String = "oops") { self.description = description }
}
