/// Shell completions, made from the same descriptions as `--help`.
struct Completions {
    let commands: [Command]

    /// What can follow `warren`, or `warren` and the first word of a command that has two.
    private func words(after first: String? = nil) -> [(word: String, summary: String)] {
        var seen: Set<String> = []
        return commands.compactMap { command in
            let words = command.name.split(separator: " ").map(String.init)
            guard let first else {
                let summary =
                    words.count == 1
                    ? command.summary : self.words(after: words[0]).map(\.word).joined(separator: ", ")
                return seen.insert(words[0]).inserted ? (words[0], summary) : nil
            }
            return words.count == 2 && words[0] == first ? (words[1], command.summary) : nil
        }
    }

    private var groups: [String] { words().map(\.word).filter { !words(after: $0).isEmpty } }

    var bash: String {
        func offer(_ words: [String]) -> String { "words=\(words.joined(separator: " ").shellQuoted) ;;" }
        let cases =
            ["'') \(offer(words().map(\.word) + ["--help", "--version"]))"]
            + groups.map { "\($0)) \(offer(words(after: $0).map(\.word)))" }
            + [#"*" -- "* | *" --") ;;"#]
            + commands.map { command in
                let flags = offer(command.allFlags.map { "--" + $0.name } + ["--help"])
                return "\(command.name.shellQuoted)*) [[ $word == -* ]] && \(flags)"
            }
        return """
            # shellcheck shell=bash
            _warren() {
                local word=${COMP_WORDS[COMP_CWORD]} words=
                case ${COMP_WORDS[*]:1:COMP_CWORD-1} in
                \(cases.joined(separator: "\n    "))
                esac
                mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
            }
            complete -o default -F _warren warren
            """
    }

    var zsh: String {
        func offer(_ words: [(word: String, summary: String)]) -> String {
            "words_here=(\(words.map { "\($0):\($1)".shellQuoted }.joined(separator: " "))) ;;"
        }
        let cases =
            ["'') \(offer(words()))"] + groups.map { "\($0)) \(offer(words(after: $0)))" }
            + ["*' -- '* | *' --') ;;"]
            + commands.map { command in
                let flags = offer(command.allFlags.map { ("--" + $0.name, $0.help) })
                return "\(command.name.shellQuoted)*) [[ $PREFIX == -* ]] && \(flags)"
            }
        return """
            #compdef warren
            local -a words_here
            case "${words[2,CURRENT-1]}" in
            \(cases.joined(separator: "\n"))
            esac
            if (( $#words_here )); then _describe warren words_here; else _files; fi
            """
    }

    var fish: String {
        func line(when condition: String, _ what: String, _ summary: String) -> String {
            "complete -c warren -n \(condition.shellQuoted) \(what) -d \(summary.shellQuoted)"
        }
        let first = words().map { line(when: "__warren_is ''", "-f -a \($0)", $1) }
        let second = groups.flatMap { group in
            words(after: group).map { line(when: "__warren_is \(group)", "-f -a \($0)", $1) }
        }
        let flags = commands.flatMap { command in
            command.allFlags.map {
                line(
                    when: "__warren_is \"\(command.name)*\"", "-l \($0.name)\($0.value == nil ? "" : " -r")",
                    $0.help)
            }
        }
        return """
            function __warren_is
                set -l words (commandline -opc)
                set -e words[1]
                not contains -- -- $words; and string match -q -- $argv[1] "$words"
            end
            \((first + second + flags).joined(separator: "\n"))
            """
    }
}
