import Foundation
import Warren
import WarrenAMQP

/// The time that a ``TestBroker`` and its workers see. It stands still until a test moves it.
public final class ManualClock: Sendable {
    private struct State {
        var uptime = Duration.zero
        var alarms: [Int: (time: Duration, action: @Sendable () -> Void)] = [:]
        var lastAlarm = 0
    }

    private let start: Date
    private let state = Locked(State())

    init(start: Date) {
        self.start = start
    }

    /// The present time.
    public var now: Date { start + uptime.inSeconds }

    /// Moves time on, and sets off the timeouts and delays that come due, without waiting for any job.
    public func advance(by duration: Duration) {
        let end = uptime + min(max(duration, .zero), .century)
        while let action = state.withLock({ Self.takeAlarm(until: end, from: &$0) }) { action() }
    }

    private static func takeAlarm(until end: Duration, from state: inout State) -> (@Sendable () -> Void)? {
        guard
            let (number, alarm) = state.alarms.min(by: { ($0.value.time, $0.key) < ($1.value.time, $1.key) }),
            alarm.time <= end
        else {
            state.uptime = max(state.uptime, end)
            return nil
        }
        state.alarms[number] = nil
        state.uptime = max(state.uptime, alarm.time)
        return alarm.action
    }
}

extension ManualClock: Timekeeper {
    package var date: Date { now }
    package var uptime: Duration { state.withLock { $0.uptime } }

    package func schedule(after delay: Duration, _ action: @escaping @Sendable () -> Void) -> Alarm {
        guard delay > .zero else {
            DispatchQueue.global().async(execute: action)
            return Alarm {}
        }
        let number = state.withLock { state in
            state.lastAlarm += 1
            state.alarms[state.lastAlarm] = (state.uptime + min(delay, .century), action)
            return state.lastAlarm
        }
        return Alarm { [state] in _ = state.withLock { $0.alarms.removeValue(forKey: number) } }
    }
}
