import Foundation
import TestSupport
import Testing
import WarrenStore
import WarrenTesting

@testable import Warren

/// What is meant for one job reaches that job, and no other.
struct IdentityTests {

    @Test(arguments: Engine.all) func anOutcomeDoesNotReachAJobThatGotItsNumber(engine: Engine) async throws {
        let (it, gate) = (try Fixture(engine), TestSupport.Gate())
        it.handle { _, _ in try await gate.wait() }
        try await it.running {
            try await it.publisher.publish(Step(1), to: "q", id: "old")
            try await eventually(is: [1]) { it.starts.value }
            try await it.loseEveryJob()
            try await it.publisher.publish(Step(2), to: "other", id: "new")
            gate.open()
            try await it.broker.waitUntilIdle()
        }
        let job = try await it.jobs.job("new")
        #expect(job.state == .ready && job.result == nil)
    }

    @Test(arguments: Engine.all) func aCancelDoesNotReachARunThatHadItsNumber(engine: Engine) async throws {
        let (it, gate, cancelled) = (try Fixture(engine), TestSupport.Gate(), Shared<[Int]>([]))
        it.handle { step, _ in
            do { try await gate.wait() } catch { cancelled.append(step.number) }
        }
        try await it.running {
            try await it.publisher.publish(Step(1), to: "q", id: "old")
            try await eventually(is: [1]) { it.starts.value }
            try await it.loseEveryJob()
            try await it.publisher.publish(Step(2), to: "q", id: "new")
            try await eventually(is: [1, 2]) { it.starts.value }
            try await it.jobs.cancel("new")
            try await eventually(is: 1) {
                _ = try await it.worker.catchUpWithStore()
                return it.worker.status.queues[0].running
            }
            gate.open()
            try await it.broker.waitUntilIdle()
        }
        #expect(cancelled.value == [2])
    }

    @Test(arguments: Engine.all) func anOutcomeBringsItsLostRowBack(engine: Engine) async throws {
        let (it, gate) = (try Fixture(engine), TestSupport.Gate())
        it.handle { step, context in
            try await gate.wait()
            if step.number == 2 { try context.publish(Step(3), to: "q") }
        }
        try await it.running {
            try await it.publisher.publish(Step(1, failures: 1), to: "q", id: "fails", unique: "u")
            try await it.publisher.publish(Step(2), to: "q", id: "succeeds")
            try await eventually(is: 2) { it.starts.value.count }
            try await it.loseEveryJob()
            gate.open()
            try await it.broker.waitUntilIdle()
            #expect(try await it.publisher.publish(Step(9), to: "q", unique: "u").id == "fails")
            try await it.broker.advance(by: .seconds(13))
        }
        #expect(it.starts.value.sorted() == [1, 1, 2, 3])
        #expect(try await it.jobs.job("fails").attempts == 2)
        #expect(try await it.jobs.job("succeeds").result(as: Int.self) == 4)
    }

    @Test(arguments: Engine.all, ["id", "unique key"])
    func aLostRowComesBackDeadIfItsPlaceIsTaken(engine: Engine, taken: String) async throws {
        let (it, gate) = (try Fixture(engine), TestSupport.Gate())
        it.handle { _, _ in try await gate.wait() }
        try await it.running {
            try await it.publisher.publish(Step(1, failures: 1), to: "q", id: "a", unique: "u")
            try await eventually(is: [1]) { it.starts.value }
            try await it.loseEveryJob()
            try await it.publisher.publish(
                Step(2), to: "q", id: taken == "id" ? "a" : "b", when: .after(.seconds(60)),
                unique: taken == "id" ? nil : "u")
            gate.open()
            try await it.broker.advance(by: .seconds(60))
        }
        let jobs = try await it.jobs.list().jobs
        #expect(jobs.map(\.state) == [.dead, .succeeded] && it.starts.value == [1, 2])
        #expect(jobs.first?.error?.contains("another job has its \(taken)") == true)
    }
}
