import Foundation
import TestSupport
import Testing
import WarrenTesting

@testable import WarrenStore

struct GroupTests {
    @Test(arguments: Engine.all) func aSummaryRunsOnceAfterEveryMemberAndReadsTheirResults(engine: Engine)
        async throws
    {
        let (it, seen) = (try Fixture(engine, limit: 10), Shared<[String]>([]))
        it.handle { step, context in
            if step.number == 1 { try context.publish(Step(50), to: "q", group: context.message.group) }
            guard step.number == 99 else { return }
            let counts = try await context.jobs.counts(matching: context.prerequisites)
            var sum = 0
            try await context.jobs.forEach(matching: context.prerequisites) {
                sum += (try? $0.result(as: Int.self)) ?? 0
            }
            seen.append("\(counts[.succeeded]) \(counts[.dead]) \(sum)")
        }
        try await it.publisher.publish(
            contentsOf: [Step(1), Step(2, failures: 1), Step(3, failures: 9)], to: "q", group: "g")
        try await it.publisher.publish(Step(99), to: "q", after: .group("g"))
        #expect(
            await errorText { try await it.publisher.publish(Step(4), to: "q", group: "g") }.contains(
                "only its members' follow-ups"))
        try await it.running {
            #expect(
                try await it.jobs.counts(matching: JobQuery(group: "g")).finished == 2 && seen.value.isEmpty)
            try await it.broker.advance(by: .seconds(60))
            #expect(try await it.jobs.retry(matching: JobQuery(group: "g")) == 1)
            try await it.broker.advance(by: .seconds(60))
        }
        #expect(seen.value == ["3 1 106"] && it.starts.value.count { $0 == 3 } == 6)
    }

    @Test(arguments: Engine.all) func anEmptyBatchMakesItsGroupAndAnUnknownOneIsRefused(engine: Engine)
        async throws
    {
        let it = try Fixture(engine)
        #expect(
            await errorText { try await it.publisher.publish(Step(1), to: "q", after: .group("empty")) }
                .contains("there is no group 'empty'"))
        try await it.publisher.publish(contentsOf: [Step](), to: "q", group: "empty")
        try await it.publisher.publish(Step(1), to: "q", after: .group("empty"))
        try await it.running {}
        #expect(it.starts.value == [1])
    }

    @Test(arguments: Engine.all) func aDiamondRunsInOrderAndPassesResultsOn(engine: Engine) async throws {
        let (it, inputs) = (try Fixture(engine), Shared<[Int: [Int]]>([:]))
        it.handle { step, context in
            try await context.jobs.forEach(matching: context.prerequisites) { job in
                let value = try job.result(as: Int.self)
                inputs.update { $0[step.number, default: []].append(value) }
            }
            guard step.number == 1 else { return }
            let sides = try [2, 3].map {
                try context.publish(Step($0, failures: $0 - 2), to: "q", after: .jobs([context.id]))
            }
            try context.publish(Step(4), to: "q", after: .jobs(sides))
        }
        try await it.publisher.publish(Step(1), to: "q")
        try await it.running { try await it.broker.advance(by: .seconds(20)) }
        #expect(it.starts.value.last == 4 && inputs.value == [2: [2], 3: [2, 2], 4: [6, 4]])
    }

    @Test(arguments: Engine.all) func aChainIsCancelledWithTheReason(engine: Engine) async throws {
        let it = try Fixture(engine) { $0.retry = .never }
        for (first, failures) in [("dies", 1), ("is cancelled", 0)] {
            try await it.publisher.publish(Step(1, failures: failures), to: "q", id: first)
            try await it.publisher.publish(Step(2), to: "q", id: first + " 2", after: .jobs([first]))
            try await it.publisher.publish(Step(3), to: "q", id: first + " 3", after: .jobs([first + " 2"]))
        }
        try await it.jobs.cancel("is cancelled")
        #expect(try await it.state("is cancelled 3") == .cancelled)
        try await it.running {}
        #expect(try await it.jobs.job("dies 2").error == "the job 'dies' that it waited for died: failure 1")
        #expect(try await it.state("dies 3") == .cancelled && it.starts.value == [1])
        #expect(
            await errorText { try await it.publisher.publish(Step(1), to: "q", after: .jobs(["nobody"])) }
                .contains("no job with the id 'nobody'"))
    }

    @Test(arguments: Engine.all) func aBadFollowUpFailsItsJobAndAddsNone(engine: Engine) async throws {
        let it = try Fixture(engine) { $0.retry = .never }
        it.handle { _, context in
            try context.publish(Step(2), to: "q")
            try context.publish(Step(3), to: "q", after: .jobs(["nobody"]))
        }
        try await it.publisher.publish(Step(1), to: "q", id: "a")
        try await it.running {}
        #expect(
            try await it.jobs.list().jobs.map { $0.error?.contains("cannot publish a follow-up") } == [true])
    }

    @Test(arguments: Engine.all) func cancellingAGroupStopsWhatARunningMemberAdds(engine: Engine) async throws
    {
        let it = try Fixture(engine)
        it.queue.handleMessages(
            with: .callback { _, context, finish in
                try context.publish(Step(1), to: "q", group: "g")
                context.onCancel { finish() }
            })
        try await it.publisher.publish(Message(body: Data(), name: "split"), to: "q", group: "g")
        try await it.publisher.publish(Step(99), to: "q", after: .group("g"))
        try await it.broker.running(it.worker) {
            try await eventually(is: 1) { it.worker.status.queues[0].running }
            try await it.jobs.cancel(matching: JobQuery(group: "g"))
            try await it.broker.waitUntilIdle()
        }
        #expect(it.starts.value == [99])
    }
}
