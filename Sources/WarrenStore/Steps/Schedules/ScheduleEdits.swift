import Warren
import WarrenSQL
import WarrenSupport

/// What people and programs do to schedules, in one transaction.
struct ScheduleEdits {
    let gate: Gate
    /// The only queues whose schedules the caller knows of, or none for all.
    var reach: [String] = []

    private var table: JobTable { gate.table }
    private var sql: Transaction { table.sql }
    private var schedules: ScheduleTable { ScheduleTable(sql: sql) }

    func set(_ schedule: Recurrence, in layout: QueueLayout) throws -> (
        schedule: StoredSchedule, isChanged: Bool
    ) {
        let known = try lock([schedule.name]).first.flatMap { $0.retiredAt == nil ? $0 : nil }
        if let known, !Self.reach(reach, has: known) {
            throw WarrenError(.forbidden, "a schedule of another queue has the name '\(schedule.name)'")
        }
        if let known, known.declaration != nil { throw Self.refusal(ofDeclared: known) }
        if let refusal = try prepare(layout, for: schedule) { throw WarrenError(.refused, refusal) }
        var row = known ?? new(schedule)
        let isChanged = row.replace(with: schedule, at: table.now) || known == nil
        if isChanged { try write([row]) }
        return (try schedules.snapshots(of: [row], at: table.now)[0], isChanged)
    }

    static func row(_ name: String, reach: [String], among rows: [ScheduleRow]) throws(WarrenError)
        -> ScheduleRow
    {
        guard let row = rows.first, row.retiredAt == nil, Self.reach(reach, has: row) else {
            throw WarrenError(.notFound, "there is no schedule '\(name)'")
        }
        return row
    }

    func apply(_ change: ScheduleChange, to name: String) throws -> (
        schedule: StoredSchedule, isChanged: Bool
    ) {
        var row = try Self.row(name, reach: reach, among: lock([name]))
        let isChanged = !(change == .pause && row.isPaused) && !(change == .resume && !row.isPaused)
        switch change {
        case .pause: row.isPaused = true
        case .resume where isChanged:
            row.isPaused = false
            row.timetable.skipAll(of: row.schedule, at: table.now, because: Timetable.Reason.paused)
        case .resume: break
        case .run: try DueSchedules(gate: gate).runNow(&row)
        case .remove:
            guard try !sql.exists("\(WorkerTable(sql: sql).living) AND process = \(row.declaration?.process)")
            else {
                throw Self.refusal(ofDeclared: row)
            }
            // A worker that still declares it must find it again.
            row.retiredAt = table.now
        }
        if change == .remove, row.declaration == nil {
            try sql.run("DELETE FROM warren_schedule WHERE name = \(name)")
        } else if isChanged {
            try write([row])
        }
        return (try schedules.snapshots(of: [row], at: table.now)[0], isChanged)
    }

    // MARK: Those that are written in programs

    /// The declared schedules that no other living worker vouches for, and on which this one may have to act.
    static func unvouched(for program: ProgramSchedules, of worker: WorkerName, in sql: Transaction) throws
        -> Set<String>
    {
        let own = Set(program.schedules.map(\.name))
        let rows = try sql.run(
            "SELECT name, declared_by, declared_with, retired_at FROM warren_schedule WHERE declared_by IS NOT NULL AND (retired_at IS NOT NULL OR (declared_by <> \(worker.process) AND declared_by NOT IN (\(WorkerTable(sql: sql).living))))"
        )
        return Set(
            try rows.compactMap { row in
                let name: String = try row["name"]
                let isKin = try !program.queues.isDisjoint(with: ScheduleRow.queues(in: row["declared_with"]))
                return try own.contains(name) || (isKin && row["retired_at", as: Int?.self] == nil)
                    ? name : nil
            })
    }

