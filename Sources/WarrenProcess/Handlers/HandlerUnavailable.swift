/// Why a handler cannot be started, so that no job can run.
struct HandlerUnavailable: Error, CustomStringConvertible {
    let description: String

    init(_ description: String) {
        self.description = description
    }
}
