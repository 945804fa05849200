import Foundation
import TestSupport
import Testing
import WarrenAMQP
import WarrenSQL
import WarrenSupport
import WarrenTesting

@testable import Warren
@testable import WarrenStore

struct OrderTests {
    @Test(arguments: Engine.all, ["delay", "after"]) func aJobsPlaceInItsKeysLineIsWhenItJoined(
        engine: Engine, wait: String
    ) async throws {
        let it = try Fixture(engine)
        try await it.limit(QueueLimits(keyConcurrency: 1))
        try await it.publisher.publish(Step(0), to: "q", id: "gate", when: .after(.seconds(3)))
        try await it.publisher.publish(
            Step(4), to: "q", when: wait == "delay" ? .after(.seconds(3)) : .now, key: "k",
            after: wait == "after" ? .jobs(["gate"]) : nil)
        try await it.publisher.publish(
            contentsOf: [Step(1, failures: 1), Step(2), Step(3)], to: "q", key: "k")
        try await it.running { try await it.broker.advance(by: .seconds(20)) }
        #expect(it.starts.value == [1, 0, 1, 2, 3, 4])
    }

    @Test(arguments: Engine.all) func aRetryOrAMoveIsRefusedWhileAnotherJobHoldsItsUniqueKey(engine: Engine)
        async throws
    {
        let it = try Fixture(engine) { $0.retry = .never }
        try await it.running {
            for (id, unique) in [("a", "u"), ("b", "u"), ("c", "v")] {
                try await it.publisher.publish(Step(1, failures: 1), to: "q", id: id, unique: .key(unique))
                try await it.broker.waitUntilIdle()
            }
        }
        #expect(
            await errorText { try await it.jobs.retry(matching: JobFilter(queue: "q")) }
                == "retried 2 jobs, but cannot retry 'b', since the job 'a' holds its unique key 'u'")
        #expect(
            await errorText { try await DeadLetters(of: "q", it.broker.publisherSettings).replay() }.contains(
                "the job 'a' holds"))
        try await it.publisher.publish(Step(1), to: "other", id: "d", unique: "u")
        #expect(
            await errorText {
                try await Backlog(of: "other", it.broker.publisherSettings).move(
                    matching: JobFilter(), to: "q")
            }.contains("the job 'a' holds"))
        #expect(try await [it.state("a"), it.state("b"), it.state("c")] == [.ready, .dead, .ready])
    }

    @Test(arguments: Engine.all, ["unique key", "id"]) func aGroupWaitsForTheJobThatAMemberWasMergedInto(
        engine: Engine, by shared: String
    ) async throws {
        let it = try Fixture(engine)
        let (id, unique): (String?, Uniqueness?) = shared == "id" ? ("a", nil) : (nil, "k")
        try await it.publisher.publish(Step(1), to: "q", id: id, when: .after(.seconds(3)), unique: unique)
        #expect(
            try await it.publisher.publish(Step(1), to: "q", id: id, unique: unique, group: "g").isDuplicate)
        try await it.publisher.publish(Step(9), to: "q", after: .group("g"))
        try await it.running { try await it.broker.advance(by: .seconds(3)) }
        #expect(
            try await it.jobs.counts(matching: JobFilter(group: "g"))[.succeeded] == 1
                && it.starts.value == [1, 9])
    }

    @Test(arguments: Engine.all, ["id", "group"]) func aRetryRevivesWhatWasCancelledForADeadJob(
        engine: Engine, by way: String
    ) async throws {
        let (it, isMended) = (try Fixture(engine) { $0.retry = .never }, Shared(false))
        it.handle { _, _ in if !isMended.value { throw Oops() } }
        for (number, id, after) in [(1, "a", nil), (2, "b", "a"), (3, "c", "b"), (4, "by hand", "a")] {
            try await it.publisher.publish(
                Step(number), to: "q", id: id, group: "g", after: after.map { .jobs([$0]) })
        }
        try await it.jobs.cancel("by hand")
        try await it.running {
            #expect(
                await errorText { try await it.jobs.retry(matching: JobFilter(id: "b")) }.contains(
                    "the job 'a' that it waited for died"))
            isMended.update { $0 = true }
            for filter in way == "id"
                ? ["a", "b", "c", "by hand"].map({ JobFilter(id: $0) }) : [JobFilter(group: "g")]
            {
                try await it.jobs.retry(matching: filter)
                try await it.broker.waitUntilIdle()
            }
        }
        #expect(try await it.state("by hand") == .cancelled && it.starts.value == [1, 1, 2, 3])
    }

    @Test(arguments: Engine.all, [false, true]) func aLaterDebouncedJobSupersedesOneThatFailed(
        engine: Engine, comesDuringTheRun: Bool
    ) async throws {
        let (it, unique) = (try Fixture(engine), Uniqueness.key("k", debounce: .seconds(1)))
        it.handle { step, _ in
            if comesDuringTheRun, step.number == 1 {
                try await it.publisher.publish(Step(2), to: "q", unique: unique)
            }
        }
        try await it.publisher.publish(Step(1, failures: 1), to: "q", unique: unique)
        try await it.running {
            try await it.broker.advance(by: .seconds(1))
            if !comesDuringTheRun { try await it.publisher.publish(Step(2), to: "q", unique: unique) }
            try await it.broker.advance(by: .seconds(60))
        }
        #expect(try await it.jobs.list().jobs.first?.attempts == 1 && it.starts.value == [1, 2])
    }

    @Test(arguments: Engine.all) func aDebounceCanHaveALongestWait(engine: Engine) async throws {
        let it = try Fixture(engine)
        try await it.running {
            for number in 0..<22 {
                try await it.publisher.publish(
                    Step(number), to: "q", unique: .key("k", debounce: .seconds(2), atMost: .seconds(5)))
                try await it.broker.advance(by: .milliseconds(500))
            }
        }
        #expect(it.starts.value == [9, 19])
    }

    @Test(arguments: Engine.all) func pruningSparesDeadJobsAndWhatAKeptJobMayNeed(engine: Engine) async throws
    {
        let it = try Fixture(engine) { ($0.retry, $0.retention) = (.never, .seconds(60)) }
        let jobs: [(id: String, failures: Int, group: String?, after: Prerequisite?)] = [
            ("plain", 0, nil, nil), ("input", 0, nil, nil), ("dead", 1, nil, .jobs(["input"])),
            ("other input", 0, nil, nil),
            ("cancelled", 0, nil, .jobs(["dead", "other input"])), ("member", 0, "g", nil),
            ("dead report", 1, nil, .group("g")),
        ]
        for job in jobs {
            try await it.publisher.publish(
                Step(1, failures: job.failures), to: "q", id: job.id, group: job.group, after: job.after)
        }
        func expectLeft(_ ids: [String]) async throws {
            try await eventually(is: ids) {
                try await it.broker.advance(by: .seconds(40))
                return try await it.jobs.list().jobs.reversed().map(\.id)
            }
        }
        try await it.running {
            try await expectLeft(jobs.dropFirst().map(\.id))
            try await DeadLetters(of: "q", it.broker.publisherSettings).purge()
            try await expectLeft([])
        }
        #expect(
            try await it.sql(
                "SELECT count(*) FROM warren_journal UNION ALL SELECT count(*) FROM warren_dependency") == [
                    0, 0,
                ])
    }
}
