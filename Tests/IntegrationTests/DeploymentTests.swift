import Foundation
import TestSupport
import Testing
import Warren

// The quick checks of deploy/. The slow ones are in Tests/Deployment.
extension OnRabbitMQ {
    @Suite struct Deployment {
        private func succeeds(_ words: String..., line: Int = #line) async throws -> String {
            let child = try await Child.run(words)
            guard child.status == 0 else { throw Oops("line \(line): \(child.output) \(child.errors)") }
            return child.output + child.errors
        }

        @Test func theAlertsFireWhenTheyShould() async throws {
            #expect(
                try await succeeds(
                    "promtool", "test", "rules", "\(repository)/Tests/Deployment/alerts.test.yml"
                ).contains("SUCCESS"))
            #expect(
                try await succeeds(
                    "promtool", "check", "config", "--syntax-only",
                    "\(repository)/deploy/monitoring/prometheus.yml"
                ).contains("SUCCESS"))
        }

        @Test func everyQueryOfGrafanaFindsRealWorkers() async throws {
            let (queue, ledger) = (Rabbit.queue(), Ledger())
            let chores = (0..<20_000).map { Chore(id: $0, milliseconds: 20, failures: $0 % 10 == 0 ? 1 : 0) }
            try await makePublisher().publish(contentsOf: chores, to: queue)
            let store = try await Tracked(.sqlite)
            try await store.run("declare", queue)
            var urls = [try await store.start("dashboard", queue, "--http", "0").url()]
            for _ in 0..<2 {
                urls.append(
                    try await ledger.worker(
                        queue, limit: 1,
                        ["WARREN_HTTP": "0", "WARREN_ATTEMPTS": "1", "WARREN_STORE": store.url]
                    )
                    .url())
            }
            let prometheus = try await Prometheus(scraping: urls)
            let queries = try Tree(contents(of: "\(repository)/deploy/monitoring/grafana.json")).panels.all
                .flatMap(\.targets.all).compactMap(\.expr.string)
            #expect(queries.count > 10)
            for query in queries {
                let query = query.replacing("$queue", with: queue).replacing("$__rate_interval", with: "1m")
                try await eventually(is: "") {
                    let values = try await prometheus.query(query).compactMap {
                        $0.value[1].string.flatMap(Double.init)
                    }
                    return !values.isEmpty && values.allSatisfy(\.isFinite) ? "" : query
                }
            }
            // An alert on a misspelt name would never fire.
            for name in contents(of: "\(repository)/deploy/monitoring/alerts.yml").matches(
                of: #/warren_[a-z_]+/#)
            {
                #expect(try await !prometheus.query(String(name.output)).isEmpty, "\(name.output)")
            }
            let page = makeFile(try await Page(urls[0] + "/metrics").text)
            #expect(try await succeeds("sh", "-c", "promtool check metrics <\(page)") == "")
        }

        @Test func theDashboardCountsABacklogThatHasNoWorker() async throws {
            let (queue, proxy) = (Rabbit.queue(), try Proxy())
            try await makePublisher().publish(contentsOf: (0..<7).map { Chore(id: $0) }, to: queue)
            let url =
                try await Child([warren, "dashboard", queue, "--http", "0", "--url", proxy.url]).url()
                + "/metrics"
            try await eventually(is: 7) { try await Page(url).sum("warren_ready_jobs") }
            proxy.refuseConnections(true)
            proxy.cut()
            try await eventually { try await Page(url).text.contains("\nwarren_broker_up 0\n") }
            #expect(try await !Page(url).text.contains("warren_ready_jobs{"))
        }

        @Test func systemdAcceptsTheUnitAndRatesItSafe() async throws {
            let text = contents(of: "\(repository)/deploy/systemd/warren-worker@.service").replacing(
                "/usr/bin/warren", with: warren)
            let unit = makeFile(text, at: Sandbox.path("warren-worker@.service")).replacing(
                "@", with: "@9101")
            #expect(try await succeeds("systemd-analyze", "verify", "--man=no", unit) == "")
            #expect(
                try await succeeds("systemd-analyze", "security", "--offline=yes", "--threshold=20", unit)
                    .contains("exposure"))
        }

        @Test func theManPageAndTheCompletionsKnowTheFlags() async throws {
            var files: [String: String] = [:]
            for what in ["man", "bash", "zsh", "fish"] {
                files[what] = makeFile(
                    try await succeeds(warren, "generate", what), at: Sandbox.path("_" + what))
            }
            let page = try await Child.run([
                "groff", "-man", "-ww", "-Tascii", "-P-cbu", try #require(files["man"]),
            ])
            #expect(
                page.errors == "" && page.output.contains("--max-backoff DURATION")
                    && page.output.contains("WARREN_URL"))

            let cases = [
                "warren pub": "publish", "warren dead re": "replay", "warren work q --conc": "--concurrency",
                "warren dead purge q --y": "--yes", "warren work q -- ls --conc": "",
            ]
            for (line, completion) in cases {
                let scripts = [
                    "bash":
                        "COMP_WORDS=(\(line)); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); . FILE; _warren; echo \"${COMPREPLY[@]}\"",
                    "fish": "source FILE; complete -C '\(line)' | cut -f1",
                    "zsh":
                        "words=(\(line)); CURRENT=$#words; PREFIX=$words[-1]; _files() { : }; _describe() { print -l -- ${(M)${words_here%%:*}:#$PREFIX*} }; () { . FILE }",
                ]
                for (shell, script) in scripts {
                    let output = try await Child.run(
                        [shell, "-c", script.replacing("FILE", with: files[shell] ?? "")],
                        environment: ["HOME": Sandbox.path("")])
                    #expect(
                        output.output.trimmingCharacters(in: .newlines) == completion,
                        "\(shell): \(line) \(output.errors)")
                }
            }
        }
    }
}
