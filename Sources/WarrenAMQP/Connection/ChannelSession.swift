import CWarrenAMQP
import Foundation

/// One channel's side of the conversation, on the connection's thread.
final class ChannelSession {
    private struct Call {
        let answer: amqp_method_number_t
        let deadline: ContinuousClock.Instant
        /// `nil` once the caller has been told that it timed out. The answer may still come.
        var completion: Command.Completion?
    }

    let number: UInt16
    let handle: AMQPChannel
    private(set) var isClosing = false
    private(set) var isClosed = false

    private let writer: FrameWriter
    private var calls: [Call] = []
    private var acks = AckLedger()
    private var confirms = ConfirmLedger()
    private var assembler = MessageAssembler()
    private var deliveries: [Delivery] = []
    private var receipts: [Receipt] = []

    init(number: UInt16, handle: AMQPChannel, writer: FrameWriter) {
        self.number = number
        self.handle = handle
        self.writer = writer
    }

    /// When the oldest unanswered request is overdue.
    var deadline: ContinuousClock.Instant? {
        calls.first { $0.completion != nil }?.deadline
    }

    // MARK: Sending

    func open(deadline: ContinuousClock.Instant, completion: @escaping Command.Completion)
        throws(TransportError)
    {
        try writer.method(WARREN_CHANNEL_OPEN, amqp_channel_open_t(), on: number)
        calls.append(Call(answer: WARREN_CHANNEL_OPEN_OK, deadline: deadline, completion: completion))
    }

    func send(
        _ request: Request, deadline: ContinuousClock.Instant, completion: @escaping Command.Completion
    ) throws(TransportError) {
        try writeAcks()
        let answer = try writer.request(request, on: number)
        calls.append(Call(answer: answer, deadline: deadline, completion: completion))
        if case .close = request { isClosing = true }
    }

    func publish(_ publications: [Publication]) {
        for publication in publications {
            do {
                try writer.publish(publication, on: number)
                confirms.published(
                    token: publication.token,
                    as: .init(
                        exchange: publication.exchange, routingKey: publication.routingKey,
                        messageID: publication.envelope.messageID))
            } catch {
                handle.onEvent(
                    .receipts([
                        Receipt(token: publication.token, fate: .unsendable(reason: error.description))
                    ]))
            }
        }
    }

    func ack(_ tag: UInt64) {
        acks.ack(tag)
    }

    func requeue(_ tag: UInt64) throws(TransportError) {
        guard acks.remove(tag) else { return }
        try writer.method(
            WARREN_BASIC_NACK, amqp_basic_nack_t(delivery_tag: tag, multiple: 0, requeue: 1), on: number)
    }

    func writeAcks() throws(TransportError) {
        for ack in acks.takeAcks() {
            let fields = amqp_basic_ack_t(delivery_tag: ack.tag, multiple: ack.multiple ? 1 : 0)
            try writer.method(WARREN_BASIC_ACK, fields, on: number)
        }
    }

    // MARK: Receiving

    func handle(_ frame: amqp_frame_t) throws(TransportError) {
        if frame.frame_type == AMQP_FRAME_METHOD {
            try handle(frame.payload.method)
        } else if let (origin, envelope) = try assembler.add(frame) {
            receive(envelope, from: origin)
        }
    }

