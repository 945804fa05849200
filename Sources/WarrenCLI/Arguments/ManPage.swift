/// The manual page, made from the same descriptions as `--help`.
enum ManPage {
    static func text(_ commands: [Command], version: String) -> String {
        let lines =
            [
                #".TH WARREN 1 "" "warren \#(version)""#, ".nh", ".ad l",
                ".SH NAME", #"warren \- background jobs on RabbitMQ"#,
                ".SH SYNOPSIS", ".B warren", "COMMAND [ARGUMENTS]",
                ".SH DESCRIPTION", escaped(Help.durations),
                "Results go to standard output, and logs and progress to standard error.",
                ".SH OPTIONS", "These go with every command that uses a broker.",
            ] + Flag.common.flatMap(entry) + [".SH COMMANDS"] + commands.flatMap(section)
            + [".SH EXIT STATUS", "0 when done, 1 on failure, and 2 on wrong usage."]
        return lines.joined(separator: "\n")
    }

    private static func section(_ command: Command) -> [String] {
        [#".SS "\#(escaped(Help.usage(command)))""#, escaped(command.summary)]
            + command.details.split(separator: "\n").map { escaped(String($0)) }
            + command.flags.flatMap(entry)
            + command.examples.flatMap { [".IP $ 2", escaped($0)] }
    }

    private static func entry(_ flag: Flag) -> [String] {
        [".TP", ".B " + escaped(flag.synopsis), escaped(flag.explanation)]
    }

    /// roff would typeset hyphens and quotes, which could then not be pasted into a shell.
    private static func escaped(_ text: String) -> String {
        let escapes = [("\\", #"\e"#), ("-", #"\-"#), ("'", #"\(aq"#), ("\"", #"\(dq"#)]
        return #"\&"# + escapes.reduce(text) { $0.replacing($1.0, with: $1.1) }
    }
}
