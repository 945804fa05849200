import Warren
import WarrenSQL
import WarrenSupport

/// Keeps the store and a worker's running jobs in step: it cancels those that somebody has cancelled, and writes their progress.
struct RunWatch {
    private static let interval = Duration.milliseconds(250)

    let store: SQLStore
    let queues: @Sendable () -> [any ServedQueue]
    let runtime: any Runtime

    /// Runs until the task is cancelled.
    func run() async {
        var written: [Int: Int] = [:]
        while await runtime.sleep(for: Self.interval) {
            await cancelWhatIsCancelled()
            let progress = runs.compactMap { run in
                run.job.fractionCompleted.map { (claim: run.claim, thousandths: Int($0 * 1000)) }
            }
            let changed = progress.filter { written[$0.claim.token] != $0.thousandths }
            let saved = changed.isEmpty ? [] : (try? await write(changed)) ?? []
            written = Dictionary(
                progress.filter {
                    saved.contains($0.claim.token) || written[$0.claim.token] == $0.thousandths
                }.map { ($0.claim.token, $0.thousandths) },
                uniquingKeysWith: max)
        }
    }

    /// Returns whether it found any that it had not cancelled before.
    @discardableResult
    func cancelWhatIsCancelled() async -> Bool {
        let runs = runs.filter { !$0.job.wasAskedToCancel }
        let query: SQL = "SELECT uid, step_cancel FROM warren_job WHERE cancel_reason IS NOT NULL"
        guard !runs.isEmpty,
            let cancels: [(uid: Int, isAtOnce: Bool)] = try? await store.read({
                try $0.map(query) { try ($0["uid"], $0["step_cancel", as: StepHistory.Cancel?.self] == nil) }
            })
        else { return false }
        let isAtOnce = Dictionary(cancels) { $1 }
        // A compensation hears of the cancel when it is recorded.
        let found = runs.filter { run in
            isAtOnce[run.claim.uid].map { $0 || !run.job.mayBeCompensating } == true
        }
        for run in found { run.job.cancelForGood() }
        return !found.isEmpty
    }

    private var runs: [(job: any DeliveredJob, claim: Claim)] {
        queues().flatMap(\.runningJobs).compactMap { job in job.claim.map { (job, $0) } }
    }

    /// Returns the tokens of the runs that it wrote. It leaves out a row that is locked, so as not to wait.
    private func write(_ progress: [(claim: Claim, thousandths: Int)]) async throws(WarrenError) -> Set<Int> {
        try await store.write { sql in
            let free: SQL = "SELECT seq FROM v JOIN warren_job ON seq = v.job \(sql.dialect.unlessLocked)"
            let rows = try sql.run(
                with: "job, run, thousandths",
                progress.map { [$0.claim.seq.sql, $0.claim.token.sql, $0.thousandths.sql] },
                """
                UPDATE warren_job SET progress = v.thousandths FROM v
                WHERE seq = v.job AND token = v.run AND ended_at IS NULL AND seq + 0 \(sql.dialect.isAny(in: free)) RETURNING token
                """)
            return Set(try rows.map { try $0["token"] })
        }
    }
}
