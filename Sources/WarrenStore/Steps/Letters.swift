import Warren
import WarrenAMQP
import WarrenSQL
import WarrenSupport

/// The dead letters that a tracked queue has in the broker: those from before it was tracked, those of schema 1, and
/// the messages that the broker has dropped by itself. A job's row speaks for it, so each letter gets one or goes.
enum Letters {
    /// For each letter, whether its job has a row.
    static func areKnown(_ letters: [DeadLetter], store: Int, _ search: JobSearch) throws -> [Bool] {
        let rows = Dictionary(grouping: try search.rows(ids: letters.compactMap(\.message.id))) {
            ScopedName($0.id)
        }
        return try letters.map {
            try search.row(of: $0.message, in: $0.queue, store: store, among: rows) != nil
        }
    }

    static func adopt(_ letters: [DeadLetter], store: Int, through gate: Gate) throws {
        let unknown = zip(letters, try areKnown(letters, store: store, gate.table.search)).filter { !$1 }.map(
            \.0)
        let jobs = try unknown.map { letter in
            var job = NewJob(letter.message.envelope.fresh(), to: try gate.table.queue(letter.queue).layout)
            job.placement = job.placement.lasting.flaw == nil ? job.placement.lasting : Placement()
            return job
        }
        let intake = Intake(gate)
        try intake.prepare(for: jobs)
        for (letter, job) in zip(unknown, jobs) {
            if let row = intake.job(job.id, in: letter.queue),
                try gate.table.search.job(row, matches: job.envelope)
            {
                continue
            }
            let row = try intake.bringBack(job).row
            guard row.uid == job.uid else { continue }
            let failedAt = min(max(letter.failedAt?.millisecondsSince1970 ?? .max, 0), gate.now)
            (row.attempts, row.worker, row.startedAt, row.endedAt) = (
                letter.attempts, letter.worker, failedAt, failedAt
            )
            if letter.worker != nil { row.noteRun("failed", error: letter.error, at: failedAt) }
            try gate.end(row, as: .dead, error: letter.error)
        }
        try intake.finish()
    }
}
