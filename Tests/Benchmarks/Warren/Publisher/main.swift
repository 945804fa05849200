// bench-publisher QUEUE COUNT: publishes COUNT jobs of 256 bytes as one batch.
import Warren

struct Note: Job {
    static let name = "note"
    let id: Int
    let text: String
}

let text = String(repeating: "x", count: 233)
let ids = 100_000..<100_000 + (Int(CommandLine.arguments[2]) ?? 0)
let publisher = Publisher(try .fromEnvironment())
try await publisher.publish(
    contentsOf: ids.lazy.map { Note(id: $0, text: text) }, to: CommandLine.arguments[1])
await publisher.close()
