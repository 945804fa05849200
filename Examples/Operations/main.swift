// A tour of WarrenOperations, which needs no broker.
import Foundation
import WarrenOperations

let queue = OperationQueue()
queue.maxConcurrentOperationCount = 1

// A subclass overrides one method, and calls `finish` when the work has ended.
final class Sum: AsyncOperation<Int>, @unchecked Sendable {
    private let terms: [Int]

    init(_ terms: Int...) {
        self.terms = terms
    }

    override func main() {
        DispatchQueue.global().async { self.finish(returning: self.terms.reduce(0, +)) }
    }
}

let sum = Sum(12, 34)
queue.addOperation(sum)
print("12 + 34 =", try await sum.value)

// An operation keeps its slot until it has really finished, so these two do not overlap.
let requests = ["first", "second"].map { name in
    CallbackOperation<Void> { finish in
        print(name, "request sent")
        DispatchQueue.global().asyncAfter(deadline: .now() + 0.1) {
            print(name, "reply received")
            finish()
        }
    }
}
for request in requests { queue.addOperation(request) }
for request in requests { try await request.value }

// In a chain each value feeds the next step, and a failure skips the rest.
struct NotANumber: Error {}

for text in ["21", "twenty-one"] {
    let doubled = TaskOperation { text }
        .then { text in
            guard let number = Int(text) else { throw NotANumber() }
            return number
        }
        .then(operation: { Sum($0, $0) })
    queue.addChain(doubled)
    do {
        print("twice \(text) is", try await doubled.value)
    } catch {
        print("twice \(text) failed:", error)
    }
}

// A group takes one slot for all its children, and reports their progress.
let sums = [Sum(2, 3), Sum(5, 3), Sum(99, 99)]
let group = GroupOperation(sums)
queue.addOperation(group)
try await group.value
print(
    "\(group.progress.completedUnitCount) of \(group.progress.totalUnitCount) sums:",
    try sums.compactMap { try $0.result?.get() })

// Cancelling the task that awaits an operation reaches the code inside it.
let nap = TaskOperation { try await Task.sleep(for: .seconds(3600)) }
queue.addOperation(nap)
let waiting = Task { try await nap.value }
waiting.cancel()
if case .failure(let error) = await waiting.result { print("the nap ended with", error) }
