import Foundation
import TestSupport
import Testing
import Warren
import WarrenStore
import WarrenTesting

private struct Chore: Job, Equatable {
    static let name = "chore", queue = "q"
    var number = 0
}

struct HandleTests {
    @Test(arguments: Engine.all) func aHandleFollowsItsJobToItsValue(engine: Engine) async throws {
        let (fixture, gate) = (try Fixture(engine), Gate())
        fixture.handle { _, context in
            (context.progress.totalUnitCount, context.progress.completedUnitCount) = (4, 1)
            try await gate.wait()
        }
        let job = try await fixture.publisher.publish(Step(21), to: "q", id: "a", unique: "u")
        let again = try await fixture.publisher.publish(Step(1), to: "q", unique: "u")
        #expect("\(job)" == "a" && !job.isDuplicate && again.isDuplicate && again == job)
        #expect(try await job.state == .ready)
        try await fixture.publisher.publish(Step(1), to: "other", id: "a")
        try await fixture.broker.running(fixture.worker) {
            try await eventually(is: 0.25 as Double?) {
                fixture.broker.clock.advance(by: .milliseconds(200))
                return try await job.progress
            }
            let late = await #expect(throws: WarrenError.self) { try await job.value(timeout: .zero) }
            #expect(late?.code == .timedOut)
            gate.open()
            #expect(try await job.value == 42)
            #expect(try await JobHandle<Step>(id: "a", in: "q", fixture.publisher).value == 42)
            #expect(
                try await JobHandle<Message>(id: "a", in: "q", fixture.publisher).value.body
                    == Data("42".utf8))
            #expect(try await fixture.jobs.wait(for: job).queue == "q")
            #expect(try await fixture.jobs.list(matching: JobFilter(id: job)).jobs.count == 1)
            #expect(try await !job.cancel())
        }
    }

    @Test func theValueOfAJobThatDoesNotSucceedIsItsError() async throws {
        let fixture = try Fixture(.sqlite) { $0.retry = .never }
        fixture.queue.handle(Chore.self) { _, _ in }
        let (dead, cancelled) = (
            try await fixture.publisher.publish(Step(1, failures: 1), to: "q"),
            try await fixture.publisher.publish(Chore())
        )
        let waiting = try await fixture.publisher.publish(Chore(), after: .jobs([dead, cancelled]))
        #expect(try await cancelled.cancel())
        try await fixture.running {
            #expect(await errorText { _ = try await dead.value } == "failure 1")
            #expect(await errorText { try await cancelled.value } == "it was cancelled")
            #expect(try await waiting.state == .cancelled)
            try await fixture.publisher.publish(Chore()).value
        }
    }

    @Test func whatNeedsAStoreSaysSo() async throws {
        let job = try await Publisher(TestBroker().publisherSettings).publish(Step(1), to: "q")
        #expect(await errorText { _ = try await job.state }.hasPrefix("the state of a job needs a store"))
        #expect(await errorText { _ = try await job.value }.hasSuffix("without one, use 'call'"))
        let fixture = try Fixture(.sqlite) { $0.isTracked = false }
        try await fixture.running {
            let job = try await fixture.publisher.publish(Step(1), to: "q")
            #expect(
                await errorText { try await job.cancel() }
                    == "cancelling a job needs a store that tracks the queue 'q'")
        }
    }

    @Test func anOperationHasCheckpointsFollowUpsAndTheProgressOfItsChain() async throws {
        let (fixture, gate, next) = (try Fixture(.sqlite), Gate(), Shared<JobHandle<Step>?>(nil))
        fixture.queue.handle(
            Chore.self,
            with: .operation { _, context in
                guard let saved = try context.checkpoint(as: Int.self) else {
                    try context.saveCheckpoint(4)
                    throw Oops()
                }
                let followUp = try context.publish(Step(saved), to: "q")
                next.update { $0 = followUp }
                return TaskOperation {}.then { try await gate.wait() }
            })
        try await fixture.running {
            let job = try JobHandle<Chore>(id: await fixture.broker.run(Chore()).id, fixture.publisher)
            try await eventually(is: 0.5 as Double?) {
                fixture.broker.clock.advance(by: .milliseconds(500))
                return try await job.progress
            }
            let followUp = try #require(next.value)
            #expect(
                await errorText { _ = try await followUp.state }.contains("only once its job has succeeded"))
            gate.open()
            try await job.value
            #expect(try await followUp.value == 8)
        }
    }
}

/// What a user's test can do, with a store and without.
struct TestBrokerTests {
    private func running(
        _ isTracked: Bool,
        handler: @escaping @Sendable (TestBroker, Chore) async throws -> Void = { _, _ in },
        body: (TestBroker) async throws -> Void
    ) async throws {
        let broker = TestBroker(now: Date(timeIntervalSince1970: 0), store: isTracked ? .inMemory() : nil)
        let worker = Worker(broker.workerSettings)
        worker.handle(Chore.self) { job, _ in try await handler(broker, job) }
        try await broker.running(worker) { try await body(broker) }
    }

