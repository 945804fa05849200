import WarrenSupport

extension FleetStatus {
    /// What `warren status --json` prints, and with the history and any outage, what the dashboard's page reads.
    package var json: JSONMembers {
        [
            "time": date, "alarm": alarm, "delayed": delayed, "orphans": orphans,
            "blocked_delays": blockedDelays, "listing_gap": listingGap, "unseen_stores": unseenStores,
            "queues": queues.map(\.json),
            "workers": workers.map(\.json), "jobs": jobs.map(\.json),
        ] + (outage.map { ["outage": $0] } ?? [:]) + (store.map { ["store": $0.json] } ?? [:])
    }
}

extension FleetStatus.Work {
    fileprivate var json: JSONMembers {
        [
            "slots": slots, "running": running, "stuck": stuck, "acks": acks, "failures": failures,
            "snoozes": snoozes, "retrying": retrying,
            "acks_per_second": acksPerSecond.forOutput, "failures_per_second": failuresPerSecond.forOutput,
            "p50_seconds": p50?.forOutput, "p99_seconds": p99?.forOutput,
        ]
    }
}

extension FleetStatus.Queue {
    fileprivate var json: JSONMembers {
        let points = history.map { point in
            point.map { [$0.acksPerSecond.forOutput, $0.failuresPerSecond.forOutput, Double($0.ready)] }
        }
        let own: JSONMembers = [
            "name": name, "state": state.rawValue, "needs_attention": needsAttention, "ready": ready,
            "lasting_pause": hasLastingPause, "pause_ignored": isPauseIgnored,
            "suspects": suspects, "dead_letters": dead, "workers": work.workers,
            "drain_seconds": drain?.forOutput, "errors": errors.map(\.json),
        ]
        return own + work.json + (points.isEmpty ? [:] : ["history": points])
    }
}

extension FleetStatus.Worker {
    fileprivate var json: JSONMembers {
        work.json + [
            "id": id, "host": host, "queue": queue, "state": state.rawValue,
            "needs_attention": state.needsAttention, "remote_control": acceptsCommands,
            "automatic_limit": automaticLimit.map { [$0.lowerBound, $0.upperBound] },
            "limit_reason": limitReason,
        ]
    }
}

extension FleetStatus.Job {
    fileprivate var json: JSONMembers {
        [
            "id": id, "job": name, "queue": queue, "worker": worker, "attempt": attempt,
            "seconds": seconds.forOutput, "progress": progress?.forOutput,
        ]
    }
}

extension Double {
    /// Rounded to two decimals, or to six below 1.
    fileprivate var forOutput: Double {
        let scale = self < 1 ? 1e6 : 1e2
        return (self * scale).rounded() / scale
    }
}
