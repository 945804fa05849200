import Foundation
import TestSupport
import Testing
import Warren
import WarrenStore

/// Three RabbitMQ nodes of the test's own, of the same version as the other tests' broker.
private struct Cluster {
    let nodes = (1...3).map { Sandbox.path("node\($0)") }
    var url: String { url(of: nodes) }

    func url(of nodes: [String]) -> String {
        "amqp://guest:guest@" + nodes.map { "127.0.0.1:\(port(of: $0))" }.joined(separator: ",")
    }

    init() async throws {
        for node in nodes {
            Sandbox.afterwards { try await Rabbit.script("kill", in: node) }
            try await Rabbit.script(node == nodes[0] ? "start" : "join", nodes[0], in: node)
        }
    }

    func leader(of queue: String) async throws -> String {
        let answer = try await Rabbit.script(
            "eval", "{ok, _, L} = ra:members(\(server(queue))), L", in: nodes[0])
        return try #require(nodes.first { answer.contains("warren\(port(of: $0))@") })
    }

    /// Starts a node, and waits until every queue would keep its quorum without any one node.
    func bringBack(_ node: String) async throws {
        try await Rabbit.script("start", in: node)
        for node in nodes {
            try await eventually {
                try await Rabbit.script(
                    "eval", "length(rabbit_quorum_queue:list_with_minimum_quorum())", in: node
                )
                .filter { !$0.isWhitespace } == "{ok,0}"
            }
        }
    }

    private func port(of node: String) -> String { lines(of: node + "/port").first ?? "" }
    private func server(_ queue: String) -> String { "{'%2F_\(queue)', node()}" }
}

/// Publishes about 400 jobs a second until it is stopped, a fifth of them delayed and some bound to fail once.
private final class Load: Sendable {
    let confirmed = Shared<[Int]>([])
    private let isOn = Shared(true)
    private let tasks: [Task<Void, any Error>]

    init(url: String, queue: String, from first: Int) throws {
        tasks = try (0..<2).map { [confirmed, isOn] lane in
            let publisher = try makePublisher(url: url) { $0.confirmTimeout = .seconds(120) }
            return Task {
                for round in 0..<6000 where isOn.value {
                    let ids = (0..<20).map { first + (round * 2 + lane) * 20 + $0 }
                    try await publisher.publish(
                        contentsOf: ids.map {
                            Chore(id: $0, milliseconds: 20, failures: $0 % 50 == 0 ? 1 : 0)
                        },
                        to: queue, when: round % 5 == 0 ? .after(.seconds(3)) : .now)
                    confirmed.update { $0 += ids }
                    try await Task.sleep(for: .milliseconds(100))
                }
            }
        }
        Sandbox.afterwards { [tasks] in for task in tasks { task.cancel() } }
    }

    func stop() async throws {
        isOn.update { $0 = false }
        for task in tasks { try await task.value }
    }
}

