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

        private func startSecondBroker() async throws -> String {
            let node = Sandbox.path("node")
            Sandbox.afterwards { try await Rabbit.script("kill", in: node) }
            try await Rabbit.script("start", in: node)
            return "amqp://guest:guest@127.0.0.1:\(lines(of: node + "/port").first ?? "")"
        }

        @Test func aWorkerOfAnotherBrokerWaitsAlsoThroughTheOthersRestart() async throws {
            let (it, elsewhere) = (try await Tracked(.postgres), try await startSecondBroker())
            let (first, stray) = (try worker(of: it, at: Rabbit.url), try worker(of: it, at: elsewhere))
            try await first.rig.start()
            stray.rig.launch()
            try await stray.rig.logs.expect("Connected broker=")
            try await insert(0..<50, into: it)
            try await stray.rig.logs.expect("this one takes no tracked jobs")
            let publish = try await it.run(
                "publish", it.queue, "--job", "chore", "--body", #"{"id": 50}"#, "--url", elsewhere)
            #expect(publish.errors.contains("use another broker"))
            try await eventually(is: Array(0...50)) { first.done.value.sorted() }
            #expect(try await it.sql("SELECT count(*) FROM warren_job WHERE resends > 0") == "0")

            var settings = try it.settings
            settings.broker = try Broker(url: elsewhere)
            let publisher = Publisher(settings)
            try await publisher.publish(Chore(id: 51), to: it.queue)
            try await eventually { first.done.value.contains(51) }

            try await first.rig.stop()
            let stop = try await it.sql("SELECT max(seen_at) FROM warren_worker")
            try await eventually(is: "t") {
                try await publisher.publish(Chore(id: 52), to: it.queue, id: "while-stopped")
                return try await it.sql("SELECT max(seen_at) > \(stop) + 7000 FROM warren_worker")
            }
            try await publisher.publish(Chore(id: 53), to: it.queue)
            await publisher.close()
            let second = try worker(of: it, at: Rabbit.url)
            try await second.rig.start()
            try await eventually(is: [52, 53]) { second.done.value.sorted() }
            #expect(!stray.rig.worker.status.isReady)
            #expect(try await Broker(url: elsewhere).queues().contains(it.queue) == false)

            try await second.rig.stop()
            try await insert(60..<70, into: it)
            let moved = isLongRun ? stray : try worker(of: it, at: elsewhere)
            if !isLongRun { try await moved.rig.start() }
            try await eventually(is: Array(60..<70), timeout: .seconds(180)) {
                Set(moved.done.value + stray.done.value).sorted()
            }
        }

        @Test func aWorkerThatCameWhileTheOthersWereCutOffIsReported() async throws {
            let (it, elsewhere, proxy) = (
                try await Tracked(.sqlite), try await startSecondBroker(), try Proxy()
            )
            let (first, stray) = (
                try worker(of: it, at: proxy.url).rig, try worker(of: it, at: elsewhere).rig
            )
            try await first.start()
            proxy.refuseConnections(true)
            proxy.cut()
            try await stray.start()
            proxy.refuseConnections(false)
            try await first.logs.expect("can run on either side")
            let doctor = try await it.run("doctor", it.queue, status: 1)
            #expect(doctor.output.contains("uses another broker"), "\(doctor.output)")
        }

        @Test func workersShareABrokerThatTheyReachByDifferentAddresses() async throws {
            let it = try await Tracked(.postgres)
            let rigs = try [Rabbit.url, Proxy().url, Proxy().url].map { try worker(of: it, at: $0).rig }
            for rig in rigs { rig.launch() }
            try await eventually { rigs.allSatisfy(\.worker.status.isReady) }
            try await eventually(is: "3") { try await it.sql("SELECT count(presence) FROM warren_worker") }
        }

        @Test func workersThatMayNotDeclareTheExchangeDoNotWaitForEachOther() async throws {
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
            try await eventually(is: "0") { try await it.sql("SELECT count(presence) FROM warren_worker") }
        }
    }
}
