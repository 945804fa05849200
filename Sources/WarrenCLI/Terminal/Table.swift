import Foundation
import Warren

/// Rows of text in aligned columns.
enum Table {
    /// Cells are made safe to print. The last column is not padded.
    static func lines(_ rows: [[String]]) -> [String] {
        let rows = rows.map { $0.map(\.printable) }
        let widths = (0..<(rows.map(\.count).max() ?? 0)).map { column in
            rows.map { column < $0.count ? $0[column].count : 0 }.max() ?? 0
        }
        return rows.map { row in
            let padded = zip(row.dropLast(), widths).map { $0 + String(repeating: " ", count: $1 - $0.count) }
            return (padded + row.suffix(1)).joined(separator: "  ")
        }
    }
}

extension String {
    /// The text, ending in an ellipsis if it is longer than `length` characters.
    func clipped(to length: Int) -> String {
        count > length ? prefix(Swift.max(length - 1, 0)) + "…" : self
    }
}
