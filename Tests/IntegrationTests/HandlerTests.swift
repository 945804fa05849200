import Foundation
import TestSupport
import Testing
import Warren
import WarrenAMQP

/// An asynchronous operation that knows nothing of Warren.
private final class Legacy: Operation, @unchecked Sendable {
    let state = Shared((isExecuting: false, isFinished: false, isReady: true))
    let error = Shared<(any Error)?>(nil)

    override var isAsynchronous: Bool { true }
    override var isReady: Bool { state.value.isReady && super.isReady }
    override var isExecuting: Bool { state.value.isExecuting }
    override var isFinished: Bool { state.value.isFinished }
    override func start() { state.update { $0.isExecuting = true } }

    func end() {
        willChangeValue(forKey: "isFinished")
        state.update { ($0.isExecuting, $0.isFinished) = (false, true) }
        didChangeValue(forKey: "isFinished")
    }
}

extension Legacy: FailableOperation {
    var failure: (any Error)? { error.value }
}

private struct Other: Job {
    static let name = "other"
}

extension OnRabbitMQ {
    struct Handlers {
        @Test(arguments: ["task", "callback", "blocking", "operation"])
        func eachFormAcksSuccessAndDeadLettersFailure(form: String) async throws {
            let rig = try Rig()
            let work: @Sendable (Chore) throws -> Void = { if $0.id == 1 { throw Oops("no \(form)") } }
            let handlers: [String: Handler<Chore>] = [
                "task": .task { chore, _ in try work(chore) },
                "callback": .callback { chore, _, finish in
                    DispatchQueue.global().async { finish(with: Result { try work(chore) }) }
                },
                "blocking": .blocking { chore, _ in try work(chore) },
                "operation": .operation { chore, _ in TaskOperation { try work(chore) } },
            ]
            rig.queue.handle(Chore.self, with: try #require(handlers[form]))
            try await rig.start()
            try await rig.publish(0..<3)
            let letter = try await rig.deadLetters(1)[0]
            #expect(letter.error == "no \(form)" && letter.message.body == Data(#"{"id":1}"#.utf8))
            try await Rabbit.expect(rig.name)
            #expect(rig.status.succeeded == 2 && rig.status.acks == 3)
        }

        @Test(arguments: [true, false]) func fiftyBlockingJobsRunTogetherAndHoldNothingUp(asOperations: Bool)
            async throws
        {
            let other = Rabbit.queue()
            let rig = try Rig(limit: 50)
            let (gate, overlap) = (makeGate(), Overlap())
            let block: @Sendable () -> Void = {
                overlap.enter()
                gate.block()
            }
            rig.queue.handle(
                Chore.self,
                with: asOperations
                    ? .operation { _, _ in BlockOperation(block: block) } : .blocking { _, _ in block() })
            rig.worker.queue(other).handle(Chore.self) { _, _ in try await Task.sleep(for: .milliseconds(1)) }
            try await rig.start()
            try await rig.publish(0..<60)
            // Dispatch would get there too, at about one thread a second.
            try await eventually(is: 50, timeout: .seconds(20)) { overlap.now }
            try await makePublisher().publish(contentsOf: (0..<20).map { Chore(id: $0) }, to: other)
            try await Rabbit.expect(other)
            try await Rabbit.expect(rig.name, ready: 10, unacked: 50)
            gate.open()
            try await Rabbit.expect(rig.name)
        }

        @Test func anOperationThatWaitsForOneThatNobodyRunsIsReported() async throws {
            let (rig, gate) = (try Rig { $0.stuckAfter = .milliseconds(50) }, makeGate())
            let (slow, middle, forgotten) = (
                TaskOperation { try await gate.wait() }, BlockOperation {}, BlockOperation {}
            )
            middle.addDependency(slow)
            let others = OperationQueue()
            for operation in [slow, middle] { others.addOperation(operation) }
            rig.queue.handle(
                Chore.self,
                with: .operation { job, _ in
                    let operation = BlockOperation {}
                    operation.addDependency(job.id == 0 ? middle : forgotten)
                    return operation
                })
            try await eventually { slow.isExecuting }
            try await rig.start()
            try await rig.publish(0..<1)
            try await eventually { rig.status.running == 1 }
            let id = try await makePublisher().publish(Chore(id: 1), to: rig.name).id
            try await rig.logs.expect("nothing that it depends on is running")
            forgotten.start()
            try await Rabbit.expect(rig.name, unacked: 1)
            #expect(rig.logs.all.filter { $0.contains("is not ready") }.map { $0.contains(id) } == [true])
            gate.open()
            try await Rabbit.expect(rig.name)
        }

        @Test func aForeignOperationStartsWhenReadyKeepsItsCompletionBlockAndCanFail() async throws {
            let rig = try Rig()
            let (legacy, dependency, completions) = (Legacy(), BlockOperation {}, Shared(0))
            legacy.addDependency(dependency)
            legacy.state.update { $0.isReady = false }
            legacy.completionBlock = { completions.update { $0 += 1 } }
            rig.queue.handle(Chore.self, with: .operation { _, _ in legacy })
            try await rig.start()
            try await rig.publish(0..<1)
            try await eventually { rig.status.running == 1 }
            dependency.start()
            try await Rabbit.expect(rig.name, unacked: 1)
            #expect(!legacy.isExecuting)
            legacy.state.update { $0.isReady = true }
            try await eventually { legacy.isExecuting }
            try await Rabbit.expect(rig.name, unacked: 1)
            legacy.error.update { $0 = Oops("legacy failed") }
            legacy.end()
            #expect(try await rig.deadLetters(1)[0].error == "legacy failed")
            try await eventually(is: 1) { completions.value }
        }

        @Test func anOperationThatWasAlreadyStartedFailsTheJob() async throws {
            let rig = try Rig()
            let shared = BlockOperation {}
            rig.queue.handle(Chore.self, with: .operation { _, _ in shared })
            try await rig.start()
            try await rig.publish(0..<4)
            #expect(try await rig.deadLetters(3).allSatisfy { $0.error.contains("already started") })
        }

        @Test func aForeignOperationThatEndsBecauseItWasCancelledIsNotAcked() async throws {
            let rig = try Rig()
            let legacy = Legacy()
            rig.queue.handle(Chore.self, with: .operation { _, _ in legacy })
            try await rig.start()
            try await rig.publish(0..<1)
            try await eventually { legacy.isExecuting }
            rig.worker.stopNow()
            try await eventually { legacy.isCancelled }
            legacy.end()
            try await rig.finished()
            try await Rabbit.expect(rig.name, ready: 1)
        }

        @Test func aDroppedCallbackIsAFailureThatSaysSo() async throws {
            let rig = try Rig(limit: 1)
            rig.queue.handle(Chore.self, with: .callback { _, _, _ in })
            try await rig.start()
            try await rig.publish(0..<2)
            #expect(try await rig.deadLetters(2).allSatisfy { $0.error.contains("dropped without a call") })
        }

        @Test func cancelledWhileQueuedItNeverRunsAndIsRequeued() async throws {
            let rig = try Rig(limit: 1)
            let (gate, runs) = (makeGate(), Shared<[Bool]>([]))
            rig.queue.handle(Chore.self) { _, context in runs.append(context.isRedelivered) }
            let occupant = TaskOperation { try await gate.wait() }
            rig.queue.addOperation(occupant)
            try await rig.start()
            try await rig.publish(0..<1)
            try await eventually(is: 2) { rig.queue.operationCount }
            for operation in rig.queue.operations where operation !== occupant { operation.cancel() }
            try await eventually(is: 1) { rig.status.redeliveries }
            gate.open()
            try await Rabbit.expect(rig.name)
            #expect(runs.value == [true])
        }

        @Test func cancelledWhileRunningItKeepsItsSlotAndMessage() async throws {
            let rig = try Rig(limit: 1)
            let (gate, overlap) = (makeGate(), Overlap())
            rig.queue.handle(Chore.self) { _, context in
                await overlap.during { await gate.waitIgnoringCancellation() }
                context.markFinished()
            }
            try await rig.start()
            try await rig.publish(0..<2)
            try await eventually(is: 1) { overlap.now }
            rig.queue.cancelAllOperations()
            try await Rabbit.expect(rig.name, ready: 1, unacked: 1)
            #expect(overlap.total == 1 && rig.status.acks == 0)
            gate.open()
            try await Rabbit.expect(rig.name)
            #expect(overlap.total == 2 && overlap.peak == 1)
        }

        @Test func finishRacingCancelSettlesEachDeliveryOnce() async throws {
            let rig = try Rig(limit: 50, kind: .classic)
            let isRacing = Shared(true)
            rig.queue.handle(
                Chore.self,
                with: .callback { _, _, finish in
                    finish.onCancel { finish(throwing: CancellationError()) }
                    DispatchQueue.global().async { finish() }
                })
            try await rig.publish(0..<10_000)
            try await rig.start()
            Thread.detachNewThread {
                while isRacing.value {
                    rig.queue.cancelAllOperations()
                    usleep(300)
                }
            }
            defer { isRacing.update { $0 = false } }
            try await Rabbit.expect(rig.name)
            let status = rig.status
            #expect(status.succeeded == 10_000 && status.acks == 10_000 && status.requeued > 0)
            #expect(status.deliveries == status.acks + status.requeued)
            #expect(rig.logs.count("Consuming") == 1, "a second settlement would close the channel")
        }

        @Test func namesPickHandlers() async throws {
            let rig = try Rig(limit: 1)
            let seen = Shared<[String]>([])
            rig.queue.handle(Chore.self) { chore, _ in seen.append("chore \(chore.id)") }
            try await rig.start()
            try await Rabbit.send([Envelope(#"{"id":1}"#)], to: rig.name)
            try await eventually(is: ["chore 1"]) { seen.value }

            rig.queue.handle(Other.self) { _, _ in seen.append("other") }
            try await Rabbit.send(
                [Envelope("{}") { $0.type = "other" }, Envelope(#"{"id":2}"#)], to: rig.name)
            #expect(try await rig.deadLetters(1)[0].error.contains("a job with no name"))

            rig.queue.handleMessages { message, context in
                seen.append("raw \(message.name ?? "-") \(context.id.count)")
            }
            try await Rabbit.send([Envelope("x"), Envelope("y") { $0.type = "new" }], to: rig.name)
            try await eventually(is: ["chore 1", "other", "raw - 36", "raw new 36"]) { seen.value }
        }

        @Test func anUnknownNameIsRetriedAndThenListsTheKnownOnes() async throws {
            let rig = try Rig(attempts: 3)
            rig.queue.handle(Chore.self) { _, _ in }
            rig.queue.handle(Other.self) { _, _ in }
            try await rig.start()
            try await Rabbit.send([Envelope("{}") { $0.type = "newer" }], to: rig.name)
            let letter = try await rig.deadLetters(1)[0]
            #expect(
                letter.attempts == 3
                    && letter.error == "no handler for the job 'newer'; the worker knows chore, other")
        }

        @Test func undecodableBodiesAreDeadLettersWithTheirBytesAndNoRetries() async throws {
            let rig = try Rig(attempts: 5)
            rig.queue.handle(Chore.self) { _, _ in }
            try await rig.start()
            let bodies = [Data(#"{"id":"#.utf8), Data([0x80, 0xFF])]
            try await Rabbit.send(bodies.map(Envelope.init(body:)) + [Envelope(#"{"id":1}"#)], to: rig.name)
            let letters = try await rig.deadLetters(2)
            #expect(Set(letters.map(\.message.body)) == Set(bodies))
            #expect(letters.allSatisfy { $0.attempts == 1 && $0.error.contains("cannot decode") })
            try await eventually { rig.status.succeeded == 1 }
        }

        @Test func worksWithAMQPTools() async throws {
            let outbound = Rabbit.queue()
            let rig = try Rig()
            let seen = Shared<[Int]>([])
            rig.queue.handle(Chore.self) { chore, _ in seen.append(chore.id) }
            try await rig.start()
            try await Child.run(["amqp-publish", "-u", Rabbit.url, "-r", rig.name, "-b", #"{"id":7}"#])
            try await eventually(is: [7]) { seen.value }

            try await makePublisher().publish(Chore(id: 8), to: outbound)
            #expect(
                try await Child.run(["amqp-get", "-u", Rabbit.url, "-q", outbound]).output == #"{"id":8}"#)
        }
    }
}
