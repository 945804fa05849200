import Foundation
import WarrenSupport

/// What waits in a store and why, as `status`, the metrics and the dashboard show it.
package struct StoreStatus: Sendable {
    package enum Reason: String, CaseIterable, Sendable {
        case time, jobs, key, rate, concurrency, sleep, signal, children
    }

    package struct Queue: Sendable {
        package var name: String
        package var isTracked: Bool
        package var limits: QueueLimits
        package var heldUntil: Date?
        package var waiting: [Reason: Int] = [:]
        package var retrying = 0
        /// The jobs that a relay should have dealt with by now.
        package var overdue = 0
        /// The jobs that the broker has not confirmed.
        package var unsent = 0
        package var dead = 0
        package var overdueSchedules = 0
        package var skippingSchedules = 0
        /// When its workers last sent a lost message again, if that was lately.
        package var resentAt: Date?

        package init(name: String, isTracked: Bool, limits: QueueLimits, heldUntil: Date?) {
            (self.name, self.isTracked, self.limits, self.heldUntil) = (name, isTracked, limits, heldUntil)
        }

        package var allWaiting: Int { waiting.values.reduce(0, +) }
    }

    package struct Key: Sendable {
        package var queue: String
        package var key: String
        package var waiting: Int
        /// The jobs that count against its concurrency, and of those the dead ones.
        package var active: Int
        package var dead: Int

        package init(queue: String, key: String, waiting: Int, active: Int, dead: Int) {
            (self.queue, self.key, self.waiting, self.active, self.dead) = (queue, key, waiting, active, dead)
        }
    }

    package struct Group: Sendable {
        package var id: String
        package var counts: JobCounts

        package init(id: String, counts: JobCounts) {
            (self.id, self.counts) = (id, counts)
        }
    }

    package var description: String
    /// Why the store cannot be read. Nothing else is known then.
    package var outage: String?
    /// The store's id, if this process has read it.
    package var id: Int?
    package var queues: [Queue] = []
    /// Those with the longest lines.
    package var keys: [Key] = []
    /// The first few that have unfinished members.
    package var groups: [Group] = []
    package var presences: [Presence] = []
    package var outbox = 0
    package var rejectedOutbox = 0

    package init(description: String, outage: String? = nil) {
        (self.description, self.outage) = (description, outage)
    }

    package subscript(queue name: String) -> Queue? { queues.first { $0.name == name } }
}

extension StoreStatus {
    /// No key or group is a label, since there is no end to them.
    var metrics: [Metric] {
        let tracked = queues.filter(\.isTracked)
        func each(_ value: (Queue) -> Int) -> [([String: String], Int)] {
            tracked.map { (["queue": $0.name], value($0)) }
        }
        return [
            Metric("warren_store_up", .gauge, "1 while the store answers.", [([:], outage == nil ? 1 : 0)]),
            Metric(
                "warren_store_waiting_jobs", .gauge, "Jobs that wait in the store, by what they wait for.",
                tracked.flatMap { queue in
                    Reason.allCases.map {
                        (["queue": queue.name, "reason": $0.rawValue], queue.waiting[$0] ?? 0)
                    }
                }),
            Metric(
                "warren_store_retrying_jobs", .gauge, "Jobs that wait in the store for their next attempt.",
                each(\.retrying)),
            Metric(
                "warren_store_overdue_jobs", .gauge, "Jobs that are due, and that no worker has relayed.",
                each(\.overdue)),
            Metric(
                "warren_store_unsent_jobs", .gauge, "Ready jobs that the broker has not confirmed.",
                each(\.unsent)),
            Metric(
                "warren_store_losing_messages", .gauge,
                "1 for 10 minutes after a lost message was sent again.",
                each { $0.resentAt == nil ? 0 : 1 }),
            Metric(
                "warren_store_overdue_schedules", .gauge,
                "Schedules that are due, and that no worker has taken.",
                queues.map { (["queue": $0.name], $0.overdueSchedules) }),
            Metric(
                "warren_store_skipping_schedules", .gauge,
                "Schedules whose last three occurrences or more were skipped.",
                queues.map { (["queue": $0.name], $0.skippingSchedules) }),
            Metric(
                "warren_store_outbox_rows", .gauge, "Rows of the outbox that wait for a relay.",
                outage == nil ? [([:], outbox)] : []),
            Metric(
                "warren_store_rejected_outbox_rows", .gauge, "Rows of the outbox that cannot become jobs.",
                outage == nil ? [([:], rejectedOutbox)] : []),
        ]
    }
}
