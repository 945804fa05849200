import Foundation
import TestSupport
import Testing
import WarrenAMQP
import WarrenStore

extension OnRabbitMQ {
    /// The broker or the database loses a part of what it had, and nobody gives a command.
    struct StoreLosses {
        /// Two workers on a queue whose keys run one job at a time.
        struct Load {
            let it: Tracked
            let ledger = Ledger()
            let publisher: Publisher
            let workers: [Child]

            init(_ it: Tracked, url: String? = nil) async throws {
                var settings = try publisherSettings()
                (settings.store, settings.confirmTimeout) = (try Store(url: url ?? it.url), .seconds(600))
                (self.it, publisher) = (it, Publisher(settings))
                try await Limiter(of: it.queue, settings).set(QueueLimits(keyConcurrency: 1))
                workers = try (0..<2).map { [ledger] _ in
                    try ledger.worker(
                        it.queue, limit: 4, ["WARREN_STORE": url ?? it.url, "WARREN_BACKOFF": "100ms"])
                }
            }

            /// A group of 200 jobs, numbered from a thousand times `batch`, and a report that has the negated number.
            func publish(_ batch: Int) async throws {
                let messages = try (batch * 1000..<batch * 1000 + 200).map { id in
                    var message = try Message(
                        Chore(id: id, milliseconds: 100, failures: id % 10 / 9), id: "\(id)")
                    message.placement = Placement(key: id % 2 == 0 ? "k\(id % 20)" : nil, group: "g\(batch)")
                    return message
                }
                try await publisher.publish(contentsOf: messages, to: it.queue)
                try await publisher.publish(
                    Chore(id: -batch), to: it.queue, id: "\(-batch)", after: .group("g\(batch)"))
            }

            func waitForMore(_ count: Int) async throws {
                let target = ledger.done.count + count
                try await eventually { ledger.done.count >= target }
            }

            /// Every job that the store has must have run to its own success, and these batches must be whole.
            func finish(with batches: [Int], in store: Tracked? = nil) async throws {
                let store = store ?? it
                try await eventually(is: "0", timeout: .seconds(240)) {
                    try await store.sql("SELECT count(*) FROM warren_job WHERE state <> 'succeeded'")
                }
                try await Rabbit.expect(it.queue)
                let (done, rows) = (
                    ledger.done,
                    Set(
                        try await store.sql("SELECT id FROM warren_job").split(separator: "\n").compactMap {
                            Int($0)
                        })
                )
                #expect(rows.isSubset(of: done) && workers.allSatisfy { $0.status == nil })
                for batch in batches {
                    let members = Set(batch * 1000..<batch * 1000 + 200)
                    #expect(
                        members.union([-batch]).isSubset(of: rows)
                            && members.isSubset(of: done.prefix { $0 != -batch }))
                }
            }
        }

        @Test func aLaggingStandbyIsPromoted() async throws {
            let it = try await Tracked(.postgres)
            let standby = try await it.makeStandby()
            let ports = [standby.url, it.url].map { "127.0.0.1:\(URL(string: $0)?.port ?? 0)" }
            let load = try await Load(it, url: it.url.replacing(ports[1], with: ports.joined(separator: ",")))
            try await load.publish(1)
            try await load.waitForMore(30)
            try await eventually(is: "201") {
                (try? await standby.sql("SELECT count(*) FROM warren_job")) ?? ""
            }
            try await standby.sql("ALTER SYSTEM SET primary_conninfo = ''; SELECT pg_reload_conf()")
            try await eventually(is: "0") { try await it.sql("SELECT count(*) FROM pg_stat_replication") }
            try await load.publish(2)
            try await load.waitForMore(30)
            try await Postgres.script("kill")
            // Both find only a standby, and wait.
            let late = try load.ledger.worker(
                it.queue, limit: 4,
                ["WARREN_STORE": it.url.replacing(ports[1], with: ports.joined(separator: ","))])
            async let published: Void = load.publish(3)
            try await eventually { late.errors.contains("until the store is back") }
            try await standby.sql("SELECT pg_promote()")
            try await published
            try await load.finish(with: [1, 3], in: standby)
            #expect(late.status == nil)
        }

