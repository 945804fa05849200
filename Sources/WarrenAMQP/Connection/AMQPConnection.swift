import WarrenSupport

/// A connection as other threads see it. It only posts commands to the connection's thread.
final class AMQPConnection: Connection {
    let peer: String
    let version: [Int]
    let channelLimit: Int
    private let frameSize: Int
    private let mailbox: Mailbox

    init(peer: String, socket: Socket, mailbox: Mailbox) {
        self.peer = peer
        (version, channelLimit, frameSize) = (socket.version, Int(socket.channelLimit), socket.frameSize)
        self.mailbox = mailbox
    }

    func openChannel(
        onEvent: @escaping @Sendable (ChannelEvent) -> Void
    ) async throws(TransportError) -> any Channel {
        let channel = AMQPChannel(mailbox: mailbox, frameSize: frameSize, onEvent: onEvent)
        _ = try await withCheckedContinuation { continuation in
            mailbox.post(.openChannel(channel) { continuation.resume(returning: $0) })
        }.get()
        return channel
    }

    func close(timeout: Duration) async {
        await withCheckedContinuation { continuation in
            mailbox.post(.close(timeout: timeout) { _ in continuation.resume() })
        }
    }
}

/// A channel as other threads see it. The connection's thread knows it by this object and not by its number,
/// which a later channel may get.
final class AMQPChannel: Channel {
    let frameSize: Int
    let onEvent: @Sendable (ChannelEvent) -> Void
    /// Why the channel closed, kept for the requests that come after.
    let closure = Locked<TransportError?>(nil)
    private let mailbox: Mailbox

    init(mailbox: Mailbox, frameSize: Int, onEvent: @escaping @Sendable (ChannelEvent) -> Void) {
        self.frameSize = frameSize
        self.mailbox = mailbox
        self.onEvent = onEvent
    }

    func send(_ request: Request, completion: @escaping Command.Completion) {
        mailbox.post(.request(self, request, completion))
    }

    func publish(_ publications: [Publication]) {
        mailbox.post(.publish(self, publications))
    }

    func ack(_ tag: UInt64) {
        mailbox.post(.ack(self, tag))
    }

    func requeue(_ tag: UInt64) {
        mailbox.post(.requeue(self, tag))
    }

    func abandon() {
        mailbox.post(.abandon(self))
    }
}
