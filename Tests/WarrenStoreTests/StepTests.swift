import Foundation
import TestSupport
import Testing
import WarrenAMQP
import WarrenSQL
import WarrenSupport
import WarrenTesting

@testable import Warren
@testable import WarrenStore

/// Work that is too large for one transaction, or that another holds up.
struct StepTests {
    @Test(arguments: Engine.all) func jobsWithLongJournalsArePrunedAFewAtATime(engine: Engine) async throws {
        let it = try Fixture(engine)
        try await it.publisher.publish(contentsOf: (0..<5).map { Step($0) }, to: "q")
        try await it.running {}
        try await it.sql("UPDATE warren_job SET entries = 7000")
        it.broker.clock.advance(by: .seconds(8 * 86_400))
        let record = try await it.record(of: "q")
        var (cursor, left): (Pruning.Cursor?, [Int]) = ((.min, 0), [])
        while let start = cursor {
            cursor = try await it.engine.write {
                try Pruning(sql: $0).step(in: record, state: .succeeded, after: start)
            }
            left.append(try await it.sql("SELECT seq FROM warren_job").count)
        }
        #expect(left == [2, 0])
    }

    @Test(.enabled(if: Postgres.folder != nil)) func pruningThatTimesOutTakesSmallerSteps() async throws {
        let it = try Fixture(.postgres)
        try await it.publisher.publish(contentsOf: (0..<20).map { Step($0) }, to: "q")
        try await it.running {
            try await it.sql(
                """
                CREATE FUNCTION time_out() RETURNS trigger LANGUAGE plpgsql AS
                'BEGIN IF (SELECT count(*) FROM gone) > 3 THEN RAISE query_canceled; END IF; RETURN NULL; END'
                """)
            try await it.sql(
                "CREATE TRIGGER slow AFTER DELETE ON warren_job REFERENCING OLD TABLE AS gone EXECUTE FUNCTION time_out()"
            )
            try await eventually(is: 20) { try await it.jobs.counts()[.succeeded] }
            it.broker.clock.advance(by: .seconds(8 * 86_400))
            try await eventually {
                it.broker.clock.advance(by: .seconds(2))
                return try await it.sql("SELECT seq FROM warren_job").isEmpty
            }
        }
        #expect(it.logs.value.contains { $0.contains("took too long") })
    }

