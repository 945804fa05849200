import Warren

/// How many rows the next step of some work takes. A step that times out would do so again, so the next is half as long.
struct Stride {
    private(set) var rows = Step.rows

    mutating func halve(from count: Int? = nil) {
        rows = max((count ?? rows) / 2, 1)
    }

    mutating func widen() {
        rows = min(rows + rows / 4 + 1, Step.rows)
    }

    static func report(_ error: WarrenError, to log: Log) {
        log(
            .warning, "A statement took too long; trying again with half as many jobs",
            ["error": error.reason])
    }
}
