import CWarrenAMQP
import Foundation

// These copy out of librabbitmq's structs, which are valid only until it reads the next frame.

extension amqp_bytes_t {
    var buffer: UnsafeRawBufferPointer { UnsafeRawBufferPointer(start: len == 0 ? nil : bytes, count: len) }
    var text: String { WireText.decode(buffer) }

    /// The number in a consumer tag. The broker sends back only tags that we made from one.
    var number: Int {
        let digits = buffer.drop { $0 == UInt8(ascii: "-") }
        let value = digits.reduce(0) { $0 &* 10 &+ Int($1 & 0xF) }
        return digits.count < len ? 0 &- value : value
    }
}

extension amqp_method_t {
    /// The method's fields. `type` must be the struct that belongs to `id`.
    func fields<Fields>(_ type: Fields.Type) -> Fields {
        decoded.load(as: type)
    }
}

extension Envelope {
    init(_ properties: amqp_basic_properties_t) {
        func has(_ flag: Int32) -> Bool { properties._flags & amqp_flags_t(flag) != 0 }
        self.init()
        if has(AMQP_BASIC_CONTENT_TYPE_FLAG) { contentType = properties.content_type.text }
        if has(AMQP_BASIC_CONTENT_ENCODING_FLAG) { contentEncoding = properties.content_encoding.text }
        if has(AMQP_BASIC_HEADERS_FLAG) { headers = FieldTable(properties.headers) }
        if has(AMQP_BASIC_DELIVERY_MODE_FLAG) { deliveryMode = properties.delivery_mode }
        if has(AMQP_BASIC_PRIORITY_FLAG) { priority = properties.priority }
        if has(AMQP_BASIC_CORRELATION_ID_FLAG) { correlationID = properties.correlation_id.text }
        if has(AMQP_BASIC_REPLY_TO_FLAG) { replyTo = properties.reply_to.text }
        if has(AMQP_BASIC_EXPIRATION_FLAG) { expiration = properties.expiration.text }
        if has(AMQP_BASIC_MESSAGE_ID_FLAG) { messageID = properties.message_id.text }
        if has(AMQP_BASIC_TIMESTAMP_FLAG) { timestamp = properties.timestamp }
        if has(AMQP_BASIC_TYPE_FLAG) { type = properties.type.text }
        if has(AMQP_BASIC_USER_ID_FLAG) { userID = properties.user_id.text }
        if has(AMQP_BASIC_APP_ID_FLAG) { appID = properties.app_id.text }
        if has(AMQP_BASIC_CLUSTER_ID_FLAG) { clusterID = properties.cluster_id.text }
    }
}

extension FieldTable {
    init(_ table: amqp_table_t, depth: Int = 0) {
        let entries = UnsafeBufferPointer(start: table.entries, count: Int(table.num_entries))
        self.init(entries.map { Entry($0.key.text, FieldValue($0.value, depth: depth)) })
    }
}

extension FieldValue {
    fileprivate init(_ field: amqp_field_value_t, depth: Int) {
        let value = field.value
        switch amqp_field_value_kind_t(UInt32(field.kind)) {
        case AMQP_FIELD_KIND_BOOLEAN: self = .bool(value.boolean != 0)
        case AMQP_FIELD_KIND_I8: self = .int8(value.i8)
        case AMQP_FIELD_KIND_U8: self = .uint8(value.u8)
        case AMQP_FIELD_KIND_I16: self = .int16(value.i16)
        case AMQP_FIELD_KIND_U16: self = .uint16(value.u16)
        case AMQP_FIELD_KIND_I32: self = .int32(value.i32)
        case AMQP_FIELD_KIND_U32: self = .uint32(value.u32)
        case AMQP_FIELD_KIND_I64: self = .int64(value.i64)
        case AMQP_FIELD_KIND_U64: self = .uint64(value.u64)
        case AMQP_FIELD_KIND_F32: self = .float(value.f32)
        case AMQP_FIELD_KIND_F64: self = .double(value.f64)
        case AMQP_FIELD_KIND_DECIMAL:
            self = .decimal(scale: value.decimal.decimals, digits: value.decimal.value)
        case AMQP_FIELD_KIND_UTF8: self = .string(value.bytes.text)
        case AMQP_FIELD_KIND_BYTES: self = .bytes(Data(value.bytes.buffer))
        case AMQP_FIELD_KIND_TIMESTAMP: self = .timestamp(value.u64)
        case AMQP_FIELD_KIND_ARRAY where depth >= Self.maximumDepth,
            AMQP_FIELD_KIND_TABLE where depth >= Self.maximumDepth:
            self = .string("(cut: nested more than \(Self.maximumDepth) deep)")
        case AMQP_FIELD_KIND_ARRAY:
            let values = UnsafeBufferPointer(start: value.array.entries, count: Int(value.array.num_entries))
            self = .array(values.map { FieldValue($0, depth: depth + 1) })
        case AMQP_FIELD_KIND_TABLE: self = .table(FieldTable(value.table, depth: depth + 1))
        default: self = .void
        }
    }
}
