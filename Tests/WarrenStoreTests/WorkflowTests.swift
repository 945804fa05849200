import Foundation
import TestSupport
import Testing
import WarrenOperations
import WarrenTesting

@testable import Warren
@testable import WarrenStore

struct WorkflowTests {
    let notes = Shared<[String]>([])

    @Test(arguments: Engine.all) func anOrderRunsEachStepOnceThroughItsWaits(engine: Engine) async throws {
        let it = try Fixture(engine)
        it.flow { [notes] context in
            let paid = try await context.step("charge", operation: { _ in TaskOperation { 21 } })
            try await context.step("note") { _ in notes.append("noted") }
            guard
                let parcel = try await context.wait(
                    for: "packed", as: Int?.self, timeout: .seconds(2 * 86_400))
            else { return "refunded" }
            let children = [
                try await context.start("label", Step(paid), to: "q"),
                try await context.start("other", Step(1, failures: 9), to: "q"),
            ]
            let results = try await context.join("labelled", children)
            try await context.sleep("cool-off", for: .seconds(7 * 86_400))
            return "\(parcel ?? -1) \(results.map { (try? $0.get()) ?? 0 })"
        }
        try await it.running {
            let (order, late) = (
                try await it.start(expiresAt: it.broker.clock.now + 60), try await it.start()
            )
            let waiting = try await order.snapshot
            #expect((waiting.waitsFor, waiting.awaitedSignals, waiting.attempts) == (.signal, ["packed"], 0))
            #expect(waiting.wakesAt == it.broker.clock.now + 2 * 86_400)
            var filter = JobFilter()
            filter.signal = "packed"
            #expect(try await it.jobs.counts(matching: filter).total == 2)
            #expect(try await !it.engine.read { try DueJobs.arePending(in: "q", countingSent: true, $0) })
            try await it.pass(days: 1)
            #expect(
                try await [order.signal("packed", id: "a"), order.signal("packed", 5, id: "a")] == [
                    true, false,
                ])
            try await it.pass(days: 2)
            #expect(try await late.value == "refunded")
            try await it.pass(days: 5)
            #expect(try await order.snapshot.waitsFor == .sleep)
            try await it.pass(days: 1)
            #expect(try await order.value == "-1 [42, 0]")
            #expect(notes.value.count == 2 && it.starts.value.count { $0 == 21 } == 1)
            #expect(await errorText { try await order.signal("packed") }.contains("can take no signal"))
        }
    }

    @Test(arguments: Engine.all) func earlySignalsWaitInOrderAndOutlastAFreshStart(engine: Engine)
        async throws
    {
        let it = try Fixture(engine)
        it.queue.handle(Flow.self) { [notes] flow, context in
            let (signal, value) =
                try await context.wait(forAnyOf: ["a", "b"], as: Int.self, name: "next") ?? ("", 0)
            try await context.step("note") { key in notes.append("\(signal)\(value) \(key)") }
            if flow.round < 2 { try context.startAfresh(with: Flow(round: flow.round + 1)) }
            return "done"
        }
        let job = try await it.publisher.publish(Flow())
        for (name, value) in [("b", 1), ("other", 0), ("a", 2)] {
            try await job.signal(name, value, id: name)
        }
        try await it.running {
            #expect(try await !job.signal("b", 9, id: "b"))
            for _ in 0..<2 {
                try await it.sql(
                    "INSERT INTO warren_outbox (action, queue, id, signal, body) VALUES ('signal', 'q', \(job.id), 'a', '3')"
                )
                #expect(try await it.steps(job).contains("note done"))
            }
            #expect(try await it.steps(job) == ["other unread", "next done", "note done", "a unread"])
            #expect(
                notes.value.map { $0.prefix(2) } == ["b1", "a2", "a3"]
                    && Set(notes.value.map { $0.dropFirst(2) }).count == 3)
        }
    }

    @Test(arguments: Engine.all) func aFailureIsRetriedEvenIfCaughtAndAttemptsCountAnew(engine: Engine)
        async throws
    {
        let it = try Fixture(engine)
        it.flow { [notes] context in
            for name in ["a", "b"] {
                try? await context.step(name) { key in
                    notes.append(key)
                    if context.attempt < 3 { throw Oops() }
                }
            }
            do {
                try await context.step("c", attempts: 5) { _ in
                    notes.append("c")
                    throw Oops("declined")
                }
            } catch let failure as StepFailure {
                try await context.sleep("pause", for: .seconds(1))
                return failure.reason
            }
            return "no failure"
        }
        try await it.running {
            let job = try await it.start()
            try await it.pass(days: 1)
            #expect(try await job.value == "declined")
            #expect(Dictionary(grouping: notes.value) { $0 }.values.map(\.count).sorted() == [3, 3, 5])
        }
    }

    @Test(arguments: [
        "twice", "inside", "1 MiB", "Expected to decode Int", "recorded as a step", "holds until",
    ])
    func aMisuseMakesADeadJobEvenIfCaught(flaw: String) async throws {
        let it = try Fixture(.sqlite)
        try await it.limit(QueueLimits(keyConcurrency: 1))
        it.flow { context in
            let isLater = try context.isRecorded("pause")
            if isLater, flaw == "Expected to decode Int" { _ = try? await context.step("x") { _ in 1 } }
            if isLater, flaw == "recorded as a step" { try? await context.sleep("x", for: .zero) }
            _ = try? await context.step("x") { _ in "text" }
            try await context.sleep("pause", for: .seconds(1))
            switch flaw {
            case "twice": _ = try? await context.step("x") { _ in "" }
            case "inside": try? await context.step("y") { _ in try await context.sleep("z", for: .zero) }
            case "1 MiB": _ = try? await context.step("y") { _ in String(repeating: "x", count: 1 << 20) }
            default: _ = try? await context.start("y", Step(1), to: "q", key: "k")
            }
            return ""
        }
        try await it.running {
            let job = try await it.start(key: "k")
            try await it.broker.advance(by: .seconds(2))
            let end = try await job.snapshot
            #expect(end.state == .dead && end.error?.contains(flaw) == true, "\(end.error ?? "")")
        }
    }

    @Test func aSwallowedSuspensionHoldsAndTheStepsBesideItGoOnFirst() async throws {
        let it = try Fixture(.sqlite)
        it.flow { [notes] context in
            async let branch: Void = {
                try await context.step("slow") { _ in
                    notes.append("begun")
                    try await eventually { try context.isRecorded("nap") }
                }
                try await context.step("next") { _ in }
            }()
            try await eventually { !notes.value.isEmpty }
            try? await context.sleep("nap", for: .seconds(60))
            try? await context.step("after") { _ in notes.append("after") }
            try await branch
            return "left"
        }
        try await it.running {
            let job = try await it.start()
            #expect(
                try await it.steps(job) == ["nap waiting", "slow done", "next done"]
                    && notes.value == ["begun"])
            #expect(try await it.jobs.runNow(matching: JobFilter(queue: "q")) == 0)
            #expect(try await it.jobs.runNow(matching: JobFilter(id: job)) == 1)
            #expect(try await it.steps(job).last == "after done")
        }
    }

    @Test(arguments: Engine.all, [1, 2]) func aSuspendedJobKeepsItsKeyOnlyIfThatKeepsAnOrder(
        engine: Engine, most: Int
    ) async throws {
        let it = try Fixture(engine)
        try await it.limit(QueueLimits(concurrency: 1, keyConcurrency: most))
        it.flow { try await $0.wait(for: "go", as: String.self) }
        try await it.running {
            let first = try await it.start(key: "k", unique: .key("u", debounce: .zero))
            #expect(try await it.start(unique: "u").isDuplicate)
            #expect(try await !it.start(unique: .key("u", debounce: .zero)).isDuplicate)
            let others = [try await it.start(key: "k"), try await it.start(key: "k")]
            #expect(try await others[1].snapshot.waitsFor == (most == 1 ? .key : .signal))
            try await first.signal("go", "")
            #expect(try await it.steps(others[0]) == ["go waiting"])
        }
    }

    @Test(arguments: Engine.all) func aReplayKeepsTheRecordsAndARewindForgetsThem(engine: Engine) async throws
    {
        let (it, broken) = (try Fixture(engine), Shared<Set<String>>(["ship"]))
        it.flow { [notes] context in
            @Sendable func step(_ name: String) async throws {
                try await context.step(name) { key in
                    notes.append("\(name) \(key)")
                    if broken.value.contains(name) { throw JobError.fail("no") }
                }
            }
            let parcel = try await context.wait(for: "packed", as: String.self)
            try await context.start("child", Step(1), to: "q")
            do { try await step("ship") } catch is StepFailure {
                try await step("refund")
                throw JobError.fail("refunded")
            }
            return parcel
        }
        try await it.running {
            let job = try await it.start()
            func run() async throws -> [String] {
                try await it.broker.waitUntilIdle()
                return notes.value.map { String($0.prefix { $0 != " " }) }
            }
            broken.update { $0 = ["ship", "refund"] }
            try await job.signal("packed", "p")
            #expect(try await run() == ["ship", "refund"])
            broken.update { $0 = [] }
            for _ in 0..<2 {
                try await it.jobs.retry(matching: JobFilter(id: job))
                #expect(try await run() == ["ship", "refund", "refund"])
            }
            try await it.jobs.retry(job, from: "packed")
            #expect(
                try await run().last == "ship" && Set(notes.value).count == 4 && it.starts.value == [1, 1])
            #expect(try await job.value == "p")
            try await it.jobs.retry(job, from: "packed", droppingSignals: true)
            #expect(try await it.steps(job) == ["packed waiting"])
            #expect(
                await errorText { try await it.jobs.retry(job, from: "nothing") }.contains(
                    "no step 'nothing'"))
        }
    }

    @Test(arguments: ["", "name must be", "belongs in a step", "twice", "was not given"])
    func theCrashTestFindsWhatWouldBreak(flaw: String) async throws {
        let it = try Fixture(.sqlite)
        it.flow { context in
            let seen = try context.isRecorded("a")
            let value = try await context.step(flaw == "name must be" ? UUID().uuidString : "a") { _ in 1 }
            try await context.step(flaw == "twice" ? "a" : "b") { _ in }
            let word = try await context.wait(for: flaw == "was not given" ? "other" : "go", as: String.self)
            if flaw.isEmpty { try await context.sleep("week", for: .seconds(7 * 86_400)) }
            return "\(word) \(value) \(flaw == "belongs in a step" && seen)"
        }
        try await it.running {
            let error = await errorText { try await it.broker.crashTest(Flow(), signals: [("go", "now")]) }
            #expect(error.contains(flaw.isEmpty ? "no error" : flaw), "\(error)")
        }
    }

    @Test func withNoStoreAStepSaysWhatItNeeds() async throws {
        let broker = TestBroker()
        let worker = Worker(broker.workerSettings)
        worker.handle(Flow.self) { _, context in try await context.step("a") { _ in "" } }
        try await broker.running(worker) {
            let error = try await broker.run(Flow()).error
            #expect(error?.contains("need a worker with a store") == true)
        }
    }

    @Test(arguments: ["waits beside 'go'", "without awaiting its wait 'go'"])
    func aRaceWithAWaitMakesADeadJob(flaw: String) async throws {
        let (it, hasLeft) = (try Fixture(.sqlite), Shared(false))
        it.flow { [notes] context in
            Task {
                try await context.step("beside") { _ in
                    notes.append("begun")
                    try await eventually { hasLeft.value }
                }
            }
            try await eventually { !notes.value.isEmpty }
            Task { try await context.wait(for: "go", as: Int.self) }
            try await eventually { try context.isRecorded("go") }
            if flaw.hasPrefix("waits") { try? await context.sleep("deadline", for: .seconds(1)) }
            return "the other has won"
        }
        defer { hasLeft.update { $0 = true } }
        try await it.running {
            let end = try await it.start().snapshot
            #expect(end.state == .dead && end.error?.contains(flaw) == true, "\(end.error ?? "")")
        }
    }

    @Test func aRetryWaitsAnewAfterATimeoutAndAWrongSignalIsNamed() async throws {
        let it = try Fixture(.sqlite)
        it.flow { context in
            guard let number = try await context.wait(for: "go", as: Int.self, timeout: .seconds(86_400))
            else {
                throw JobError.fail("too late")
            }
            return "\(number)"
        }
        try await it.running {
            let job = try await it.start()
            try await it.pass(days: 2)
            #expect(try await it.jobs.retry(matching: JobFilter(id: job)) == 1)
            #expect(try await it.steps(job) == ["go waiting"])
            try await job.signal("go", "text")
            try await it.broker.waitUntilIdle()
            #expect(try await job.snapshot.error?.contains("--from go --drop-signals") == true)
        }
    }

    @Test func aJoinWhoseChildrenHaveChangedGetsNoneOfTheOldResults() async throws {
        let (it, isSwapped) = (try Fixture(.sqlite), Shared(false))
        it.flow { context in
            let children = try await [
                context.start("a", Step(1), to: "q"), context.start("b", Step(2), to: "q"),
            ]
            let results = try await context.join("both", isSwapped.value ? children.reversed() : children)
            try await context.sleep("nap", for: .seconds(3600))
            return "\(results)"
        }
        try await it.running {
            let job = try await it.start()
            try await it.broker.advance(by: .seconds(60))
            isSwapped.update { $0 = true }
            try await it.pass(days: 1)
            #expect(try await job.snapshot.error?.contains("a join of other children") == true)
        }
    }
}
