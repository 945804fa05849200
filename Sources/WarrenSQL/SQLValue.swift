import Foundation

/// A bound parameter, or a column of a result. A null has a type too, since PostgreSQL needs one.
@usableFromInline
package enum SQLValue: Equatable, Sendable {
    case integer(Int?)
    case text(String?)
    case bytes(Data?)
    /// At least one value, all of one type. Only PostgreSQL takes these; see ``Dialect``.
    case array([SQLValue])

    @inlinable package var isNull: Bool {
        switch self {
        case .integer(nil), .text(nil), .bytes(nil): true
        default: false
        }
    }
}

/// What can be bound to a statement, and read from its result. A job has dozens of columns, so this is all inlinable.
@usableFromInline
package protocol SQLConvertible {
    static var null: SQLValue { get }
    var sql: SQLValue { get }
    init?(sql: SQLValue)
}

extension Int: SQLConvertible {
    @inlinable package static var null: SQLValue { .integer(nil) }
    @inlinable package var sql: SQLValue { .integer(self) }
    @inlinable package init?(sql: SQLValue) {
        guard case .integer(let value?) = sql else { return nil }
        self = value
    }
}

/// As 0 or 1, since SQLite has no other way.
extension Bool: SQLConvertible {
    @inlinable package static var null: SQLValue { .integer(nil) }
    @inlinable package var sql: SQLValue { .integer(self ? 1 : 0) }
    @inlinable package init?(sql: SQLValue) {
        guard let number = Int(sql: sql) else { return nil }
        self = number != 0
    }
}

extension String: SQLConvertible {
    @inlinable package static var null: SQLValue { .text(nil) }
    @inlinable package var sql: SQLValue { .text(self) }
    @inlinable package init?(sql: SQLValue) {
        guard case .text(let value?) = sql else { return nil }
        self = value
    }
}

extension Data: SQLConvertible {
    @inlinable package static var null: SQLValue { .bytes(nil) }
    @inlinable package var sql: SQLValue { .bytes(self) }
    @inlinable package init?(sql: SQLValue) {
        switch sql {
        case .bytes(let value?): self = value
        case .text(let value?): self.init(value.utf8)
        default: return nil
        }
    }
}

extension Optional: SQLConvertible where Wrapped: SQLConvertible {
    @inlinable package static var null: SQLValue { Wrapped.null }
    @inlinable package var sql: SQLValue { self?.sql ?? Wrapped.null }
    @inlinable package init?(sql: SQLValue) {
        guard let value = sql.isNull ? .some(nil) : Wrapped(sql: sql).map(Optional.some) else { return nil }
        self = value
    }
}

extension SQLConvertible where Self: RawRepresentable<String> {
    @inlinable package static var null: SQLValue { .text(nil) }
    @inlinable package var sql: SQLValue { .text(rawValue) }
    @inlinable package init?(sql: SQLValue) {
        guard let text = String(sql: sql) else { return nil }
        self.init(rawValue: text)
    }
}