    @Test(arguments: [false, true]) func aRunTakesOptionsAndMovesTheClockOnlyAsFarAsItMust(isTracked: Bool)
        async throws
    {
        try await running(isTracked) { broker in
            try await Publisher(broker.publisherSettings).publish(
                Chore(number: 1), when: .after(.seconds(7200)))
            #expect(
                try await broker.run(Chore()).outcome == .succeeded
                    && broker.clock.now.timeIntervalSince1970 == 0)
            let result = try await broker.run(
                Chore(), id: "a", when: .after(.seconds(3600)), priority: .high, key: isTracked ? "k" : nil)
            #expect(result.id == "a" && result.outcome == .succeeded)
            #expect(
                try await broker.run(Chore(), expiresAt: broker.clock.now - 1).error?.contains("expired")
                    == true)
            #expect((3600..<3601).contains(broker.clock.now.timeIntervalSince1970))
            guard isTracked else { return }
            #expect(await errorText { try await broker.run(Chore(), id: "a") }.contains("duplicate of 'a'"))
            #expect(
                try await broker.run(Chore(), unique: .key("k", debounce: .seconds(5)), after: .jobs(["a"]))
                    .outcome == .succeeded)
        }
    }

    @Test(arguments: [false, true]) func delayedJobsAndRetriesAreListed(isTracked: Bool) async throws {
        try await running(isTracked) { _, _ in
            throw JobError.retry(after: .seconds(5), "later")
        } body: { broker in
            try await Publisher(broker.publisherSettings).publish(
                Chore(number: 1), when: .after(.seconds(60)))
            try await broker.run(Chore(number: 2))
            let delayed = try await broker.delayed(Chore.self)
            #expect(
                delayed.map { [$0.job.number, $0.attempts, Int($0.readyAt.timeIntervalSince1970)] } == [
                    [2, 1, 5], [1, 0, 60],
                ])
        }
    }

    @Test(arguments: [false, true], Interruption.allCases) func aJobCanBeInterrupted(
        isTracked: Bool, interruption: Interruption
    ) async throws {
        let (expected, done) = (
            [Interruption.stop: JobOutcome.requeued, .timeout: .retried, .cancel: .cancelled][interruption],
            Shared<[Int]>([])
        )
        try await running(isTracked) { broker, job in
            for page in 0..<3 where job.number == 1 && done.value.count < 2 {
                try Task.checkCancellation()
                done.append(page)
                if page == 1 { broker.interruptJobs(by: interruption) }
            }
        } body: { broker in
            #expect(try await broker.run(Chore(), interruptedBy: interruption).outcome == expected)
            try await broker.waitUntilIdle()
            #expect(try await broker.run(Chore(number: 1)).outcome == expected && done.value == [0, 1])
            #expect(broker.clock.now.timeIntervalSince1970 == 0)
        }
    }

    @Test func aWorkersHookSeesAChild() async throws {
        let it = try Fixture(.sqlite)
        var settings = it.broker.workerSettings
        settings.onPublish = [{ message, _ in message.headers["tenant"] = "acme" }]
        let (worker, tenants) = (Worker(settings), Shared<[String?]>([]))
        worker.queue("q").handle(Step.self) { step, context in
            tenants.append(context.message.headers["tenant"]?.string)
            if step.number == 1 { _ = try await context.start("child", Step(2), to: "q") }
            return 0
        }
        try await it.broker.running(worker) {
            try await it.publisher.publish(Step(1), to: "q")
            try await eventually(is: [nil, "acme"]) { tenants.value }
        }
    }

    @Test func aHandleIsOnlyForAJobOfItsTypeAndQueue() async throws {
        struct Other: JobWithReply {
            typealias Reply = Int
            static let name = "other", queue = "q"
        }
        let it = try Fixture(.sqlite)
        try await it.running {
            let job = try await it.publisher.publish(
                Step(1), to: "q", id: "a", unique: .key("u", for: .seconds(60)))
            #expect(try await job.value == 2)
            let wrong = try JobHandle<Other>(id: "a", it.publisher)
            let errors = [
                await errorText { _ = try await wrong.value }, await errorText { try await wrong.cancel() },
                await errorText { _ = try await it.publisher.call(Other(), unique: "u") },
            ]
            #expect(errors.allSatisfy { $0 == "the job 'a' is named 'step', and not 'other'" }, "\(errors)")
            #expect(
                await errorText { _ = try await JobHandle<Step>(id: "a", in: "r", it.publisher).state }
                    .contains("is in 'q'"))
        }
    }
}
