import CWarrenAMQP
import Foundation
import WarrenSupport

/// The life of a connection's thread: read frames, carry out commands, write, and sleep in `poll`.
final class ConnectionLoop {
    private let socket: Socket
    private let writer: FrameWriter
    private let mailbox: Mailbox
    private let timeout: Duration
    private let onEvent: @Sendable (ConnectionEvent) -> Void

    private var channels: [UInt16: ChannelSession] = [:]
    private var channelsByHandle: [ObjectIdentifier: ChannelSession] = [:]
    /// The channel of the last frame, which is nearly always that of the next frame and the next ack.
    private var latest: ChannelSession?
    private var lastChannelNumber: UInt16 = 0
    private var thisRound = (arrivals: 0, commands: 0, hasPublished: false)
    private var alarm: String?
    private var closeDeadline: ContinuousClock.Instant?
    private var closeCompletions: [Command.Completion] = []

    private var now = ContinuousClock.now
    private var lastHeard = ContinuousClock.now
    private var lastSpoke = ContinuousClock.now

    init(
        socket: Socket, mailbox: Mailbox, timeout: Duration,
        onEvent: @escaping @Sendable (ConnectionEvent) -> Void
    ) {
        self.socket = socket
        self.mailbox = mailbox
        self.timeout = timeout
        self.onEvent = onEvent
        writer = socket.makeWriter()
    }

    func run() {
        do {
            var mayHaveInput = true
            while true {
                if mayHaveInput { mayHaveInput = try socket.receive(handle) }
                for channel in channels.values { channel.reportArrivals() }
                for command in mailbox.take() { perform(command) }
                for channel in channels.values { try channel.writeAcks() }
                let nextDeadline = try keepTime()
                try writer.flush(socket.send)
                letWorkGather()
                mayHaveInput = sleep(until: mayHaveInput ? now : nextDeadline) || mayHaveInput
            }
        } catch {
            end(error)
        }
    }

    /// After a round with many messages, more are on their way. Waiting a moment for them saves a wake-up and
    /// a frame for every few jobs, here and in the broker.
    ///
    /// The wait goes on, for up to about 2 ms, only while publishes or the acks of this round's jobs keep coming.
    /// A slow job ends it.
    private func letWorkGather() {
        defer { thisRound = (0, 0, false) }
        guard thisRound.arrivals + thisRound.commands >= 8, writer.isEmpty else { return }
        var gathered: Int?
        for _ in 0..<12 {
            usleep(100)
            let count = mailbox.count
            if count == gathered || (count >= thisRound.arrivals && !thisRound.hasPublished) { return }
            gathered = count
        }
    }

    /// Returns whether the socket has input.
    private func sleep(until deadline: ContinuousClock.Instant) -> Bool {
        var requests = (
            socket: pollfd(
                fd: socket.descriptor.number, events: Int16(writer.isEmpty ? POLLIN : POLLIN | POLLOUT),
                revents: 0),
            bell: pollfd(fd: mailbox.bell.number, events: Int16(POLLIN), revents: 0)
        )
        let milliseconds = mailbox.prepareToSleep() ? Int32(clamping: (deadline - now).milliseconds) : 0
        // A tuple of one type is laid out as a C array.
        _ = withUnsafeMutableBytes(of: &requests) {
            poll($0.baseAddress?.assumingMemoryBound(to: pollfd.self), 2, milliseconds)
        }
        now = .now
        if requests.bell.revents != 0 { mailbox.silenceBell() }
        let hasInput = requests.socket.revents & ~Int16(POLLOUT) != 0
        if hasInput { lastHeard = now }
        return hasInput
    }

    /// Sends a heartbeat if one is due, enforces every deadline, and returns the next.
    private func keepTime() throws(TransportError) -> ContinuousClock.Instant {
        var next = closeDeadline ?? now + .seconds(3600)
        if next <= now { throw .closed }

        if let interval = socket.heartbeat {
            if now >= lastHeard + interval * 2 {
                throw TransportError(.unavailable, "the broker sent no heartbeat for \((interval * 2).text)")
            }
            if writer.isEmpty, now >= lastSpoke + interval / 2 { writer.heartbeat() }
            if !writer.isEmpty { lastSpoke = now }
            next = min(next, lastHeard + interval * 2, lastSpoke + interval / 2)
        }

        for channel in channels.values {
            if let deadline = channel.deadline, deadline <= now {
                // A broker in alarm is not reading, but the connection is sound and its publishes still count.
                guard let alarm else {
                    throw TransportError(.unavailable, "the broker did not answer in \(timeout.text)")
                }
                channel.abandonRequests(TransportError(.unavailable, "the broker is in alarm (\(alarm))"))
            }
            next = min(next, channel.deadline ?? next)
        }
        return next
    }

