import Foundation
import TestSupport
import Testing
import WarrenOperations

struct QueueOrderTests {
    let lines = Shared<[String]>([])

    @Test func anAsyncOperationHoldsItsSlotUntilItsAsyncPartIsDone() async throws {
        let operations = ["first", "second"].map { name in
            CallbackOperation<Void> { [lines] finish in
                lines.append("\(name) sync")
                DispatchQueue.global().asyncAfter(deadline: .now() + .milliseconds(20)) {
                    lines.append("\(name) async")
                    finish()
                }
            }
        }
        makeQueue(limit: 1).add(operations)
        try await operations[1].value
        #expect(lines.value == ["first sync", "first async", "second sync", "second async"])
    }

    @Test func aBlockOperationDoesNot() async throws {
        let (queue, later) = (makeQueue(limit: 1), DispatchQueue(label: "later"))
        later.suspend()
        for name in ["first", "second"] {
            queue.addOperation { [lines] in
                lines.append("\(name) sync")
                later.async { lines.append("\(name) async") }
            }
        }
        try await eventually { queue.operationCount == 0 }
        later.resume()
        try await eventually(is: ["first sync", "second sync", "first async", "second async"]) { lines.value }
    }

    @Test(arguments: [1, 3]) func slowRequestsRunExactlyAsManyAtATimeAsTheLimit(limit: Int) async throws {
        let (overlap, pending) = (Overlap(), Shared<[Finish<Void>]>([]))
        makeQueue(limit: limit).add(
            (0..<10).map { _ in
                CallbackOperation<Void> { finish in
                    overlap.enter()
                    pending.append(finish)
                }
            })
        for left in (1...10).reversed() {
            try await eventually(is: min(limit, left)) { pending.value.count }
            overlap.leave()
            pending.update { $0.removeFirst() }()
        }
        #expect(overlap.peak == limit && overlap.total == 10)
    }

    @Test func sumsReachTheirCompletionBlocks() async throws {
        final class Sum: AsyncOperation<Int>, @unchecked Sendable {
            let terms: (Int, Int)
            init(_ terms: (Int, Int)) { self.terms = terms }
            override func main() {
                DispatchQueue.global().async { self.finish(returning: self.terms.0 + self.terms.1) }
            }
        }
        let (queue, sums) = (makeQueue(limit: 2), Shared<[Int?]>(Array(repeating: nil, count: 5)))
        for (index, terms) in [(2, 3), (5, 3), (1, 7), (12, 34), (99, 99)].enumerated() {
            let sum = Sum(terms)
            sum.completionBlock = { [unowned sum] in sums.update { $0[index] = try? sum.result?.get() } }
            queue.addOperation(sum)
        }
        try await eventually(is: [5, 8, 8, 46, 198]) { sums.value }
    }

    @Test func everyWayOfWaitingWaitsForTheRealFinish() async throws {
        let (operation, queue, early) = (Manual(), OperationQueue(), Shared<[Bool]>([]))
        let check: @Sendable () -> Void = { early.append(!operation.isFinished) }
        let dependent = BlockOperation(block: check)
        dependent.addDependency(operation)
        operation.completionBlock = check
        Thread.detachNewThread {
            operation.waitUntilFinished()
            check()
        }
        queue.add([operation, dependent])
        try await eventually { operation.runs.value == 1 }
        async let value = operation.value
        operation.finish(returning: 9)
        #expect(try await value == 9)
        try await eventually(is: [false, false, false]) { early.value }
    }

    @Test func cancellingTheAwaitingTaskCancelsTheOperationAndStillWaits() async throws {
        let operation = Manual()
        operation.start()
        let task = Task { try await operation.value }
        task.cancel()
        try await eventually { operation.isCancelled }
        operation.finish(returning: 4)
        #expect(try await task.value == 4)
    }

    @Test func theMainQueueFormObeysItsOwnLimitAndLeavesTheMainQueueFree() async throws {
        let pending = Shared<[Finish<Void>]>([])
        let operations = (0..<3).map { _ in
            CallbackOperation<Void>.onMainQueue { finish in
                dispatchPrecondition(condition: .onQueue(.main))
                pending.append(finish)
            }
        }
        makeQueue(limit: 2).add(operations)
        try await eventually(is: 2) { pending.value.count }
        #expect(await MainActor.run { operations.count(where: \.isExecuting) } == 2)
        for finish in pending.value { finish() }
        try await eventually(is: 3) { pending.value.count }
    }

    @Test(arguments: [true, false]) func aClosureThatCapturesItsOperationIsNoCycle(isCancelled: Bool)
        async throws
    {
        final class Holder: @unchecked Sendable { var operations: [Operation] = [] }
        weak var survivor: Holder?
        do {
            let holder = Holder()
            survivor = holder
            let first = TaskOperation { holder.operations.count }
            holder.operations = [
                first, first.then { $0 + holder.operations.count },
                CallbackOperation { $0(returning: holder.operations.count) },
            ]
            if isCancelled { for operation in holder.operations { operation.cancel() } }
            OperationQueue().add(holder.operations)
        }
        try await eventually { survivor == nil }
    }
}

struct ChainTests {
    @Test func eachResultFeedsTheNextStepAndBranchesShareTheirStart() async throws {
        let runs = Shared(0)
        let download = TaskOperation {
            runs.update { $0 += 1 }
            return "image"
        }
        let filtered = download.then { "resized \($0)" }.then(operation: { text in
            CallbackOperation { $0(returning: "filtered \(text)") }
        })
        let size = download.then { $0.count }
        let queue = makeQueue(limit: 1)
        queue.addChain(filtered)
        queue.addChain(size)
        #expect(try await filtered.value == "filtered resized image")
        #expect(try await size.value == 5 && runs.value == 1)
    }

