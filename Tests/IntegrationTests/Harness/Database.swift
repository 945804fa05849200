import Foundation
import TestSupport
import Testing
import WarrenStore

/// A new store and a queue, as a user reaches them: through the `warren` command and the engine's own shell.
struct Tracked {
    let engine: Engine
    let url: String
    let queue: String

    private init(url: String, queue: String) { (engine, self.url, self.queue) = (.postgres, url, queue) }

    init(_ engine: Engine) async throws {
        let name = "test_" + UUID().uuidString.prefix(8).lowercased()
        (self.engine, queue) = (engine, Rabbit.queue())
        url =
            engine == .sqlite
            ? "sqlite:" + Sandbox.path("warren.db") : Postgres.url.replacing(#//postgres$/#, with: "/" + name)
        guard engine == .postgres else { return }
        try await Self.shell(["psql", Postgres.url, "-c", "CREATE DATABASE \(name)"])
        Sandbox.afterwards {
            try await Self.shell(["psql", Postgres.url, "-c", "DROP DATABASE \(name) WITH (FORCE)"])
        }
    }

    var environment: [String: String] { ["WARREN_STORE": url] }

    var settings: PublisherSettings {
        get throws {
            var settings = try publisherSettings()
            settings.store = try Store(url: url)
            return settings
        }
    }

    func start(_ words: String...) throws -> Child { try Child([warren] + words, environment: environment) }

    @discardableResult
    func run(_ words: String..., status: Int32 = 0, input: String = "") async throws -> Child {
        let child = try await Child.run([warren] + words, input: input, environment: environment)
        guard child.status == status else {
            throw Oops("\(words) ended with \(child.status ?? -1): \(child.errors)")
        }
        return child
    }

    func job(_ id: String) async throws -> Tree { try await Tree(run("jobs", "show", id, "--json").output) }

    /// A job that was published past the store is not there until a worker has claimed it.
    func expect(_ id: String, _ state: String, line: Int = #line) async throws {
        try await eventually(is: state, line: line) {
            let show = try await Child.run([warren, "jobs", "show", id, "--json"], environment: environment)
            return show.status == 0 ? try Tree(show.output).state.string ?? show.output : show.errors
        }
    }

    @discardableResult
    func sql(_ statements: String) async throws -> String {
        try await Self.shell(
            engine == .sqlite
                ? ["sqlite3", "-bail", "-cmd", ".timeout 30000", String(url.dropFirst(7))]
                : ["psql", url, "-qAt", "-v", "ON_ERROR_STOP=1"],
            input: statements)
    }

    /// The same database on a second server, which follows the first.
    func makeStandby() async throws -> Tracked {
        let (folder, port, script) = (
            Sandbox.path("standby"), try Proxy.freePort(), "\(repository)/deploy/local/postgres.sh"
        )
        let copy = url.replacing(":\(Postgres.port)/", with: ":\(port)/")
        Sandbox.afterwards { try await Self.shell([script, "kill", folder]) }
        try await Self.shell([
            "sh", "-ec",
            """
            pg_basebackup -d "$1" -D "$0/data" --write-recovery-conf --checkpoint=fast --no-sync
            echo "port = \(port)" >>"$0/data/postgresql.conf"
            echo "$2" >"$0/url"
            [ "$(id -u)" != 0 ] || chown -R postgres "$0"
            chmod 755 "$0"
            """, folder, url, copy,
        ])
        try await Self.shell([script, "start", folder])
        return Tracked(url: copy, queue: queue)
    }

    @discardableResult
    static func shell(_ words: [String], input: String = "") async throws -> String {
        let child = try await Child.run(words, input: input)
        guard child.status == 0 else { throw Oops("\(words[0]): \(child.errors)") }
        return child.output.trimmingCharacters(in: .newlines)
    }
}

extension Postgres {
    static var port: Int { URL(string: url)?.port ?? 0 }

    /// After `kill` it is started again when the test ends, if not before.
    static func script(_ action: String) async throws {
        if action != "start" { Sandbox.afterwards { try await script("start") } }
        try await Tracked.shell(["\(repository)/deploy/local/postgres.sh", action, folder ?? ""])
    }
}

extension Ledger {
    struct Run {
        let id: Int
        /// In microseconds.
        let span: Range<Int>
    }

    /// The runs of a worker with a store that came to any end but the worker's death, by their start.
    var runs: [Run] {
        lines(of: path + ".times").map { $0.split(separator: " ").compactMap { Int($0) } }.filter {
            $0.count == 4
        }
        .map { Run(id: $0[1], span: $0[2]..<max($0[2], $0[3])) }.sorted {
            $0.span.lowerBound < $1.span.lowerBound
        }
    }
}