    private func handle(_ method: amqp_method_t) throws(TransportError) {
        switch method.id {
        case WARREN_BASIC_DELIVER:
            let fields = method.fields(amqp_basic_deliver_t.self)
            let consumer = fields.consumer_tag.number
            assembler.begin(
                .consumer(consumer, tag: fields.delivery_tag, isRedelivered: fields.redelivered != 0),
                exchange: fields.exchange, routingKey: fields.routing_key)
        case WARREN_BASIC_GET_OK:
            let fields = method.fields(amqp_basic_get_ok_t.self)
            assembler.begin(
                .get(tag: fields.delivery_tag, isRedelivered: fields.redelivered != 0),
                exchange: fields.exchange, routingKey: fields.routing_key)
        case WARREN_BASIC_RETURN:
            let fields = method.fields(amqp_basic_return_t.self)
            assembler.begin(.returned(exchange: fields.exchange.text, routingKey: fields.routing_key.text))
        case WARREN_BASIC_ACK:
            let fields = method.fields(amqp_basic_ack_t.self)
            receipts += confirms.confirmed(
                fields.delivery_tag, multiple: fields.multiple != 0, positive: true)
        case WARREN_BASIC_NACK:
            let fields = method.fields(amqp_basic_nack_t.self)
            receipts += confirms.confirmed(
                fields.delivery_tag, multiple: fields.multiple != 0, positive: false)
        case WARREN_BASIC_CANCEL:
            reportArrivals()
            handle.onEvent(
                .consumerCancelled(method.fields(amqp_basic_cancel_t.self).consumer_tag.number))
        case WARREN_BASIC_GET_EMPTY:
            answer(WARREN_BASIC_GET_OK, with: .done)
        case WARREN_QUEUE_DECLARE_OK:
            let fields = method.fields(amqp_queue_declare_ok_t.self)
            answer(
                method.id,
                with: .queue(ready: Int(fields.message_count), consumers: Int(fields.consumer_count)))
        case WARREN_CHANNEL_CLOSE:
            let fields = method.fields(amqp_channel_close_t.self)
            try writer.method(WARREN_CHANNEL_CLOSE_OK, amqp_channel_close_ok_t(), on: number)
            end(TransportError(replyCode: fields.reply_code, text: fields.reply_text.text))
        case WARREN_CHANNEL_CLOSE_OK where isClosing:
            answer(method.id, with: .done)
            end(.closed)
        default:
            answer(method.id, with: .done)
        }
    }

    private func receive(_ envelope: consuming Envelope, from origin: MessageAssembler.Origin) {
        switch origin {
        case .consumer(let consumer, let tag, let isRedelivered):
            acks.delivered(tag)
            // Large messages are not gathered, so that the consumer can let go of those that it has no room for.
            let isLarge = envelope.body.count > 64 << 10
            defer { if isLarge { reportArrivals() } }
            deliveries.append(
                Delivery(tag: tag, consumer: consumer, isRedelivered: isRedelivered, envelope: envelope))
        case .get(let tag, let isRedelivered):
            acks.delivered(tag)
            let delivery = Delivery(tag: tag, consumer: 0, isRedelivered: isRedelivered, envelope: envelope)
            answer(WARREN_BASIC_GET_OK, with: .message(delivery))
        case .returned(let exchange, let routingKey):
            confirms.returned(
                .init(exchange: exchange, routingKey: routingKey, messageID: envelope.messageID))
        }
    }

    /// Answers are matched by kind, because a classic queue sends `cancel-ok` itself, out of turn.
    private func answer(_ method: amqp_method_number_t, with reply: Reply) {
        guard let index = calls.firstIndex(where: { $0.answer == method }) else { return }
        reportArrivals()
        calls.remove(at: index).completion?(.success(reply))
    }

    /// Hands over the deliveries and receipts of one read together.
    func reportArrivals() {
        if !deliveries.isEmpty {
            handle.onEvent(.deliveries(deliveries))
            deliveries.removeAll(keepingCapacity: true)
        }
        if !receipts.isEmpty {
            handle.onEvent(.receipts(receipts))
            receipts.removeAll(keepingCapacity: true)
        }
    }

    // MARK: Ending

    func abandon() throws(TransportError) {
        try send(.close, deadline: .now) { _ in }
        abandonRequests(.unanswered)
    }

    func abandonRequests(_ error: TransportError) {
        for index in calls.indices { calls[index].completion.take()?(.failure(error)) }
    }

    func end(_ error: TransportError) {
        isClosed = true
        handle.closure.withLock { $0 = error }
        // The broker has taken these back, so running them would only repeat them.
        deliveries = []
        reportArrivals()
        handle.onEvent(.closed(error))
        abandonRequests(error)
    }
}
