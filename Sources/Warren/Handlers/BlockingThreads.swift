import Foundation
import WarrenAMQP

/// Gives each piece of blocking work a thread at once, and keeps idle threads for a while.
///
/// Dispatch adds threads too slowly to reach a limit of 50, and Swift's task pool never adds any.
final class BlockingThreads: @unchecked Sendable {
    typealias Work = @Sendable () -> Void

    static let shared = BlockingThreads()

    // `condition` guards the other two. There is a thread, idle or starting, for each piece of `pending`.
    private let condition = NSCondition()
    private var pending: [Work] = []
    private var idle = 0

    func run(_ work: @escaping Work) throws(POSIXError) {
        condition.lock()
        defer { condition.unlock() }
        if idle == pending.count {
            try startThread()
            idle += 1
        }
        pending.append(work)
        condition.signal()
    }

    /// `Thread.start()` does not say when the system has no thread to give.
    private func startThread() throws(POSIXError) {
        var attributes = pthread_attr_t()
        pthread_attr_init(&attributes)
        defer { pthread_attr_destroy(&attributes) }
        pthread_attr_setdetachstate(&attributes, Int32(PTHREAD_CREATE_DETACHED))
        pthread_attr_setstacksize(&attributes, 8 << 20)
        #if canImport(Darwin)
        var thread: pthread_t?
        #else
        var thread = pthread_t()
        #endif
        let status = pthread_create(
            &thread, &attributes,
            { _ in
                while let work = BlockingThreads.shared.next() {
                    work()
                    BlockingThreads.shared.condition.withLock { BlockingThreads.shared.idle += 1 }
                }
                return nil
            }, nil)
        guard status == 0 else { throw POSIXError(POSIXErrorCode(rawValue: status) ?? .EAGAIN) }
    }

    private func next() -> Work? {
        condition.withLock {
            let deadline = Date(timeIntervalSinceNow: 10)
            while pending.isEmpty, condition.wait(until: deadline) {}
            idle -= 1
            return pending.isEmpty ? nil : pending.removeFirst()
        }
    }
}

extension AsyncOperation<Void> {
    /// Calls `body` on a thread that it may block. If it throws, the job fails.
    func onOwnThread(for context: JobContext, _ body: @escaping @Sendable () throws -> Void) {
        do {
            try BlockingThreads.shared.run {
                do { try body() } catch { self.finish(throwing: error) }
            }
        } catch {
            context.log(
                .error, "Cannot start a thread for the job; lower the queue's limit", ["error": error.reason])
            finish(throwing: JobError.snooze(for: .seconds(5)))
        }
    }
}
