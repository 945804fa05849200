import Foundation
import Warren

@main
enum CommandLineTool {
    static let version = "0.1.0"
    static let commands: [Command] =
        [.publish, .work, .status, .top, .dashboard, .schedule] + Command.control + Command.dead + [
            .declare, .generate,
        ]

    static func main() async {
        Console.prepare()
        do {
            switch try Parser(commands: commands).parse(Array(CommandLine.arguments.dropFirst())) {
            case .help(let text): Console.print(text)
            case .version: Console.print("warren \(version)")
            case .run(let command, let arguments): try await command.run(arguments)
            }
            exit(0)
        } catch {
            let failure = Failure(error)
            Console.report(failure)
            exit(failure.status)
        }
    }
}

/// Why a command did not do its work.
struct Failure: Error, Equatable {
    let status: Int32
    let message: String
    /// Further lines: what was done all the same, or where to read more.
    var notes: [String] = []

    static func failed(_ message: String, notes: [String] = []) -> Failure {
        Failure(status: 1, message: message, notes: notes)
    }

    static func usage(_ message: String, notes: [String] = []) -> Failure {
        Failure(status: 2, message: message, notes: notes)
    }
}

extension Failure {
    init(_ error: any Error) {
        switch error {
        case let failure as Failure: self = failure
        case let error as WarrenError where error.code == .invalidSetting: self = .usage(error.description)
        default: self = .failed("\(error)")
        }
    }
}

/// Runs `work` in a task that SIGINT or SIGTERM cancels.
func untilInterrupted<Value: Sendable>(_ work: @escaping @Sendable () async throws -> Value) async throws
    -> Value
{
    let task = Task(operation: work)
    let signals = try StopSignals { task.cancel() }
    defer { signals.cancel() }
    return try await task.value
}
