extension FleetStatus {
    /// What no worker can report: the broker's own counts, which are there when the workers are not.
    package var metrics: [Metric] {
        func each(_ value: (Queue) -> Int?) -> [([String: String], Int)] {
            queues.compactMap { queue in value(queue).map { (["queue": queue.name], $0) } }
        }
        return [
            Metric("warren_broker_up", .gauge, "1 while the broker answers.", [([:], outage == nil ? 1 : 0)]),
            Metric(
                "warren_broker_alarm", .gauge, "1 during a memory or disk alarm.",
                [([:], alarm == nil ? 0 : 1)]),
            Metric(
                "warren_delayed_jobs", .gauge, "Jobs that wait for a time or a retry.",
                outage == nil ? [([:], delayed)] : []),
            Metric(
                "warren_orphaned_jobs", .gauge, "Delayed jobs that found no queue when they came due.",
                outage == nil ? [([:], orphans)] : []),
            Metric(
                "warren_blocked_delay_queues", .gauge,
                "Delay queues from which jobs that are due cannot leave.",
                outage == nil ? [([:], blockedDelays?.count ?? 0)] : []),
            Metric("warren_ready_jobs", .gauge, "Jobs that wait for a worker.", each(\.ready)),
            Metric(
                "warren_suspect_jobs", .gauge, "Jobs that wait for a worker in the queue of suspects.",
                each { $0.ready == nil ? nil : $0.suspects }),
            Metric(
                "warren_dead_letters", .gauge, "Jobs that have failed for good, in the broker or the store.",
                each(\.dead)),
            Metric(
                "warren_lasting_pause", .gauge, "1 while the queue has a lasting pause.",
                each { $0.hasLastingPause ? 1 : 0 }),
            Metric("warren_workers", .gauge, "Workers that report for the queue.", each(\.work.workers)),
        ] + (store?.metrics ?? [])
    }
}