        @Test(arguments: Engine.all) func aDumpIsRestored(engine: Engine) async throws {
            let (load, dump) = (try await Load(Tracked(engine)), Sandbox.path("dump"))
            try await load.publish(1)
            try await load.waitForMore(30)
            if engine == .sqlite {
                try await load.it.sql(".backup \(dump)")
            } else {
                try await Tracked.shell(["pg_dump", "-Fc", "-f", dump, load.it.url])
            }
            try await load.publish(2)
            try await load.waitForMore(30)
            // A restore can lose a deadlock with a worker, and SQLite's gives up on a busy file.
            try await eventually {
                let restore = [
                    "pg_restore", "--clean", "--if-exists", "--single-transaction", "-d", load.it.url, dump,
                ]
                return
                    (try? await engine == .sqlite ? load.it.sql(".restore \(dump)") : Tracked.shell(restore))
                    != nil
            }
            try await load.publish(3)
            try await load.finish(with: [1, 3])
        }

        @Test(arguments: Engine.all) func theBrokerIsWiped(engine: Engine) async throws {
            let load = try await Load(Tracked(engine))
            for batch in [1, 2] { try await load.publish(batch) }
            try await load.waitForMore(30)
            try await Rabbit.end(by: "kill")
            try FileManager.default.removeItem(atPath: "\(Rabbit.folder ?? "")/data")
            try await Rabbit.script("start")
            try await load.publish(3)
            try await load.finish(with: [1, 2, 3])
            #expect(try await load.it.run("status", load.it.queue).output.contains("LOST MESSAGES"))
        }

        @Test func aJobThatExpiresInTheBrokerRunsAndIsNoDeadLetter() async throws {
            let it = try await Tracked(.sqlite)
            try await it.run("declare", it.queue)
            try await Rabbit.setPolicy(#"{"message-ttl": 1000}"#, on: "^\(it.queue)$")
            try await it.run("publish", it.queue, "--body", "x")
            try await Rabbit.expect(it.queue + ".dead", ready: 1)
            #expect(try await it.run("dead", "list", it.queue, "--json").output == "[]\n")
            #expect(try await it.run("work", it.queue, "--until-empty", "--", "cat").output == "x")
            try await Rabbit.expect(it.queue + ".dead")
        }

        /// A queue that does lose a message shows when the rescuers have had their time.
        @Test func nothingIsSentAgainThatOnlyWaits() async throws {
            let it = try await Tracked(.postgres)
            let (settings, gate, backlog) = (try it.settings, makeGate(), isLongRun ? 100_000 : 2000)
            let (paused, long, slow, bulk, losing) = (
                it.queue, Rabbit.queue(), Rabbit.queue(), Rabbit.queue(), Rabbit.queue()
            )
            let publisher = Publisher(settings)
            try await Limiter(of: slow, settings).set(QueueLimits(rate: Rate(1, per: .seconds(60))))
            for queue in [paused, long, slow, bulk] {
                try await publisher.publish(
                    contentsOf: (0..<(queue == long ? backlog : 5)).map { Chore(id: $0, milliseconds: 50) },
                    to: queue)
            }
            try await LastingPause(of: paused, settings).set()
            let rigs = try (0..<2).map { _ in
                try Rig(paused, limit: 10) { $0.store = try? Store(url: it.url) }
            }
            for rig in rigs {
                rig.queue.handleMessages { _, _ in }
                for queue in [long, slow] {
                    rig.worker.queue(queue) { $0.limit = 1 }.handleMessages { _, _ in
                        try await Task.sleep(for: .milliseconds(100))
                    }
                }
                rig.worker.queue(bulk).handle(Chore.self, with: .bulk(upTo: 10, wait: .seconds(600)) { _ in })
                rig.worker.queue(losing) { $0.limit = 1 }.handleMessages { _, _ in try await gate.wait() }
                try await rig.start()
            }
            func lose(_ id: String) async throws {
                try await publisher.publish(Chore(id: 0), to: losing, id: id)
                _ = try await Rabbit.take(from: losing)
                try await Rabbit.expect(losing, unacked: 2)
                try await eventually(is: "1", timeout: .seconds(120)) {
                    try await it.sql("SELECT resends FROM warren_job WHERE id = '\(id)'")
                }
                _ = try await Rabbit.take(from: losing)
                try await Jobs(settings).cancel(id)
            }
            try await publisher.publish(contentsOf: [Chore(id: 1), Chore(id: 2)], to: losing)
            try await lose("first")
            if isLongRun {
                try await Postgres.script("kill")
                try await Task.sleep(for: .seconds(120))
                try await Postgres.script("start")
                for id in ["second", "third", "fourth"] { try await lose(id) }
            }
            #expect(try await it.sql("SELECT name FROM warren_queue WHERE resent_at IS NOT NULL") == losing)
            #expect(try await it.sql("SELECT count(*) FROM warren_journal") == "0")
        }
    }
}