    // MARK: Commands

    private func perform(_ command: Command) {
        thisRound.commands += 1
        do throws(TransportError) {
            switch command {
            case .ack(let channel, let tag):
                try session(of: channel).ack(tag)
            case .requeue(let channel, let tag):
                try session(of: channel).requeue(tag)
            case .publish(let channel, let publications):
                thisRound.hasPublished = true
                try session(of: channel).publish(publications)
            case .request(let channel, let request, let completion):
                try session(of: channel).send(request, deadline: now + timeout, completion: completion)
            case .abandon(let channel):
                try session(of: channel).abandon()
            case .openChannel(let channel, let completion):
                try open(channel, completion: completion)
            case .close(let timeout, let completion):
                try beginClosing(by: now + min(timeout, .century))
                closeCompletions.append(completion)
            }
        } catch {
            command.fail(error)
        }
    }

    private func session(of channel: AMQPChannel) throws(TransportError) -> ChannelSession {
        let session = latest?.handle === channel ? latest : channelsByHandle[ObjectIdentifier(channel)]
        guard closeDeadline == nil, let session, !session.isClosing else {
            throw channel.closure.withLock { $0 } ?? .closed
        }
        return session
    }

    private func open(_ channel: AMQPChannel, completion: @escaping Command.Completion) throws(TransportError)
    {
        guard closeDeadline == nil else { throw .closed }
        guard channels.count < socket.channelLimit else {
            throw TransportError(
                .conflict, "the broker allows only \(socket.channelLimit) channels a connection")
        }
        // The library keeps a buffer for each number that it has seen, so few are used. They rotate because
        // the broker may answer on a number for a moment after that channel has closed.
        let numbers = min(socket.channelLimit, UInt16(clamping: channels.count + 16))
        repeat {
            lastChannelNumber = lastChannelNumber % numbers + 1
        } while channels[lastChannelNumber] != nil
        let session = ChannelSession(number: lastChannelNumber, handle: channel, writer: writer)
        try session.open(deadline: now + timeout, completion: completion)
        channels[session.number] = session
        channelsByHandle[ObjectIdentifier(channel)] = session
    }

    private func beginClosing(by deadline: ContinuousClock.Instant) throws(TransportError) {
        if closeDeadline == nil {
            for channel in channels.values { try channel.writeAcks() }
            var fields = amqp_connection_close_t()
            fields.reply_code = UInt16(AMQP_REPLY_SUCCESS)
            try writer.method(WARREN_CONNECTION_CLOSE, fields, on: 0)
        }
        // A broker in alarm would not read the goodbye.
        closeDeadline = alarm == nil ? min(deadline, closeDeadline ?? deadline) : now
    }

    // MARK: Frames

    private func handle(_ frame: amqp_frame_t) throws(TransportError) {
        if frame.frame_type == AMQP_FRAME_HEADER { thisRound.arrivals += 1 }
        if latest?.number != frame.channel { latest = channels[frame.channel] }
        if let channel = latest {
            try channel.handle(frame)
            if channel.isClosed {
                latest = nil
                channels[channel.number] = nil
                channelsByHandle[ObjectIdentifier(channel.handle)] = nil
            }
        } else if frame.channel == 0, frame.frame_type == AMQP_FRAME_METHOD {
            try handle(frame.payload.method)
        }
    }

    private func handle(_ method: amqp_method_t) throws(TransportError) {
        switch method.id {
        case WARREN_CONNECTION_BLOCKED:
            let reason = method.fields(amqp_connection_blocked_t.self).reason.text
            alarm = reason
            onEvent(.blocked(reason: reason))
        case WARREN_CONNECTION_UNBLOCKED:
            alarm = nil
            onEvent(.unblocked)
        case WARREN_CONNECTION_CLOSE:
            let reason = method.fields(amqp_connection_close_t.self).reply_text.text
            try writer.method(WARREN_CONNECTION_CLOSE_OK, amqp_connection_close_ok_t(), on: 0)
            try? writer.flush(socket.send)
            throw TransportError(.unavailable, "the broker closed the connection (\(reason))")
        case WARREN_CONNECTION_CLOSE_OK:
            throw .closed
        default:
            break
        }
    }

    private func end(_ error: TransportError) {
        socket.descriptor.shutDown()
        for channel in channels.values { channel.end(error) }
        mailbox.close(error)
        onEvent(.closed(error))
        for completion in closeCompletions { completion(.success(.done)) }
    }
}