    @Test(arguments: Engine.all, ["group", "job"]) func manyWaitingJobsWakeInSteps(
        engine: Engine, kind: String
    ) async throws {
        let it = try Fixture(engine)
        try await it.publisher.publish(Step(0), to: "q", id: "a", group: "g")
        let waiting = try Message(Step(1)).placed(
            Placement(after: kind == "group" ? .group("g") : .jobs(["a"])))
        try await it.publisher.publish(contentsOf: repeatElement(waiting, count: 1100), to: "later")
        // The first step is all that the end of the job itself does.
        _ = try await it.engine.change(["q"], it.broker.clock) {
            try $0.end($0.table.load(ids: ["a"])[0], as: .succeeded, error: nil)
        }
        #expect(
            try await it.sql(
                "SELECT count(due_at) FROM warren_job UNION ALL SELECT count(*) FROM warren_wake") == [0, 1])
        try await it.running {}
        #expect(try await it.jobs.counts(matching: JobFilter(queue: "later"))[.ready] == 1100)
    }

    @Test(arguments: Engine.all) func eachJobOfOneStepGetsItsOwnVerdict(engine: Engine) async throws {
        let it = try Fixture(engine) { $0.retry = .never }
        try await it.publisher.publish(Step(1), to: "q", id: "done", group: "over")
        try await it.publisher.publish(Step(2, failures: 1), to: "q", id: "dead")
        try await it.publisher.publish(Step(3), to: "later", id: "pending", group: "open")
        try await it.running {}
        let cases: [(after: Prerequisite, state: JobState)] = [
            (.jobs(["done"]), .ready), (.jobs(["done", "pending"]), .waiting),
            (.jobs(["pending", "dead"]), .cancelled),
            (.group("over"), .ready), (.group("open"), .waiting),
        ]
        let messages = try cases.enumerated().map {
            try Message(Step(0), id: "\($0)").placed(Placement(after: $1.after))
        }
        try await it.publisher.publish(contentsOf: messages, to: "later")
        for (index, each) in cases.enumerated() { #expect(try await it.state("\(index)") == each.state) }
    }

    @Test(arguments: Engine.all) func manyFollowUpsAreAddedInStepsBeforeTheirParentEnds(engine: Engine)
        async throws
    {
        let (it, seen) = (try Fixture(engine), Shared<[Int]>([]))
        try await Limiter(of: "later", it.broker.publisherSettings).set(QueueLimits(keyConcurrency: 1))
        it.handle { step, context in
            guard step.number == 1 else {
                return seen.append(try await context.jobs.counts(matching: JobFilter(queue: "later")).total)
            }
            try context.publish(Step(0), to: "reports", id: "report", after: .group("new"))
            for number in 0..<1100 {
                try context.publish(
                    Step(number), to: "later", id: "\(number)", key: "k\(number % 2)", group: "new")
            }
        }
        try await it.publisher.publish(Step(1), to: "q", id: "parent")
        try await it.publisher.publish(Step(2), to: "q", after: .jobs(["parent"]))
        try await it.running {}
        #expect(
            try await it.jobs.job("parent").result(as: Int.self) == 2 && seen.value == [1100]
                && it.starts.value == [1, 2])
        #expect(
            try await it.jobs.list(matching: JobFilter(queue: "later", states: [.ready])).jobs.map(\.id) == [
                "1", "0",
            ])
        #expect(try await it.jobs.job("report").waitsFor == .jobs)
        #expect(try await it.sql("SELECT count(*) FROM warren_follow_up") == [0])
    }

    @Test(arguments: Engine.all) func cancellingAGroupReachesTheFollowUpsThatAreNotYetAdded(engine: Engine)
        async throws
    {
        let it = try Fixture(engine)
        it.queue.handleMessages(
            with: .callback { _, context, finish in
                for number in 0..<1100 { try context.publish(Step(number), to: "later", group: "g") }
                context.markFinished()
                context.onCancel { finish() }
            })
        try await it.publisher.publish(Message(body: Data(), name: "split"), to: "q", group: "g")
        try await it.broker.running(it.worker) {
            try await eventually(is: 1) { it.worker.status.queues[0].running }
            try await it.jobs.cancel(matching: JobFilter(group: "g"))
            try await it.broker.waitUntilIdle()
        }
        let counts = try await it.jobs.counts(matching: JobFilter(queue: "later"))
        #expect(counts[.cancelled] == 1100 && counts.total == 1100)
    }

    @Test(arguments: Engine.all) func oneBadFollowUpAmongManyAddsNone(engine: Engine) async throws {
        let it = try Fixture(engine) { $0.retry = .never }
        it.handle { _, context in
            for number in 0..<600 { try context.publish(Step(number), to: "later") }
            try context.publish(Step(0), to: "later", after: .jobs(["nobody"]))
        }
        try await it.publisher.publish(Step(1), to: "q")
        try await it.running {}
        #expect(
            try await it.jobs.list().jobs.map { $0.error?.contains("no job with the id 'nobody'") } == [true])
    }

    @Test func aTimeoutIsLoggedAndHalvesItsBatch() async {
        let (sizes, logs, mayBegin) = (Shared<[Int]>([]), Shared<[String]>([]), TestSupport.Gate())
        let batcher = Batcher<Int, Void>(SystemRuntime(), log: Log { logs.append($0.message) }) {
            numbers throws(WarrenError) in
            await mayBegin.waitIgnoringCancellation()
            guard numbers.count <= 30 else {
                var error = WarrenError(.unavailable, "too slow")
                error.isTooSlow = true
                throw error
            }
            sizes.append(numbers.count)
            return numbers.map { _ in }
        }
        for number in 0..<101 { batcher.submit(number) { _ in } }
        mayBegin.open()
        await batcher.drain()
        #expect(sizes.value.reduce(0, +) == 101 && logs.value.first?.contains("took too long") == true)
    }

    @Test(.enabled(if: Postgres.folder != nil)) func aFrozenTransactionHoldsUpOnlyItsOwnQueue() async throws {
        let (it, isOpen, mayCommit) = (try Fixture(.postgres), Shared(false), TestSupport.Gate())
        for queue in ["q", "frozen"] {
            try await Limiter(of: queue, it.broker.publisherSettings).set(
                QueueLimits(concurrency: 5, keyConcurrency: 1))
        }
        try await it.publisher.publish(
            Step(0), to: "frozen", id: "held", when: .after(.milliseconds(1)), key: "k")
        it.broker.clock.advance(by: .milliseconds(1))
        let other = try Store(url: it.url).sql
        async let frozen = other.change(["frozen"], it.broker.clock) { gate in
            try gate.table.lock((0..<5000).map { .key(ScopedName("k\($0)", in: "frozen")) }, in: ["frozen"])
            _ = try gate.table.load(ids: ["held"])
            isOpen.update { $0 = true }
            // So that the server does not end the transaction for being idle.
            while !mayCommit.isOpen { try gate.table.sql.run("SELECT pg_sleep(0.05)") }
        }
        defer { mayCommit.open() }
        try await eventually { isOpen.value }
        async let blocked = it.publisher.publish(Step(0), to: "frozen", key: "k1")
        try await it.broker.running(it.worker) {
            try await it.limit(QueueLimits(keyConcurrency: 1))
            try await it.publisher.publish(Step(1), to: "q", when: .after(.milliseconds(1)), key: "k1")
            it.broker.clock.advance(by: .milliseconds(1))
            try await eventually(is: 1) {
                it.engine.wakeUps.update { $0 += 1 }
                return try await it.jobs.counts()[.succeeded]
            }
            #expect(
                try await it.state("held") == .waiting && !it.logs.value.contains { $0.contains("too long") })
            mayCommit.open()
        }
        _ = try await (frozen, blocked)
    }

}
