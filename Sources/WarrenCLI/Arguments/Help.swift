enum Help {
    static let durations = "Durations read 250ms, 30s, 5m, 1h30m or 7d."
    private static let width = 100

    static func overview(_ commands: [Command]) -> String {
        """
        Background jobs on RabbitMQ.

        Usage: warren COMMAND [ARGUMENTS]

        Commands:
        \(columns(commands.map { ($0.name, $0.summary) }))

        Examples:
        \(commands.prefix(3).compactMap(\.examples.first).map { "  " + $0 }.joined(separator: "\n"))

        'warren COMMAND --help' describes a command, and 'warren --version' gives the version.
        """
    }

    static func usage(_ command: Command) -> String {
        (["warren", command.name] + command.operands + ["[FLAGS]"]
            + (command.takesProgram ? ["-- PROGRAM [ARG...]"] : []))
            .joined(separator: " ")
    }

    static func page(_ command: Command) -> String {
        let flags = command.allFlags.map { ($0.synopsis, $0.explanation) }
        let hasDurations = command.flags.contains { $0.value == "DURATION" }
        return [
            command.summary,
            "Usage: \(usage(command))",
            command.details,
            flags.isEmpty
                ? "" : "Flags, and in brackets the variables that they fall back on:\n\(columns(flags))",
            hasDurations ? durations : "",
            "Examples:\n" + command.examples.map { "  " + $0 }.joined(separator: "\n"),
        ].filter { !$0.isEmpty }.joined(separator: "\n\n")
    }

    private static func columns(_ rows: [(String, String)]) -> String {
        let indent = (rows.map(\.0.count).max() ?? 0) + 4
        return rows.map { term, text in
            var lines = [""]
            for word in text.split(separator: " ") {
                if indent + lines[lines.count - 1].count + word.count >= width { lines.append("") }
                lines[lines.count - 1] += (lines[lines.count - 1].isEmpty ? "" : " ") + word
            }
            return "  " + term + String(repeating: " ", count: indent - 2 - term.count)
                + lines.joined(separator: "\n" + String(repeating: " ", count: indent))
        }.joined(separator: "\n")
    }
}
