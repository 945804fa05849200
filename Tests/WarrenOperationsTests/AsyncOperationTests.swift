import Foundation
import TestSupport
import Testing
import WarrenOperations

/// Does nothing until the test finishes it.
final class Manual: AsyncOperation<Int>, @unchecked Sendable {
    let runs = Shared(0)
    override func main() { runs.update { $0 += 1 } }
}

func makeQueue(limit: Int) -> OperationQueue {
    let queue = OperationQueue()
    queue.maxConcurrentOperationCount = limit
    return queue
}

extension OperationQueue {
    /// `addOperations` cannot be called from an async test.
    func add(_ operations: [Operation]) { addOperations(operations, waitUntilFinished: false) }
}

struct AsyncOperationTests {
    @Test(.timeLimit(.minutes(1))) func nilIsAValueLikeAnyOther() async throws {
        let operation = TaskOperation<Int?> { nil }
        operation.start()
        #expect(try await operation.value == nil && operation.result != nil)
    }

    @Test func goesFromReadyThroughExecutingToFinished() throws {
        let operation = Manual()
        #expect(operation.isReady && !operation.isExecuting && !operation.isFinished)
        operation.start()
        #expect(operation.isExecuting && !operation.isFinished && operation.result == nil)
        operation.finish(returning: 7)
        #expect(!operation.isExecuting && operation.isFinished)
        #expect(try operation.result?.get() == 7)
    }

    @Test func onlyTheFirstStartAndFinishCount() throws {
        let operation = Manual()
        operation.start()
        operation.start()
        operation.finish(returning: 1)
        operation.finish(throwing: Oops())
        operation.start()
        #expect(operation.runs.value == 1)
        #expect(try operation.result?.get() == 1)
    }

    @Test func staysFinishedIfItFinishesInsideStart() async throws {
        let queue = makeQueue(limit: 1)
        let operations = (0..<3).map { number in CallbackOperation<Int> { $0(returning: number) } }
        queue.add(operations)
        try await eventually { queue.operationCount == 0 }
        #expect(operations.allSatisfy { $0.isFinished && !$0.isExecuting })
    }

    @Test func cancelledWhileQueuedNeverRuns() async throws {
        let queue = makeQueue(limit: 1)
        let (first, second) = (Manual(), Manual())
        queue.add([first, second])
        second.cancel()
        #expect(!second.isFinished)
        first.finish(returning: 0)
        try await eventually { second.isFinished }
        #expect(second.runs.value == 0)
        #expect(second.failure is CancellationError)
    }

    @Test func cancelledWhileRunningKeepsItsSlot() async throws {
        let queue = makeQueue(limit: 1)
        let first = Manual()
        let firstHadFinished = Shared<Bool?>(nil)
        queue.addOperation(first)
        queue.addOperation { firstHadFinished.update { $0 = first.isFinished } }
        try await eventually { first.runs.value == 1 }
        first.cancel()
        #expect(first.isExecuting && !first.isFinished)
        first.finish(returning: 5)
        try await eventually(is: true) { firstHadFinished.value }
        #expect(try first.result?.get() == 5)
    }

    @Test func aFinishBeforeTheStartWaitsForIt() throws {
        let operation = Manual()
        operation.finish(returning: 3)
        #expect(!operation.isFinished)
        operation.start()
        #expect(try operation.result?.get() == 3)
        #expect(operation.runs.value == 0)
    }

    @Test func misuseFailsAndDoesNotTrap() {
        let early = Manual()
        early.addDependency(Manual())
        early.start()
        #expect((early.failure as? OperationError)?.code == .notReady)

        let empty = AsyncOperation<Void>()
        empty.start()
        #expect((empty.failure as? OperationError)?.code == .mainNotOverridden)
    }

    @Test func cancelHandlersRunOnceAndNotAfterTheFinish() {
        let calls = Shared<[String]>([])
        let operation = Manual()
        operation.start()
        operation.onCancel { calls.append("before") }
        operation.cancel()
        operation.cancel()
        operation.onCancel { calls.append("after") }
        operation.finish(returning: 0)
        operation.onCancel { calls.append("finished") }
        #expect(calls.value == ["before", "after"])
    }

    @Test func cancelReachesTheTask() async throws {
        let hasStarted = Shared(false)
        let operation = TaskOperation {
            hasStarted.update { $0 = true }
            try await Gate().wait()
        }
        operation.start()
        try await eventually { hasStarted.value }
        operation.cancel()
        try await eventually { operation.failure is CancellationError }
    }

    @Test func aDroppedCallbackIsAFailure() {
        let operation = CallbackOperation<Void> { _ in }
        operation.start()
        #expect((operation.failure as? OperationError)?.code == .callbackDropped)
    }

    @Test func aThrowingBodyReportsItsOwnError() {
        let operation = CallbackOperation<Void> { _ in throw Oops() }
        operation.start()
        #expect(operation.failure as? Oops == Oops())
    }

    @Test func finishRacingCancelEndsEachOperationOnceAndFreesIt() async throws {
        final class Racer: AsyncOperation<Void>, @unchecked Sendable {
            let alive: Overlap
            init(_ alive: Overlap) {
                self.alive = alive
                alive.enter()
            }
            deinit { alive.leave() }
            override func main() {
                onCancel { self.finish(throwing: CancellationError()) }
                DispatchQueue.global().async { self.finish() }
            }
        }
        let (alive, completions, queue) = (Overlap(), Shared(0), makeQueue(limit: 16))
        for round in 1...100 {
            for _ in 0..<1000 {
                let racer = Racer(alive)
                racer.completionBlock = { completions.update { $0 += 1 } }
                queue.addOperation(racer)
                DispatchQueue.global().async { racer.cancel() }
            }
            try await eventually { completions.value >= round * 1000 }
        }
        try await eventually(is: 0) { alive.now }
        #expect(completions.value == 100_000)
    }
}