    @Test func aFailureTravelsDownAndSkipsTheRest() async throws {
        let last = TaskOperation<Int> { throw Oops() }.then { _ in Issue.record("ran") }.then { _ in
            Issue.record("ran")
        }
        OperationQueue().addChain(last)
        await #expect(throws: Oops()) { try await last.value }
    }

    @Test func cancellationTravelsDownEvenIfTheStepSucceeds() async throws {
        let first = Manual()
        let last = first.then { _ in Issue.record("ran") }.then { _ in Issue.record("ran") }
        OperationQueue().addChain(last)
        try await eventually { first.isExecuting }
        first.cancel()
        first.finish(returning: 1)
        await #expect(throws: CancellationError.self) { try await last.value }
        #expect(last.isCancelled)
    }
}

struct GroupTests {
    @Test func runsItsGraphInOrderAndFinishesLast() async throws {
        let (lines, slow) = (Shared<[String]>([]), Manual())
        let join = BlockOperation { lines.append("join") }
        let chain = TaskOperation { lines.append("a") }.then { lines.append("b") }
        join.addDependency(chain)
        join.addDependency(slow)
        let group = GroupOperation([join, chain, slow, slow])
        group.start()
        try await eventually(is: 0.5) { group.progress.fractionCompleted }
        #expect(!group.isFinished)
        slow.finish(returning: 0)
        try await group.value
        #expect(lines.value == ["a", "b", "join"] && group.progress.isFinished)
    }

    @Test func failsWithAChildsErrorOnceAllHaveEnded() async throws {
        let (failing, slow) = (TaskOperation<Void> { throw Oops() }, Manual())
        let group = GroupOperation([slow, failing])
        group.start()
        try await eventually { failing.isFinished }
        #expect(!group.isFinished)
        slow.finish(throwing: CancellationError())
        await #expect(throws: Oops()) { try await group.value }
    }

    @Test func cancellingItCancelsItsChildrenAndWaitsForThem() async throws {
        let (running, waiting) = (Manual(), Manual())
        let group = GroupOperation([running, waiting], maxConcurrentOperationCount: 1)
        group.start()
        try await eventually { running.runs.value == 1 }
        group.cancel()
        #expect(running.isCancelled && !group.isFinished)
        running.finish(returning: 0)
        await #expect(throws: CancellationError.self) { try await group.value }
        #expect(waiting.runs.value == 0)
    }

    @Test func aGroupThatNeverRunsStillEndsItsChildren() async throws {
        let (child, started) = (Manual(), Manual())
        started.start()
        let group = GroupOperation([child, started])
        group.start()
        #expect((group.failure as? OperationError)?.code == .alreadyStarted)
        await #expect(throws: CancellationError.self) { try await child.value }
        #expect(child.runs.value == 0 && !started.isCancelled)

        let empty = GroupOperation([])
        empty.start()
        try await empty.value
    }
}

struct ProgressTests {
    private func preload(_ operations: [Manual], seeing fractions: Shared<[Double]>) -> (
        OperationQueue, Progress, Operation
    ) {
        let (queue, progress) = (makeQueue(limit: 2), Progress.batch(operations))
        let completion = BlockOperation { fractions.append(progress.fractionCompleted) }
        for operation in operations { completion.addDependency(operation) }
        queue.add(operations + [completion])
        return (queue, progress, completion)
    }

    @Test func aBatchReachesAHundredPercentAndThenCompletesOnce() async throws {
        let (preloads, fractions) = ((0..<4).map { _ in Manual() }, Shared<[Double]>([]))
        let (queue, progress, _) = preload(preloads, seeing: fractions)
        (preloads[0].progress.totalUnitCount, preloads[0].progress.completedUnitCount) = (10, 5)
        #expect(progress.fractionCompleted == 0.125)
        for (index, preload) in preloads.enumerated() {
            try await eventually { preload.runs.value == 1 }
            preload.finish(returning: 0)
            #expect(progress.completedUnitCount == index + 1 && preload.progress.fractionCompleted == 1)
        }
        try await eventually { queue.operationCount == 0 }
        #expect(fractions.value == [1])
    }

    @Test func cancellingTheQueueHalfWayStartsNoMoreAndStillEnds() async throws {
        let (preloads, fractions) = ((0..<6).map { _ in Manual() }, Shared<[Double]>([]))
        let (queue, progress, completion) = preload(preloads, seeing: fractions)
        try await eventually { preloads[1].runs.value + preloads[0].runs.value == 2 }
        preloads[0].finish(returning: 0)
        try await eventually { preloads[2].runs.value == 1 }
        queue.cancelAllOperations()
        for preload in preloads[1...2] { preload.finish(returning: 0) }
        try await eventually { queue.operationCount == 0 }
        #expect(
            preloads.map(\.runs.value) == [1, 1, 1, 0, 0, 0] && progress.isFinished && completion.isFinished)
    }

    @Test func cancellingAProgressCancelsItsOperations() {
        let (one, two) = (Manual(), BlockOperation {})
        one.progress.cancel()
        Progress.batch([two]).cancel()
        #expect(one.isCancelled && two.isCancelled)
    }
}
