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
}