    /// Brings the store into line with a program, and returns what it did or could not do, by name.
    ///
    /// A program that `isNew` has its way at once. From then on it takes only what no living worker vouches for. So
    /// two versions never take turns, and the one that stays has the last word.
    func declare(_ program: ProgramSchedules, as worker: WorkerName, isNew: Bool, addingMissing: Bool) throws
        -> [(name: String, news: Result<String, WarrenError>)]
    {
        let own = Dictionary(program.schedules.map { ($0.name, $0) }) { $1 }
        var names = try Self.unvouched(for: program, of: worker, in: sql)
        if isNew || addingMissing {
            names.formUnion(
                try own.keys
                    + sql.column(
                        "SELECT name FROM warren_schedule WHERE declared_by = \(worker.process)",
                        of: String.self))
        }
        let known = Dictionary(try lock(Array(names)).map { ($0.schedule.name, $0) }) { $1 }
        let others = Set(try sql.column(WorkerTable(sql: sql).living, of: Int.self)).subtracting([
            worker.process
        ])
        var (rows, news) = ([ScheduleRow](), [(name: String, news: Result<String, WarrenError>)]())
        for name in names.sorted() {
            let isVouched =
                known[name].map {
                    $0.retiredAt == nil && $0.declaration.map { others.contains($0.process) } != false
                } == true
            guard let schedule = own[name] else {
                guard var row = known[name], row.retiredAt == nil, !isVouched else { continue }
                (row.retiredAt, row.isOrphaned) = (table.now, !program.handles(row.schedule))
                rows.append(row)
                news.append((name, .success("Retired the schedule")))
                continue
            }
            let isTaken = known[name].map { $0.declaration == nil } == true
            guard isNew || isTaken || !isVouched else { continue }
            let rival = known[name].flatMap { isVouched ? Self.rival($0, of: schedule, in: program) : nil }
            if let refusal = try isTaken
                ? "one that was set at run time has its name"
                : rival ?? prepare(QueueLayout(name: schedule.queue), for: schedule)
            {
                news.append((name, .failure(WarrenError(.refused, refusal))))
                continue
            }
            var row = known[name] ?? new(schedule)
            // An orphan catches up as after an outage.
            if row.retiredAt != nil, !row.isOrphaned {
                // It may have been retired only between one worker's end and another's next look.
                row.timetable.skipAll(
                    of: row.schedule,
                    at: table.now - max(row.schedule.options.catchUp.milliseconds, ScheduleTable.patience),
                    because: Timetable.Reason.retired)
            }
            let (isAdded, isChanged) = (
                known[name] == nil || row.retiredAt != nil, row.replace(with: schedule, at: table.now)
            )
            if isAdded || isChanged {
                news.append((name, .success(isAdded ? "Added the schedule" : "Changed the schedule")))
            }
            (row.declaration, row.retiredAt, row.isOrphaned) = ((worker.process, program.queues), nil, false)
            rows.append(row)
        }
        try write(rows)
        return news
    }

    /// A program that shares no queue with the row's is no new version of that.
    private static func rival(_ row: ScheduleRow, of schedule: Recurrence, in program: ProgramSchedules)
        -> String?
    {
        guard row.schedule.queue != schedule.queue,
            row.declaration?.queues.isDisjoint(with: program.queues) == true
        else { return nil }
        return
            "another running program has one of its name, for the queue '\(row.schedule.queue)'; rename either"
    }

    // MARK: Rows

    private static func reach(_ queues: [String], has row: ScheduleRow) -> Bool {
        queues.isEmpty || queues.contains(row.schedule.queue)
    }

    private static func refusal(ofDeclared row: ScheduleRow) -> WarrenError {
        WarrenError(
            .refused,
            "the schedule '\(row.schedule.name)' is written in a program; pause it, or change it there")
    }

    /// Gives the queue its record, and returns why it cannot have the schedule.
    private func prepare(_ layout: QueueLayout, for schedule: Recurrence) throws -> String? {
        try table.changeQueue(layout)
        let options = schedule.options
        guard try !table.tracks(layout), options.overlap != .allow || options.key ?? options.unique != nil
        else { return nil }
        return
            "the queue '\(layout.name)' is not tracked, so its schedules need the overlap 'allow', and can have no key"
    }

    private func new(_ schedule: Recurrence) -> ScheduleRow {
        var row = ScheduleRow(schedule)
        row.timetable.begin(schedule, replacing: nil, at: table.now)
        return row
    }

    private func lock(_ names: [String]) throws -> [ScheduleRow] {
        try table.lock(names.map(Lock.schedule), in: [])
        return try names.sorted().chunks(of: Step.rows).flatMap {
            try schedules.load(
                where: "name \(sql.dialect.isAny(of: $0)) ORDER BY name \(sql.dialect.forUpdate)")
        }
    }

    private func write(_ rows: [ScheduleRow]) throws {
        try schedules.write(rows)
        table.noteDue(at: rows.compactMap(\.dueAt).min() ?? .max)
    }
}
