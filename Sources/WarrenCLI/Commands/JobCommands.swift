import Foundation
import Warren
import WarrenSupport

extension Command {
    private static let filters = [
        Flag("queue", "QUEUE", "Only jobs of this queue."),
        Flag("state", "STATE", "Only jobs in this state, or in any of a list such as dead,retrying."),
        Flag("job", "NAME", "Only jobs of this name."),
        Flag("key", "KEY", "Only jobs with this key."),
        Flag("group", "ID", "Only jobs of this group."),
        Flag("since", "WHEN", "Only jobs published since then, such as 2h or 2030-01-31T08:00:00Z."),
        Flag("until", "WHEN", "Only jobs published before then."),
        .json,
    ]
    private static let whichQueue = Flag("queue", "QUEUE", "The job's queue, if its id is used in several.")
    private static let asksFirst = "With no ID it says how many jobs match, and asks first."

    static let jobs = [
        Command(
            name: "jobs list", summary: "List the jobs that a store tracks, the newest first.",
            operands: ["[ID]"],
            details: "The states are \(JobState.allCases.map(\.rawValue).joined(separator: ", ")).",
            flags: filters + [
                Flag("limit", "N", "The most jobs to show, or 'all'. Default: 100."),
                Flag("after", "CURSOR", "Go on where an earlier list ended."),
            ],
            examples: [
                "warren jobs list --state retrying", "warren jobs list --queue mail --since 1h --json",
            ],
            run: { try await JobCommand($0).list() }),
        Command(
            name: "jobs count", summary: "Count tracked jobs by state, which shows a group's progress.",
            operands: [],
            flags: filters, examples: ["warren jobs count --group import-42"],
            run: { try await JobCommand($0).count() }),
        Command(
            name: "jobs show", summary: "Show where a job is, with its runs and result.", operands: ["ID"],
            flags: [whichQueue, .json], examples: ["warren jobs show 42"],
            run: { try await JobCommand($0).show() }),
        Command(
            name: "jobs wait", summary: "Wait for a job, and print its result.", operands: ["ID"],
            details: "It exits with 1 if the job ends in any other way than success, or not in time.",
            flags: [whichQueue, Flag("timeout", "DURATION", "How long to wait. Default: 5m."), .json],
            examples: ["warren jobs wait 42 --timeout 30s"], run: { try await JobCommand($0).wait() }),
        Command(
            name: "jobs cancel", summary: "Cancel unfinished jobs, running ones too.", operands: ["[ID]"],
            details: asksFirst,
            flags: filters + [.yes],
            examples: ["warren jobs cancel 42", "warren jobs cancel --group import-42 --yes"],
            run: { arguments in
                try await JobCommand(arguments).change(
                    ("Cancel", "Cancelled", "cancelled"), in: JobState.unfinished
                ) { try await $0.cancel(matching: $1) }
            }),
        Command(
            name: "jobs run", summary: "Run delayed or retrying jobs now.", operands: ["[ID]"],
            details: asksFirst,
            flags: filters + [.yes],
            examples: ["warren jobs run 42", "warren jobs run --state retrying --queue mail"],
            run: { arguments in
                try await JobCommand(arguments).change(
                    ("End the wait of", "Ended the wait of", "released"), in: [.waiting, .retrying]
                ) {
                    try await $0.runNow(matching: $1)
                }
            }),
        Command(
            name: "jobs retry", summary: "Replay dead jobs, with their attempts reset.", operands: ["[ID]"],
            details: asksFirst,
            flags: filters + [.yes], examples: ["warren jobs retry --group import-42"],
            run: { arguments in
                try await JobCommand(arguments).change(("Retry", "Retried", "retried"), in: [.dead]) {
                    try await $0.retry(matching: $1)
                }
            }),
    ]
}

private struct JobCommand: Sendable {
    private let arguments: Arguments
    private let jobs: Jobs
    private let query: JobQuery

    private var id: String { query.id ?? "" }

    init(_ arguments: Arguments) throws(WarrenError) {
        var query = try JobQuery { arguments[$0] }
        query.id = arguments.operands.first
        (self.arguments, self.query, jobs) = (arguments, query, try Jobs(arguments.publisherSettings))
    }

    func list() async throws {
        let limit =
            arguments["limit"]?.text == "all"
            ? .max : try arguments["limit"]?.integer(in: 1...1_000_000_000) ?? 100
        var (count, next) = (0, arguments["after"]?.text)
        repeat {
            let page = try await jobs.list(matching: query, limit: limit - count, after: next)
            if arguments.has("json") {
                Console.print(
                    page.jobs.enumerated().map { (count + $0 == 0 ? "[" : ",\n") + $1.json.jsonText }
                        .joined(), terminator: "")
            } else if !page.jobs.isEmpty {
                Console.print(
                    JobPrinter.table(page.jobs, width: Screen.size?.width).dropFirst(count == 0 ? 0 : 1)
                        .joined(separator: "\n"))
            }
            (count, next) = (count + page.jobs.count, page.next)
        } while next != nil && count < limit
        if arguments.has("json") { Console.print(count == 0 ? "[]" : "]") }
        if count == 0 { Console.note("No \(query == JobQuery() ? "" : "matching ")jobs.") }
        if let next { Console.note("There are more. For the next page, add: --after \(next)") }
    }

    func count() async throws {
        let counts = try await jobs.counts(matching: query)
        Console.print(arguments.has("json") ? counts.json.jsonText : JobPrinter.summary(counts))
    }

    func show() async throws {
        let job = try await jobs.job(id, in: query.queue)
        Console.print(
            arguments.has("json") ? job.json.jsonText : JobPrinter.details(job).joined(separator: "\n"))
    }

    func wait() async throws {
        let job = try await jobs.wait(
            for: id, in: query.queue, timeout: arguments["timeout"]?.duration() ?? .seconds(300))
        if arguments.has("json") {
            Console.print(job.json.jsonText)
        } else {
            Console.print(reply: job.result?.body ?? Data())
        }
        guard job.state == .succeeded else {
            throw Failure.failed("the job is \(job.state.rawValue)" + (job.error.map { ": \($0)" } ?? ""))
        }
        if let error = job.error { throw Failure.failed(error) }
    }

    func change(
        _ verb: (asking: String, done: String, json: String), in states: [JobState],
        _ action: (Jobs, JobQuery) async throws -> Int
    ) async throws {
        try query.requireFilter()
        var query = query
        if query.id != nil {
            query.queue = try await jobs.job(id, in: query.queue).queue
        } else if !arguments.has("yes") {
            // More can arrive while the question stands.
            let bound = try await jobs.presentBound()
            if query.group == nil { query.until = query.until ?? bound }
            let counts = try await jobs.counts(matching: query)
            let count = states.map { counts[$0] }.reduce(0, +)
            if count > 0 {
                try Console.confirm("\(verb.asking) \(count.counting("job"))?", orElse: "no job was changed")
            }
        }
        let count = try await action(jobs, query)
        if count == 0, query.id != nil {
            let job = try await jobs.job(id, in: query.queue)
            throw Failure.failed("the job is \(JobPrinter.state(of: job)), so nothing was changed")
        }
        Console.print(
            arguments.has("json") ? [verb.json: count].jsonText : "\(verb.done) \(count.counting("job"))")
    }
}
