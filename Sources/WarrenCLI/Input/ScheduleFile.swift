import Foundation
import Warren
import WarrenSupport

/// Reads a crontab whose lines are `WHEN QUEUE JOB [JSON]`.
struct ScheduleFile {
    struct Entry {
        let line: Int
        let schedule: Schedule
        let zone: ZoneRules
        let queue: String
        let message: Message
    }

    private static let largest = 16 << 20

    let name: String
    private(set) var entries: [Entry] = []
    private var zone = "UTC"

    init(name: String, source: @escaping TextScanner.Source) throws {
        self.name = name
        var size = 0
        var reader = LineReader(
            scanner: TextScanner(name: name) {
                let bytes = try source()
                size += bytes.count
                guard size <= Self.largest else { throw Failure.failed("\(name) is larger than 16 MiB") }
                return bytes
            })
        while let text = try reader.next() {
            let line = String(decoding: text, as: UTF8.self)
            do {
                try read(line, on: reader.line)
            } catch  where Self.beginsWithSeconds(line) {
                let reason =
                    "this has six fields, and cron has five fields; leave out the seconds, or use @every"
                throw failure(WarrenError(.invalidSetting, reason), on: reader.line)
            } catch let error as WarrenError {
                throw failure(error, on: reader.line)
            }
        }
        guard !entries.isEmpty else {
            throw Failure.failed("\(name) has no schedule; a line reads WHEN QUEUE JOB [JSON]")
        }
    }

    func failure(_ error: WarrenError, on line: Int) -> Failure {
        .failed("\(name), line \(line): \(error)")
    }

    /// Whether a line would be right without its first field.
    private static func beginsWithSeconds(_ line: String) -> Bool {
        let words = line.split(maxSplits: 8, whereSeparator: \.isWhitespace)
        return words.count >= 8 && (try? Schedule(words[1...5].joined(separator: " "))) != nil
    }

    private mutating func read(_ text: String, on line: Int) throws {
        var rest = text.unicodeScalars.drop(while: \.properties.isWhitespace)
        func word() -> String? {
            let word = rest.prefix { !$0.properties.isWhitespace }
            guard !word.isEmpty, word.first != "#" else { return nil }
            rest = rest[word.endIndex...].drop(while: \.properties.isWhitespace)
            return String(word)
        }
        if rest.first?.properties.isAlphabetic == true, let equals = rest.firstIndex(of: "=") {
            return try set(
                String(rest[..<equals]), to: String(rest[equals...].dropFirst().prefix { $0 != "#" }))
        }
        guard let first = word() else { return }
        let more = first.lowercased() == "@every" ? 1 : first.hasPrefix("@") ? 0 : 4
        let schedule = try Schedule(
            ([first] + (0..<more).compactMap { _ in word() }).joined(separator: " "), timeZone: zone)
        guard let queue = word(), !queue.contains(where: "*?".contains), let job = word(), !job.hasPrefix("{")
        else {
            throw WarrenError(
                .invalidSetting,
                "expected a queue and a job's name; a line reads WHEN QUEUE JOB [JSON], and cron has five fields"
            )
        }
        guard entries.count < Scheduler.mostSchedules else {
            throw WarrenError(.invalidSetting, "a file can have at most \(Scheduler.mostSchedules) schedules")
        }

        var message = Message(body: Data("{}".utf8), name: job)
        message.contentType = "application/json"
        if !rest.isEmpty, rest.first != "#" {
            var json: [UInt8]? = Array(String(rest).utf8)
            let start = (line: line, column: text.unicodeScalars.count - rest.count + 1)
            var reader = JSONReader(scanner: TextScanner(name: name, at: start) { json.take() ?? [] })
            message.body = try reader.onlyValue()
        }
        entries.append(
            Entry(
                line: line, schedule: schedule, zone: try ZoneRules(named: zone), queue: queue,
                message: message))
    }

    private mutating func set(_ variable: String, to value: String) throws(WarrenError) {
        guard variable.trimmingCharacters(in: .whitespaces) == "CRON_TZ" else {
            let advice =
                variable.hasPrefix("TZ")
                ? "write that for the time zone" : "a scheduler runs no commands, so remove it"
            throw WarrenError(
                .invalidSetting,
                "the only variable is CRON_TZ, not '\(variable.shortened(to: 40))'; \(advice)")
        }
        let name = value.trimmingCharacters(in: .whitespaces.union(["\"", "'"]))
        zone = name.isEmpty ? "UTC" : name
        _ = try ZoneRules(named: zone)
    }
}
