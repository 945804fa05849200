/// Message headers, or the arguments of a declaration. It keeps its order and any repeated names.
package struct FieldTable: Hashable, Sendable, ExpressibleByDictionaryLiteral {
    package struct Entry: Hashable, Sendable {
        package var name: String
        package var value: FieldValue

        package init(_ name: String, _ value: FieldValue) {
            self.name = name
            self.value = value
        }

        package var encodedSize: Int { 1 + WireText.size(of: name) + value.encodedSize }

        /// Why RabbitMQ would hang up on this entry, if it would.
        package func flaw(depth: Int = 0) -> String? {
            WireText.size(of: name) > 255 ? "has a name longer than 255 bytes" : value.flaw(depth: depth)
        }
    }

    package var entries: [Entry]

    package init(_ entries: [Entry]) {
        self.entries = entries
    }

    package init(dictionaryLiteral elements: (String, FieldValue)...) {
        entries = elements.map(Entry.init)
    }

    package subscript(name: String) -> FieldValue? {
        get { entries.first { $0.name == name }?.value }
        set {
            entries.removeAll { $0.name == name }
            if let newValue { entries.append(Entry(name, newValue)) }
        }
    }

    package var encodedSize: Int { entries.reduce(4) { $0 + $1.encodedSize } }
}
