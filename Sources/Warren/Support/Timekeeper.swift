import Foundation
import WarrenAMQP

/// The source of time for every wait in a worker or publisher, so that tests can replace it.
package protocol Timekeeper: Sendable {
    var date: Date { get }
    /// Time since some fixed moment. It never goes back.
    var uptime: Duration { get }
    /// Calls `action` after `delay`, never inside this call. The action must not block.
    func schedule(after delay: Duration, _ action: @escaping @Sendable () -> Void) -> Alarm
}

/// An action that a ``Timekeeper`` will call.
package struct Alarm: Sendable {
    package let cancel: @Sendable () -> Void

    package init(cancel: @escaping @Sendable () -> Void) {
        self.cancel = cancel
    }
}

extension Timekeeper {
    /// Returns `false`, at once, if the task is cancelled.
    @discardableResult
    package func sleep(for duration: Duration) async -> Bool {
        await Watched((), clock: self).wait(timeout: duration) { _ in false }
        return !Task.isCancelled
    }
}

struct SystemTime: Timekeeper {
    /// A serial queue gets a thread even when blocked code has used up Dispatch's pool.
    private static let queue = DispatchQueue(label: "warren.timers")

    var date: Date { Date() }

    /// `ContinuousClock` takes several times as long to read.
    var uptime: Duration {
        var time = timespec()
        clock_gettime(CLOCK_MONOTONIC, &time)
        return Duration(time)
    }

    func schedule(after delay: Duration, _ action: @escaping @Sendable () -> Void) -> Alarm {
        // Dispatch sources are thread-safe. This one keeps itself alive until it is cancelled.
        nonisolated(unsafe) let timer = DispatchSource.makeTimerSource(flags: .strict, queue: Self.queue)
        timer.setEventHandler {
            timer.cancel()
            action()
        }
        timer.schedule(deadline: .after(delay), leeway: .milliseconds(1))
        timer.activate()
        return Alarm { timer.cancel() }
    }
}
