import Foundation
import TestSupport
import Testing
import WarrenTesting

@testable import Warren
@testable import WarrenStore

extension Fixture {
    fileprivate var schedules: Schedules { Schedules(jobs) }
    fileprivate func pass(minutes: Int) async throws { try await broker.advance(by: .seconds(minutes * 60)) }
    fileprivate func reasons(_ name: String) async throws -> [String] {
        try await schedules.schedule(name).skipped.map(\.reason)
    }

    /// One more version of a program, whose schedules run each minute.
    fileprivate func version(_ schedules: [String: Int], in queue: String = "q") throws -> Worker {
        var settings = broker.workerSettings
        settings.log = Log { [logs] in logs.append($0.message) }
        let worker = Worker(settings)
        worker.queue(queue).handle(Step.self) { [starts] step, _ in
            starts.append(step.number)
            return 0
        }
        for (name, number) in schedules {
            try worker.queue(queue).schedule(Step(number), on: Schedule("* * * * *"), name: name)
        }
        return worker
    }
}

struct ScheduleTests {
    let minutely = try! Schedule("* * * * *")

    @Test(arguments: Engine.all) func aScheduleIsSetPausedRunAndRemoved(engine: Engine) async throws {
        let it = try Fixture(engine)
        let (session, start) = (Session(it.jobs, for: .local), it.broker.clock.now)
        let fields = [
            "name": "a", "when": "@every 60s", "queue": "q", "job": "step",
            "json": #"{"number": 1, "failures": 0}"#, "key": "k",
        ]
        #expect(
            try await session.perform(SetSchedule.self, fields).schedule.nextTimes == [
                start + 60, start + 120, start + 180,
            ])
        it.broker.clock.advance(by: .seconds(150))
        let same = try await session.perform(SetSchedule.self, fields)
        #expect((same.count, same.schedule.nextTimes.first, same.schedule.state) == (0, start + 60, .overdue))
        #expect(await it.engine.status(of: [])[queue: "q"]?.overdueSchedules == 1)
        try await it.running {
            let caughtUp = try await it.schedules.schedule("a")
            #expect((caughtUp.lastJobID, caughtUp.lastJobState) == ("a@" + (start + 120).rfc3339, .succeeded))
            #expect(try await it.jobs.job(caughtUp.lastJobID ?? "").key == "k")
            try await it.schedules.pause("a")
            try await it.schedules.set("a", Step(2), to: "q", on: Schedule("@every 1m"))
            try await it.pass(minutes: 5)
            #expect(try await it.jobs.wait(for: it.schedules.runNow("a")).state == .succeeded)
            try await it.schedules.resume("a")
            try await it.pass(minutes: 2)
            #expect(it.starts.value == [1, 2, 2, 2])
            #expect(try await it.reasons("a") == [Timetable.Reason.superseded, Timetable.Reason.paused])
            try await it.schedules.remove("a")
            try await it.pass(minutes: 2)
            #expect(
                await errorText { try await it.schedules.pause("a") }.contains("no schedule 'a'")
                    && it.starts.value.count == 4)
        }
    }

    @Test(arguments: Engine.all, ScheduleOptions.Overlap.allCases) func aLongJobOverlapsOnlyIfThatIsAllowed(
        engine: Engine, overlap: ScheduleOptions.Overlap
    ) async throws {
        let it = try Fixture(engine)
        let end = it.broker.clock.now + 290
        it.handle { _, context in if it.broker.clock.now < end { throw JobError.snooze(for: .seconds(240)) } }
        try await it.schedules.set(
            "a", Step(1), to: "q", on: minutely, options: .init(overlap: overlap, end: end - 20))
        try await it.running {
            try await it.broker.advance(by: .seconds(200))
            #expect(try await it.jobs.counts().total == (overlap == .allow ? 3 : 1))
            if overlap != .allow {
                #expect(await errorText { try await it.schedules.runNow("a") }.contains("may not overlap"))
            }
            try await it.pass(minutes: 8)
            #expect(try await it.jobs.counts()[.succeeded] == (overlap == .skip ? 1 : 4))
            #expect(try await it.schedules.schedule("a").state == .ended)
        }
    }

    @Test(arguments: Engine.all) func oneThatKeepsBeingSkippedNeedsAttentionAndItsOutcomeOutlastsItsJob(
        engine: Engine
    ) async throws {
        let it = try Fixture(engine)
        let blocker = try await it.publisher.publish(
            Step(0), to: "q", when: .after(.seconds(3600)), unique: "u")
        try await it.schedules.set("a", Step(1), to: "q", on: minutely, options: .init(unique: "u"))
        try await it.schedules.set("b", Step(2), to: "q", on: Schedule("@yearly"))
        try await it.running {
            try await it.pass(minutes: 3)
            let found = try await Session(it.jobs, for: .local).perform(
                ListSchedules.self, ["attention": "true"]
            ).schedules
            #expect(
                found.map(\.state) == [.skipping]
                    && found.first?.skipped.map(\.reason) == ["another job had its unique key"])
            #expect(await it.engine.status(of: [])[queue: "q"]?.skippingSchedules == 1)
            try await blocker.cancel()
            try await it.pass(minutes: 1)
            #expect(try await it.schedules.schedule("a").state == .active)
        }
        it.broker.clock.advance(by: .seconds(8 * 86_400))
        let record = try await it.record(of: "q")
        _ = try await it.engine.write {
            try Pruning(sql: $0).step(in: record, state: .succeeded, after: (0, 0)) == nil
        }
        #expect(try await it.jobs.counts()[.succeeded] == 0)
        #expect(try await it.schedules.list(limit: 1).schedules.map(\.lastJobState) == [.succeeded])
        #expect(try await it.schedules.list(after: "a").schedules.map(\.name) == ["b"])
    }

    @Test(arguments: Engine.all) func aRolloutAddsChangesAndRetiresAndKeepsAPause(engine: Engine) async throws
    {
        let it = try Fixture(engine)
        let (old, new) = (
            ["changed": 1, "retired": 2, "paused": 3], ["changed": 11, "added": 4, "paused": 13, "mine": 5]
        )
        try await it.schedules.set("mine", Step(6), to: "q", on: minutely)
        func minute() async throws -> [Int] {
            try await it.broker.advance(by: .seconds(30))
            try await eventually { try await !it.engine.read { try DueJobs.Outlook(in: $0).hasWork } }
            try await it.broker.advance(by: .seconds(30))
            return it.starts.update { exchange(&$0, with: []) }.sorted()
        }
        try await it.broker.running(it.version(old)) {
            #expect(try await minute() == [1, 2, 3, 6])
            try await it.schedules.pause("paused")
            #expect(
                await errorText { try await it.schedules.remove("retired") }.contains("written in a program"))
            #expect(
                await errorText { try await it.schedules.set("changed", Step(0), to: "q", on: minutely) }
                    .contains("written in a program"))
        }
        try await it.broker.running(it.version(new)) {
            #expect(try await minute() == [4, 6, 11])
            #expect(it.logs.value.contains("Cannot add the program's schedule"))
            try await it.broker.running(it.version(old)) {
                try await it.broker.waitUntilIdle()
                // The one that comes back catches up on the minute that it has missed.
                #expect(try await minute() == [1, 2, 2, 4, 6])
            }
            try await eventually {
                it.broker.clock.advance(by: .milliseconds(200))
                return try await it.schedules.list().schedules.map(\.name) == [
                    "added", "changed", "mine", "paused",
                ]
            }
            #expect(try await minute() == [4, 6, 11])
        }
    }

    @Test(arguments: Engine.all) func aProgramTakesTheNameOfAnothersScheduleOnlyOnceThatHasGone(
        engine: Engine
    ) async throws {
        let (it, mayStop) = (try Fixture(engine), TestSupport.Gate())
        async let first: Void = it.broker.running(it.version(["tidy": 1])) { try await mayStop.wait() }
        try await eventually { try await it.schedules.list().schedules.count == 1 }
        try await it.broker.running(it.version(["tidy": 2], in: "other")) {
            try await it.pass(minutes: 1)
            #expect(it.starts.value == [1] && it.logs.value.contains("Cannot add the program's schedule"))
            mayStop.open()
            try await eventually {
                it.broker.clock.advance(by: .milliseconds(200))
                return try await it.schedules.schedule("tidy").queue == "other"
            }
        }
        try await first
    }

    @Test(arguments: Engine.all, [false, true])
    func whatIsMissedWhileRetiredIsMadeUpForOnlyIfNobodyHadTheHandler(engine: Engine, hasHandler: Bool)
        async throws
    {
        struct Other: Job { static let name = "other" }
        let it = try Fixture(engine)
        func reporter() throws -> Worker {
            let worker = try it.version([:])
            try worker.queue("q").schedule(Step(1), on: Schedule("@every 6h"), name: "report")
            return worker
        }
        let neighbour = hasHandler ? try it.version([:]) : Worker(it.broker.workerSettings)
        neighbour.queue("q").handle(Other.self) { _, _ in }
        try await it.broker.running(reporter()) { try await it.broker.waitUntilIdle() }
        let next = try #require(await it.schedules.schedule("report").nextTimes.first)
        try await it.broker.running(neighbour) {
            try await eventually { try await it.schedules.list().schedules.isEmpty }
        }
        it.broker.clock.advance(by: .seconds(next.timeIntervalSince(it.broker.clock.date) + 3600))
        try await it.broker.running(reporter()) { try await it.pass(minutes: 1) }
        #expect(it.starts.value == (hasHandler ? [] : [1]))
    }

    @Test func aScheduleThatIsDeclaredTooLateIsReported() async throws {
        let it = try Fixture(.sqlite)
        try await it.running { it.queue.schedule(Step(1), on: minutely) }
        #expect(it.logs.value.contains { $0.contains("added after the worker started") })
    }

    @Test func aConfinedTokenKnowsOnlyItsOwnSchedules() async throws {
        let it = try Fixture(.sqlite)
        try await it.schedules.set("theirs", Step(1), to: "other", on: minutely)
        let session = Session(it.jobs, for: Principal(name: "app", role: .publish, queues: ["q"]))
        #expect(try await session.perform(ListSchedules.self).schedules.isEmpty)
        #expect(
            await errorText { try await session.perform(RemoveSchedule.self, ["name": "theirs"]) }.contains(
                "no schedule"))
        for (name, queue, error) in [("theirs", "q", "another queue"), ("own", "other", "may reach only")] {
            #expect(
                await errorText {
                    try await session.perform(
                        SetSchedule.self, ["name": name, "when": "@daily", "queue": queue])
                }.contains(error))
        }
    }

    @Test(arguments: [
        ("name", "..", "cannot be"), ("when", "61 * * * *", "minute"), ("zone", "Mars/Base", "no time zone"),
        ("end", "2020-01-01T00:00:00Z", "before its start"),
        ("jitter", "400d", "to a year"), ("body", String(repeating: "x", count: 70_000), "64 KiB"),
        ("queue", "amq.q", "reserved"),
    ])
    func aWrongScheduleIsRefused(field: String, value: String, error: String) async throws {
        let fields = ["name": "a", "when": "@daily", "queue": "q", "start": "2021-01-01T00:00:00Z"].merging([
            field: value
        ]) { $1 }
        #expect(await errorText { _ = try SetSchedule(Fields(fields.mapValues { [$0] })) }.contains(error))
    }

    @Test func aDeclaredScheduleNeedsAStore() async throws {
        let worker = Worker(TestBroker().workerSettings)
        worker.queue("q").handleMessages { _, _ in }
        worker.queue("q").schedule(Step(1), on: minutely)
        #expect(await errorText { try await worker.run() }.contains("'step' needs a store"))
    }
}
