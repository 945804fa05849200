import WarrenSQL
import WarrenSupport

/// Keeps the store and a worker's running jobs in step: it cancels those that somebody has cancelled, and writes their progress.
struct RunWatch {
    let store: Store
    let consumers: [QueueConsumer]
    let runtime: any Runtime

    /// Runs until the task is cancelled.
    func run() async {
        var written: [Int: Int] = [:]
        while await runtime.sleep(for: JobTable.pollInterval) {
            await cancelWhatIsCancelled()
            let progress = runs.compactMap { run in
                run.job.fractionCompleted.map { (claim: run.claim, thousandths: Int($0 * 1000)) }
            }
            let changed = progress.filter { written[$0.claim.token] != $0.thousandths }
            let missed = changed.isEmpty ? [] : (try? await write(changed)) ?? Set(changed.map(\.claim.seq))
            written = Dictionary(
                progress.filter { !missed.contains($0.claim.seq) }.map { ($0.claim.token, $0.thousandths) },
                uniquingKeysWith: max)
        }
    }

    /// Returns whether it found any that it had not cancelled before.
    @discardableResult
    func cancelWhatIsCancelled() async -> Bool {
        let runs = runs.filter { !$0.job.isCancelled }
        guard !runs.isEmpty,
            let cancelled = try? await store.read({
                Set(
                    try $0.column("SELECT uid FROM warren_jobs WHERE cancel_reason IS NOT NULL", of: Int.self)
                )
            })
        else { return false }
        let found = runs.filter { cancelled.contains($0.claim.uid) }
        for run in found { run.consumer.executor.cancel(run.job, because: .store) }
        return !found.isEmpty
    }

    private var runs: [(consumer: QueueConsumer, job: JobOperation, claim: Claim)] {
        consumers.flatMap { consumer in
            consumer.read { $0.runningJobs }.compactMap { job in job.claim.map { (consumer, job, $0) } }
        }
    }

    /// Returns the rows that it left out, so as not to wait for their locks.
    private func write(_ progress: [(claim: Claim, thousandths: Int)]) async throws(WarrenError) -> Set<Int> {
        try await store.write { sql in
            let numbers = progress.map(\.claim.seq)
            let free = Set(
                try numbers.chunks(of: JobTable.step).flatMap {
                    try sql.column(
                        "SELECT seq FROM warren_jobs WHERE seq \(sql.dialect.isAny(of: $0)) \(sql.dialect.unlessLocked)",
                        of: Int.self)
                })
            try sql.run(
                with: "job, run, thousandths",
                progress.filter { free.contains($0.claim.seq) }.map {
                    [$0.claim.seq.sql, $0.claim.token.sql, $0.thousandths.sql]
                },
                "UPDATE warren_jobs SET progress = v.thousandths FROM v WHERE seq = v.job AND token = v.run AND ended_at IS NULL"
            )
            return Set(numbers).subtracting(free)
        }
    }
}
