import WarrenSupport

/// Sends a worker's replies where no store keeps them.
///
/// A job waits only a little for its reply to be taken, since a broker in alarm needs its queues worked off. The
/// reply then waits by itself.
final class ReplySender: Sendable {
    private static let jobsPatience = Duration.seconds(5)
    /// The most that waits for as long as a caller's queue does. Further replies wait only with their jobs.
    private static let room = (count: 10_000, bytes: 64 << 20)

    private let publisher: ConfirmingPublisher
    private let unconfirmed = Locked((count: 0, bytes: 0))

    init(publisher: ConfirmingPublisher) {
        self.publisher = publisher
    }

    func send(_ reply: OutgoingMessage, of job: any DeliveredJob) async {
        let (runtime, size) = (
            publisher.runtime, reply.envelope.body.count + job.delivery.envelope.body.count
        )
        let hasRoom = unconfirmed.withLock { held in
            held = (held.count + 1, held.bytes + size)
            return held.count <= Self.room.count && held.bytes <= Self.room.bytes
        }
        let hasEnded = Awaitable(false, runtime: runtime)
        _ = publisher.submit(reply, timeout: hasRoom ? ReplyQueue.expiry : Self.jobsPatience) { error in
            self.unconfirmed.withLock { $0 = ($0.count - 1, $0.bytes - size) }
            guard let error else {
                job.count(.replySent)
                return hasEnded.update { $0 = true }
            }
            // This is a connection's thread, which a slow log must not hold up.
            runtime.callOut {
                job.log(.warning, "Cannot send the job's reply", ["to": reply.target, "error": error.reason])
                hasEnded.update { $0 = true }
            }
        }
        await hasEnded.wait(timeout: Self.jobsPatience) { $0 }
    }
}
