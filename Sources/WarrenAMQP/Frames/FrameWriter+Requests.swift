import CWarrenAMQP

extension FrameWriter {
    /// Writes a request, and returns the method that answers it.
    func request(_ request: Request, on channel: UInt16) throws(TransportError) -> amqp_method_number_t {
        switch request {
        case .declareQueue(let name, let arguments, let isDurable):
            try declareQueue(name, arguments: arguments, isDurable: isDurable, on: channel)
            return WARREN_QUEUE_DECLARE_OK
        case .declareExclusiveQueue(let name, let arguments):
            try declareQueue(name, arguments: arguments, isExclusive: true, on: channel)
            return WARREN_QUEUE_DECLARE_OK
        case .inspectQueue(let name):
            try declareQueue(name, arguments: nil, on: channel)
            return WARREN_QUEUE_DECLARE_OK
        case .deleteQueue(let name):
            var fields = amqp_queue_delete_t()
            fields.queue = arena.bytes(name)
            try method(WARREN_QUEUE_DELETE, fields, on: channel)
            return WARREN_QUEUE_DELETE_OK
        case .declareExchange(let name, let kind, let arguments, let isDurable):
            try declareExchange(name, kind: kind, arguments: arguments, isDurable: isDurable, on: channel)
            return WARREN_EXCHANGE_DECLARE_OK
        case .inspectExchange(let name):
            try declareExchange(name, kind: "direct", arguments: nil, on: channel)
            return WARREN_EXCHANGE_DECLARE_OK
        case .deleteExchange(let name):
            var fields = amqp_exchange_delete_t()
            fields.exchange = arena.bytes(name)
            try method(WARREN_EXCHANGE_DELETE, fields, on: channel)
            return WARREN_EXCHANGE_DELETE_OK
        case .bind(let queue, let exchange, let key, let arguments):
            var fields = amqp_queue_bind_t()
            fields.queue = arena.bytes(queue)
            fields.exchange = arena.bytes(exchange)
            fields.routing_key = arena.bytes(key)
            fields.arguments = arena.table(arguments)
            try method(WARREN_QUEUE_BIND, fields, on: channel)
            return WARREN_QUEUE_BIND_OK
        case .bindExchange(let destination, let source, let key):
            var fields = amqp_exchange_bind_t()
            (fields.destination, fields.source) = (arena.bytes(destination), arena.bytes(source))
            fields.routing_key = arena.bytes(key)
            try method(WARREN_EXCHANGE_BIND, fields, on: channel)
            return WARREN_EXCHANGE_BIND_OK
        case .prefetch(let count):
            // Never `global`: with it, consuming a quorum queue closes the connection.
            var fields = amqp_basic_qos_t()
            fields.prefetch_count = count
            try method(WARREN_BASIC_QOS, fields, on: channel)
            return WARREN_BASIC_QOS_OK
        case .consume(let queue, let consumer, let priority):
            var fields = amqp_basic_consume_t()
            fields.queue = arena.bytes(queue)
            fields.consumer_tag = arena.bytes(String(consumer))
            fields.arguments = arena.table(["x-priority": .int(priority)])
            try method(WARREN_BASIC_CONSUME, fields, on: channel)
            return WARREN_BASIC_CONSUME_OK
        case .cancel(let consumer):
            var fields = amqp_basic_cancel_t()
            fields.consumer_tag = arena.bytes(String(consumer))
            try method(WARREN_BASIC_CANCEL, fields, on: channel)
            return WARREN_BASIC_CANCEL_OK
        case .get(let queue):
            var fields = amqp_basic_get_t()
            fields.queue = arena.bytes(queue)
            try method(WARREN_BASIC_GET, fields, on: channel)
            return WARREN_BASIC_GET_OK
        case .selectConfirms:
            try method(WARREN_CONFIRM_SELECT, amqp_confirm_select_t(), on: channel)
            return WARREN_CONFIRM_SELECT_OK
        case .close:
            var fields = amqp_channel_close_t()
            fields.reply_code = UInt16(AMQP_REPLY_SUCCESS)
            try method(WARREN_CHANNEL_CLOSE, fields, on: channel)
            return WARREN_CHANNEL_CLOSE_OK
        }
    }

    /// Without arguments, the declare is passive.
    private func declareQueue(
        _ name: String, arguments: FieldTable?, isDurable: Bool = false, isExclusive: Bool = false,
        on channel: UInt16
    )
        throws(TransportError)
    {
        var fields = amqp_queue_declare_t()
        fields.queue = arena.bytes(name)
        fields.passive = arguments == nil ? 1 : 0
        (fields.durable, fields.exclusive) = (isDurable ? 1 : 0, isExclusive ? 1 : 0)
        fields.arguments = arena.table(arguments ?? [:])
        try method(WARREN_QUEUE_DECLARE, fields, on: channel)
    }

    private func declareExchange(
        _ name: String, kind: String, arguments: FieldTable?, isDurable: Bool = true, on channel: UInt16
    ) throws(TransportError) {
        var fields = amqp_exchange_declare_t()
        fields.exchange = arena.bytes(name)
        fields.type = arena.bytes(kind)
        fields.passive = arguments == nil ? 1 : 0
        fields.durable = isDurable ? 1 : 0
        fields.arguments = arena.table(arguments ?? [:])
        try method(WARREN_EXCHANGE_DECLARE, fields, on: channel)
    }
}