extension OnRabbitMQ {
    @Suite(.enabled(if: isLongRun, "Tests/run.sh --long runs it")) struct OnACluster {
        @Test func losesNoJobToAFailoverOrARestartAndRepeatsNoneInARollout() async throws {
            let (cluster, queue, ledger) = (try await Cluster(), "jobs", Ledger())
            func startWorker() async throws -> (child: Child, url: String) {
                let child = try ledger.worker(
                    queue, limit: 20,
                    ["WARREN_URL": cluster.url, "WARREN_BACKOFF": "100ms", "WARREN_HTTP": "0"])
                let url = try await child.url()
                try await eventually(is: 200) { try await Page(url + "/readyz").status }
                return (child, url)
            }
            func jobsFlow() async throws {
                let count = ledger.done.count
                try await eventually { ledger.done.count > count + 1500 }
            }
            func finish(_ load: Load) async throws {
                try await load.stop()
                try await eventually(is: [], timeout: .seconds(300)) {
                    Set(load.confirmed.value).subtracting(ledger.done).sorted().prefix(20)
                }
            }
            var workers: [(child: Child, url: String)] = []
            for _ in 0..<4 { workers.append(try await startWorker()) }

            let load = try Load(url: cluster.url, queue: queue, from: 0)
            try await jobsFlow()
            let leader = try await cluster.leader(of: queue)
            var pauses: [Duration] = []
            for (action, node) in [("kill", leader)] + cluster.nodes.map({ ("stop", $0) }) {
                let pause = Task { await longestPause(in: ledger) }
                try await Rabbit.script(action, in: node)
                try await jobsFlow()
                try await cluster.bringBack(node)
                pause.cancel()
                pauses.append(await pause.value)
            }
            try await finish(load)
            print(
                "Cluster: \(load.confirmed.value.count) jobs, none lost, \(ledger.done.count - Set(ledger.done).count) repeats.",
                "Longest pauses for the leader's death and each restart: \(pauses.map(\.text))")

            let rollout = try Load(url: cluster.url, queue: queue, from: 1_000_000)
            for old in workers {
                try await jobsFlow()
                _ = try await startWorker()
                old.child.send(SIGTERM)
                #expect(try await old.child.wait() == 0)
            }
            try await finish(rollout)
            #expect(ledger.done.filter { $0 >= 1_000_000 }.sorted() == rollout.confirmed.value.sorted())
            print("Rollout: \(rollout.confirmed.value.count) jobs, each run once")
        }

        @Test func schedulersCallersAndStatusGoOnWhileANodeStaysDown() async throws {
            let cluster = try await Cluster()
            let (doomed, others) = (
                cluster.url(of: [cluster.nodes[0]]), cluster.url(of: Array(cluster.nodes.dropFirst()))
            )
            let (rig, ticks) = (try Rig("calls", url: others), Shared<[String: Set<Int>]>([:]))
            rig.queue.handleMessages { message, context in try context.reply(body: message.body) }
            rig.worker.queue("ticks").handleMessages { message, context in
                let time = try #require(Date(rfc3339: String(context.id.suffix(24)))).millisecondsSince1970
                ticks.update { _ = $0[message.name ?? "", default: []].insert(time) }
            }
            try await rig.start()

            var standbys: [String: Child] = [:]
            for name in ["first", "second"] {
                let file = makeFile("@every 500ms ticks \(name)")
                _ = try Child([warren, "schedule", file, "--url", doomed])
                try await eventually { ticks.value[name] != nil }
                let standby = try Child([warren, "schedule", file, "--url", others])
                try await eventually { standby.errors.contains("Standing by") }
                standbys[name] = standby
            }
            let proxy = try Proxy(to: Int(doomed.split(separator: ":").last ?? "") ?? 0)
            let caller = try makePublisher(url: proxy.url)
            func call() async throws -> Data {
                try await caller.call(Message(body: Data([7])), in: "calls").body
            }
            #expect(try await call() == Data([7]))

            proxy.redirect(to: Int(others.split(separator: ":").last ?? "") ?? 0)
            try await Rabbit.script("kill", in: cluster.nodes[0])
            let death = ContinuousClock.now
            try await eventually { standbys.values.allSatisfy { $0.errors.contains("Leading") } }
            print("Cluster: both standbys led \(death.duration(to: .now).text) after the node's death")
            #expect(try await call() == Data([7]))
            let now = Date().millisecondsSince1970
            for name in standbys.keys {
                try await eventually { ticks.value[name]?.max() ?? 0 > now }
                try await eventually(is: [Int]()) {
                    let seen = ticks.value[name] ?? []
                    return stride(from: seen.min() ?? 0, to: now, by: 500).filter { !seen.contains($0) }
                }
            }
            let status = try await Child.run([warren, "status", "--json", "--url", others])
            #expect(try Tree(status.output).workers.all.count == 2, "\(status.errors)")
            #expect(try await Child.run([warren, "resize", "calls", "3", "--url", others]).status == 0)
        }

        /// The store's mark is on the node of the worker that first claimed the queue, and so is a classic queue.
        @Test func trackedJobsGoOnWhileTheNodeWithTheStoresMarkStaysDown() async throws {
            let (cluster, it) = (try await Cluster(), try await Tracked(.sqlite))
            let (doomed, others) = (
                cluster.url(of: [cluster.nodes[0]]), cluster.url(of: Array(cluster.nodes.dropFirst()))
            )
            let (store, done) = (try Store(url: it.url), Shared<Set<Int>>([]))
            func worker(at url: String) async throws -> Rig {
                let rig = try Rig(it.queue, url: url) { $0.store = store }
                rig.queue.handle(Chore.self) { job, _ in done.update { _ = $0.insert(job.id) } }
                rig.worker.queue("classic") { ($0.kind, $0.limit) = (.classic, nil) }.handle(Chore.self) {
                    _, _ in
                }
                rig.launch()
                try await eventually { rig.status.isReady }
                return rig
            }
            let first = try await worker(at: doomed)
            try await eventually { first.worker.status.isReady }
            try await first.stop()
            try await Rabbit.script("kill", in: cluster.nodes[0])

            let (rig, logs) = (try await worker(at: others), Logs())
            let publisher = try makePublisher(url: others) { ($0.store, $0.log) = (store, logs.log) }
            let events = publisher.events()
            // For longer than the broker has to answer a request.
            for id in 0..<15 {
                try await publisher.publish(Chore(id: id), to: it.queue, when: .after(.seconds(1)))
                try await eventually { done.value.contains(id) }
            }
            #expect(try await it.run("status", it.queue, "--url", others).output.contains(it.queue))
            try await eventually { rig.logs.count("Not consuming; trying again") >= 2 }
            await publisher.close()
            #expect(
                await events.first { $0.kind == .disconnected } == nil
                    && rig.logs.count("Lost the broker") == 0)
        }

        /// The longest time in which no job began or ended, until the task is cancelled. A worker gets no new job
        /// until the broker has taken an ack.
        private func longestPause(in ledger: Ledger) async -> Duration {
            var (size, since, longest) = (0, ContinuousClock.now, Duration.zero)
            while (try? await Task.sleep(for: .milliseconds(10))) != nil {
                var status = stat()
                stat(ledger.path, &status)
                longest = max(longest, since.duration(to: .now))
                if status.st_size != size { (size, since) = (status.st_size, .now) }
            }
            return longest
        }
    }
}
