import Foundation
import WarrenAMQP
import WarrenSupport

/// All that is set of a stored schedule. Times here are milliseconds since 1970.
package struct Recurrence: Sendable {
    package static let largestJob = 64 << 10
    package static let mostInProgram = 1000

    package let name: String
    package let queue: String
    package let times: Schedule
    package let message: Message
    package let options: ScheduleOptions
    /// Its part of the jitter.
    package let offset: Int

    package init(
        _ name: String, _ message: Message, to queue: String, on times: Schedule, options: ScheduleOptions
    ) {
        (self.name, self.message, self.queue, self.times, self.options) = (
            name, message, queue, times, options
        )
        let spread = options.jitter.bounded.milliseconds
        offset = spread == 0 ? 0 : (Int(JobID.derive(from: name).suffix(12), radix: 16) ?? 0) % spread
    }

    package static func validate(name: String) throws(WarrenError) {
        // A URL's path cannot have the two with dots.
        guard (1...200).contains(name.utf8.count), name == name.printable, ![".", ".."].contains(name) else {
            throw WarrenError(
                .invalidSetting,
                "a schedule's name must have 1 to 200 bytes and no control character, and cannot be . or ..")
        }
    }

    /// Throws unless each occurrence can have its job.
    package func validate() throws(WarrenError) {
        try Self.validate(name: name)
        let spans = [options.jitter, options.catchUp, options.expiresAfter ?? .zero]
        let flaw: String? =
            if message.id != nil || message.expiresAt != nil || !message.placement.isEmpty {
                "its job can have no id, time or place of its own"
            } else if message.body.count + message.envelope.headers.encodedSize > Self.largestJob {
                "its job's body and headers can have 64 KiB in all"
            } else if options.start ?? .distantPast > options.end ?? .distantFuture {
                "its end is before its start"
            } else if !spans.allSatisfy((.zero...DelayChain.longest).contains) {
                "its jitter, its bound on catching up and its jobs' expiry must each be from 0 to a year"
            } else {
                nil
            }
        if let flaw { throw WarrenError(.invalidSetting, "cannot set the schedule '\(name)': \(flaw)") }
        _ = try job(for: 0, in: QueueLayout(name: queue), at: 0)
    }

    package func occurrence(after time: Int) -> Int? {
        times.occurrence(after: max(time, options.start.map { $0.millisecondsSince1970 - 1 } ?? time))
            .flatMap { $0 <= end ? $0 : nil }
    }

    var end: Int { options.end?.millisecondsSince1970 ?? .max }

    /// With no occurrence, the job of a run that somebody has asked for.
    package func job(for occurrence: Int?, in layout: QueueLayout, at now: Int) throws(WarrenError)
        -> OutgoingMessage
    {
        let (date, time) = (Date(millisecondsSince1970: now), Date(millisecondsSince1970: occurrence ?? now))
        var job = try options.ofJobs.applied(to: message, at: date)
        job.id = occurrence == nil ? JobID.make(at: date) : "\(name)@\(time.rfc3339)"
        (job.appID, job.timestamp) = ("schedule \(name)", time)
        job.envelope.headers["scheduled-at"] = .string(time.rfc3339)
        return try OutgoingMessage(layout.format.pack(job), to: layout, when: .now, at: date)
    }
}

/// The schedules that are written in one program.
package struct ProgramSchedules: Sendable {
    package let schedules: [Recurrence]
    /// A program that has any of the same queues is taken for a version of this one.
    package let queues: Set<String>
    /// Whether the program has a handler for a schedule's job.
    package let handles: @Sendable (Recurrence) -> Bool

    package init(
        _ schedules: [Recurrence], queues: Set<String>, handles: @escaping @Sendable (Recurrence) -> Bool
    ) throws(WarrenError) {
        guard schedules.count <= Recurrence.mostInProgram else {
            throw WarrenError(
                .invalidSetting, "a program can declare 1,000 schedules at most; set more at run time")
        }
        var names: Set<String> = []
        for schedule in schedules {
            try schedule.validate()
            guard names.insert(schedule.name).inserted else {
                throw WarrenError(
                    .invalidSetting, "two schedules have the name '\(schedule.name)'; give each its own")
            }
        }
        (self.schedules, self.queues, self.handles) = (
            schedules, queues.union(schedules.map(\.queue)), handles
        )
    }
}
