import Foundation
import TestSupport
import Testing
import Warren
import WarrenStore

extension OnRabbitMQ {
    /// One store, and workers that may have been given different brokers.
    struct BrokerPresences {
        private func worker(of it: Tracked, at url: String) throws -> (rig: Rig, done: Shared<[Int]>) {
            let (store, done) = (try Store(url: it.url), Shared<[Int]>([]))
            let rig = try Rig(it.queue, url: url) { $0.store = store }
            rig.queue.handle(Chore.self) { job, _ in done.append(job.id) }
            return (rig, done)
        }

        private func insert(_ ids: Range<Int>, into it: Tracked) async throws {
            let rows = ids.map { #"('\#(it.queue)', 'chore', '{"id": \#($0)}')"# }.joined(separator: ", ")
            try await it.sql("INSERT INTO warren_outbox (queue, job, body) VALUES \(rows)")
        }

        @Test func aWorkerOfAnotherBrokerWaitsUntilTheStoresWorkersHaveStopped() async throws {
            let node = Sandbox.path("node")
            Sandbox.afterwards { try await Rabbit.script("kill", in: node) }
            try await Rabbit.script("start", in: node)
            let elsewhere = "amqp://guest:guest@127.0.0.1:\(lines(of: node + "/port").first ?? "")"
            for engine in Engine.all {
                let it = try await Tracked(engine)
                let (first, stray) = (try worker(of: it, at: Rabbit.url), try worker(of: it, at: elsewhere))
                try await first.rig.start()
                stray.rig.launch()
                try await stray.rig.logs.expect("Connected broker=")
                try await insert(0..<50, into: it)
                try await stray.rig.logs.expect("The store's workers use another broker")
                try await eventually(is: Array(0..<50)) { first.done.value.sorted() }
                #expect(!stray.rig.worker.status.isReady)
                #expect(try await it.sql("SELECT count(*) FROM warren_job WHERE resends > 0") == "0")
                #expect(try await Broker(url: elsewhere).queues().contains(it.queue) == false)

                try await first.rig.stop()
                try await insert(50..<60, into: it)
                try await eventually(is: Array(50..<60)) { stray.done.value.sorted() }
                try await stray.rig.stop()
            }
        }

        @Test func workersShareABrokerThatTheyReachByDifferentAddresses() async throws {
            let it = try await Tracked(.postgres)
            let rigs = try [Rabbit.url, Proxy().url, Proxy().url].map { try worker(of: it, at: $0).rig }
            for rig in rigs { rig.launch() }
            try await eventually { rigs.allSatisfy(\.worker.status.isReady) }
            try await eventually(is: "3") { try await it.sql("SELECT count(broker) FROM warren_worker") }
        }

        @Test func workersThatMayNotDeclareTheQueueDoNotWaitForEachOther() async throws {
            let it = try await Tracked(.sqlite)
            try await it.run("declare", it.queue)
            let user = try await Rabbit.addUser(password: "p")
            try await Rabbit.permit(user, configure: "^$", write: ".*", read: ".*")
            let store = try Store(url: it.url)
            let rigs = try (0..<3).map { _ in
                try Rig(it.queue, url: "amqp://\(user):p@127.0.0.1:\(Rabbit.port)") {
                    ($0.store, $0.queueDefaults.declares) = (store, false)
                }
            }
            for rig in rigs {
                rig.queue.handle(Chore.self) { _, _ in }
                rig.launch()
            }
            try await eventually { rigs.allSatisfy(\.worker.status.isReady) }
            try await eventually(is: "0") { try await it.sql("SELECT count(broker) FROM warren_worker") }
        }
    }
}
