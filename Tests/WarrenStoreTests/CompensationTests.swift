import Foundation
import TestSupport
import Testing
import WarrenTesting

@testable import Warren
@testable import WarrenStore

struct CompensationTests {
    let notes = Shared<[String]>([])

    @Test(arguments: Engine.all, ["waiting", "running", "now"]) func aCancelIsRaisedOnceAndReachesTheChildren(
        engine: Engine, when: String
    ) async throws {
        let it = try Fixture(engine)
        it.flow { [notes] context in
            try await context.start("child", Step(1), to: "q", when: .after(.seconds(9 * 86_400)))
            do {
                if when == "running" {
                    try await context.step("slow") { _ in
                        notes.append("slow")
                        try await Task.sleep(for: .seconds(60))
                    }
                }
                _ = try await context.wait(for: "never", as: Int.self)
            } catch is CancellationError {
                try await context.start("notice", Step(2), to: "q")
                try await context.sleep("pause", for: .seconds(60))
                try await context.step("refund") { _ in notes.append("refund") }
            }
            return "returned"
        }
        try await it.running {
            let job = try await it.publisher.publish(Flow())
            try await when == "running" ? eventually { notes.value == ["slow"] } : it.broker.waitUntilIdle()
            try await it.jobs.cancel(matching: JobFilter(id: job), atOnce: when == "now")
            try await it.broker.advance(by: .seconds(120))
            #expect(
                try await job.state == .cancelled
                    && notes.value.count { $0 == "refund" } == (when == "now" ? 0 : 1))
            #expect(
                try await it.jobs.steps(of: job).compactMap(\.childState)
                    == (when == "now" ? [.cancelled] : [.cancelled, .succeeded]))
        }
    }

    @Test(arguments: Engine.all, [true, false]) func aCancelInTheFirstStepIsCompensated(
        engine: Engine, isRunning: Bool
    ) async throws {
        let it = try Fixture(engine)
        it.flow { [notes] context in
            do {
                try await context.step("charge") { _ in
                    notes.append("charge")
                    if isRunning { try await Task.sleep(for: .seconds(60)) }
                    throw JobError.retry(after: .seconds(3600), "later")
                }
            } catch is CancellationError {
                try await context.step("refund") { _ in notes.append("refund") }
            }
            return ""
        }
        try await it.running {
            let job = try await it.publisher.publish(Flow())
            try await isRunning ? eventually { notes.value == ["charge"] } : it.broker.waitUntilIdle()
            try await job.cancel()
            try await it.broker.advance(by: .seconds(10))
            #expect(try await job.state == .cancelled && notes.value == ["charge", "refund"])
        }
    }

    @Test(arguments: Engine.all, [2, 3]) func aRunThatFailsBeforeItsCancelIsRaisedStillOwesTheCompensation(
        engine: Engine, failures: Int
    ) async throws {
        let (it, failuresLeft) = (try Fixture(engine), Shared(0))
        it.flow { [notes] context in
            if failuresLeft.value > 0 {
                failuresLeft.update { $0 -= 1 }
                throw Oops("no connection")
            }
            do { return try await context.wait(for: "never", as: String.self) } catch is CancellationError {
                try await context.step("refund") { _ in notes.append("refund") }
                return ""
            }
        }
        try await it.running {
            let job = try await it.start()
            failuresLeft.update { $0 = failures }
            try await job.cancel()
            try await it.broker.advance(by: .seconds(600))
            if failures == 3 {
                #expect(try await job.state == .dead && notes.value.isEmpty)
                try await it.jobs.retry(matching: JobFilter(id: job))
                try await it.broker.waitUntilIdle()
            }
            #expect(try await job.state == .cancelled && notes.value == ["refund"])
        }
    }

    @Test(arguments: Engine.all) func aRetryKeepsATimeoutWhoseCompensationHasStarted(engine: Engine)
        async throws
    {
        let it = try Fixture(engine) { ($0.timeout, $0.retry) = (.seconds(30), RetryPolicy(attempts: 1)) }
        it.flow { [notes] context in
            guard try await context.wait(for: "packed", as: Int.self, timeout: .seconds(3600)) == nil else {
                return "shipped"
            }
            return try await context.step("refund") { _ in
                notes.append("refund")
                if notes.value.count == 1 { try await TestSupport.Gate().wait() }
                return "refunded"
            }
        }
        try await it.running {
            let job = try await it.start()
            it.broker.clock.advance(by: .seconds(3600))
            try await eventually {
                _ = try await it.worker.catchUpWithStore()
                return notes.value == ["refund"]
            }
            it.broker.clock.advance(by: .seconds(30))
            try await eventually { try await job.state == .dead }
            #expect(try await it.steps(job) == ["packed timed_out"])
            try await it.jobs.retry(matching: JobFilter(id: job))
            #expect(try await it.steps(job) == ["packed timed_out", "refund done"])
        }
    }

    @Test(arguments: Engine.all, [true, false]) func aCancelSparesTheStepThatFollowsATimeoutAndNoOther(
        engine: Engine, isRunning: Bool
    ) async throws {
        let (it, mayEnd) = (try Fixture(engine), TestSupport.Gate())
        it.flow { [notes] context in
            _ = try await context.wait(for: "packed", as: Int.self, timeout: .seconds(60))
            try await context.step("refund") { _ in
                notes.append("refund")
                if isRunning { try await mayEnd.wait() }
                #expect(!Task.isCancelled)
                if notes.value.count < 3 { throw JobError.retry(after: .seconds(3600), "later") }
            }
            try await context.step("advertise") { _ in notes.append("advertise") }
            return ""
        }
        try await it.running {
            let job = try await it.start()
            it.broker.clock.advance(by: .seconds(60))
            try await eventually {
                _ = try await it.worker.catchUpWithStore()
                return try await job.state == (isRunning ? .running : .retrying) && notes.value == ["refund"]
            }
            try await job.cancel()
            _ = try await it.worker.catchUpWithStore()
            mayEnd.open()
            try await it.pass(days: 1)
            #expect(try await it.steps(job) == ["packed timed_out", "refund done", "advertise cancelled"])
            #expect(try await job.state == .cancelled && notes.value == ["refund", "refund", "refund"])
        }
    }

    @Test(arguments: [true, false]) func onlyACancelAtOnceStopsARunningCompensation(isAtOnce: Bool)
        async throws
    {
        let (it, mayEnd) = (try Fixture(.sqlite), TestSupport.Gate())
        it.flow { [notes] context in
            try? await context.step("ship") { _ -> Void in throw JobError.fail("no stock") }
            try await context.step("refund") { _ in
                notes.append("begun")
                try await mayEnd.wait()
                notes.append("ended")
            }
            try await context.sleep("rest", for: .seconds(60))
            return ""
        }
        try await it.running {
            let job = try await it.publisher.publish(Flow())
            try await eventually { notes.value == ["begun"] }
            try await job.cancel()
            if isAtOnce {
                _ = try await it.jobs.store.editor.apply(
                    .cancel(reason: "now"), to: JobFilter(id: job), limit: 1, observe: { _ in })
            }
            _ = try await it.worker.catchUpWithStore()
            if !isAtOnce { mayEnd.open() }
            try await it.broker.waitUntilIdle()
            #expect(
                try await job.state == .cancelled && notes.value == ["begun"] + (isAtOnce ? [] : ["ended"]))
        }
    }

    @Test func aCancelEndsALoopOfStepsThatFail() async throws {
        let it = try Fixture(.sqlite)
        it.flow { [notes] context in
            for number in 0..<100 {
                do {
                    try await context.step("try \(number)", attempts: number == 1 ? 2 : 1) { _ in
                        notes.append("\(number)")
                        throw Oops()
                    }
                } catch is StepFailure {}
            }
            return ""
        }
        try await it.running {
            let job = try await it.start()
            try await job.cancel()
            #expect(try await it.steps(job) == ["try 0 failed", "try 1 failed", "try 2 cancelled"])
        }
    }
}
