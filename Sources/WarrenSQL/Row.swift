/// One row of a result, whose columns are read by name.
@usableFromInline
package struct Row {
    /// The place of each column, which all the rows of a result share.
    @usableFromInline let places: [String: Int]
    @usableFromInline let values: [SQLValue]

    package static func all(_ values: [[SQLValue]], named names: @autoclosure () -> [String]) -> [Row] {
        guard !values.isEmpty else { return [] }
        let places = Dictionary(names().enumerated().map { ($1, $0) }, uniquingKeysWith: min)
        return values.map { Row(places: places, values: $0) }
    }

    @inlinable package subscript<Value: SQLConvertible>(name: String, as type: Value.Type = Value.self)
        -> Value
    {
        get throws(SQLError) {
            guard let place = places[name], let value = Value(sql: values[place]) else {
                throw mismatch(name, type)
            }
            return value
        }
    }

    /// For a result with one column.
    func only<Value: SQLConvertible>(_ type: Value.Type) throws(SQLError) -> Value {
        guard values.count == 1, let value = Value(sql: values[0]) else {
            throw mismatch(places.keys.min() ?? "", type)
        }
        return value
    }

    @usableFromInline func mismatch(_ name: String, _ type: Any.Type) -> SQLError {
        SQLError(.failed, "a row has no column '\(name)' of the type \(type)")
    }
}
