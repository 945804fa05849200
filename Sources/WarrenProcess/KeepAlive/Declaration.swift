import Warren
import WarrenSupport

/// What a program says of itself when it is ready.
struct Declaration: Decodable, Sendable {
    private enum Name: String, CodingKey { case concurrency, jobs, queues, policies, celery }

    private struct Policy: Decodable {
        enum CodingKeys: String, CodingKey {
            case attempts
            case backoff = "backoff_ms"
            case maxBackoff = "max_backoff_ms"
            case timeout = "timeout_ms"
        }

        let attempts: Int?
        let backoff, maxBackoff, timeout: Double?
    }

    static let mostQueues = 1000

    /// How many jobs one process runs at once.
    let concurrency: Int
    /// The names that it has handlers for, or `nil` for all.
    let jobs: Set<String>?
    let queues: [String]
    let policies: [String: JobPolicy]
    let appTasks: [String: AppTask]
    /// Its `schedules` as they stand in its line.
    var scheduleList: RawJSON?

    func hasSameSchedules(as other: Declaration) -> Bool {
        queues == other.queues && scheduleList?.bytes == other.scheduleList?.bytes
    }

    var schedules: ProgramSchedules {
        get throws(WarrenError) {
            let known = SetSchedule.fields.byJSONName
            guard let list = scheduleList.map({ $0.elements(atMost: Recurrence.mostInProgram) }) ?? [] else {
                throw WarrenError(.invalidSetting, "a program's 'schedules' must be an array of up to 1,000")
            }
            let schedules = try list.map { json throws(WarrenError) in
                var fields = Fields(spelling: Field.jsonName)
                do throws(WarrenError) {
                    try fields.add(members: json, of: known, refusingNull: false)
                    return try SetSchedule(fields).schedule
                } catch {
                    throw WarrenError(
                        error.code,
                        "the program's schedule '\(json.members?["name"]?.string?.shortened(to: 200) ?? "")': \(error)"
                    )
                }
            }
            return try ProgramSchedules(schedules, queues: Set(queues)) { schedule in
                queues.contains(schedule.queue) && jobs?.contains(schedule.message.name ?? "") != false
            }
        }
    }

    init(from decoder: any Decoder) throws {
        let line = try decoder.container(keyedBy: Name.self)
        concurrency = min(try line.decodeIfPresent(Int.self, forKey: .concurrency) ?? 1, Int(UInt16.max))
        guard concurrency >= 1 else { throw ProtocolError("the concurrency must be at least 1") }
        jobs = try line.decodeIfPresent(Set<String>.self, forKey: .jobs)
        queues = try line.decodeIfPresent(Set<String>.self, forKey: .queues)?.sorted() ?? []
        guard queues.count <= Self.mostQueues else { throw ProtocolError("it names more than 1,000 queues") }
        policies =
            try line.decodeIfPresent([String: Policy].self, forKey: .policies)?.mapValues { given in
                guard given.attempts ?? 1 >= 1, given.timeout ?? 1 > 0 else {
                    throw ProtocolError("a job's attempts and timeout must be above 0")
                }
                var policy = JobPolicy()
                (policy.attempts, policy.timeout) = (
                    given.attempts, given.timeout.map(Duration.init(ofProgram:))
                )
                policy.backoff = given.backoff.map(Duration.init(ofProgram:))
                policy.maxBackoff = given.maxBackoff.map(Duration.init(ofProgram:))
                return policy
            } ?? [:]
        appTasks =
            try line.decodeIfPresent([String: Double].self, forKey: .celery)?.mapValues {
                AppTask(interval: $0 > 0 ? .seconds(min(1 / $0, 86_400)) : nil)
            } ?? [:]
    }
}

extension Duration {
    /// A program can write any number of milliseconds.
    init(ofProgram milliseconds: Double) {
        self = .milliseconds(min(max(milliseconds, 0), Double(Duration.century.milliseconds)))
    }
}
