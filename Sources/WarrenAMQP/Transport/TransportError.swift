/// Why a request failed, or why a channel or connection ended.
package struct TransportError: Error, Equatable, Sendable, CustomStringConvertible {
    package enum Kind: Sendable {
        /// The broker is out of reach, went away or did not answer in time. A retry can help.
        case unavailable
        /// The user, password or virtual host is wrong.
        case loginRefused
        /// A certificate was not accepted or could not be read.
        case tls
        /// The user lacks a permission (403).
        case accessRefused
        /// There is no such queue or exchange (404).
        case notFound
        /// The request conflicts with the broker's state or limits (405, 406).
        case conflict
        /// The broker takes no messages, because of an alarm.
        case blocked
        /// This side closed it.
        case closed
    }

    package let kind: Kind
    package let description: String

    package init(_ kind: Kind, _ description: String) {
        self.kind = kind
        self.description = description
    }

    /// The broker's reason for closing a channel.
    package init(replyCode: UInt16, text: String) {
        switch replyCode {
        // Another client's exclusive consumer has the code of a missing permission, but passes by itself.
        case 403 where !text.contains("exclusive use"): self.init(.accessRefused, text)
        case 404 where !Self.isOutOfReach(text): self.init(.notFound, text)
        case 405, 406: self.init(.conflict, text)
        default: self.init(.unavailable, text)
        }
    }

    /// RabbitMQ also says "not found" of a queue that exists and cannot be reached. Only its words tell which.
    private static func isOutOfReach(_ text: String) -> Bool {
        ["NOT_FOUND - home node ", "NOT_FOUND - failed to perform "].contains(where: text.hasPrefix)
            || [" stopped by supervisor", " failed to restart"].contains(where: text.hasSuffix)
    }

    /// Whether a queue exists, and its node or process is down.
    package var isOfUnreachableQueue: Bool { self == .unanswered || Self.isOutOfReach(description) }

    package static let unanswered = TransportError(.unavailable, "the queue did not answer in time")
    package static let closed = TransportError(.closed, "the connection was closed")

    /// Whether trying again with the same settings can help.
    package var isTransient: Bool { kind == .unavailable || kind == .blocked || kind == .closed }
}
