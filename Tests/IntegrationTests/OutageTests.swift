import Foundation
import TestSupport
import Testing
import Warren
import WarrenAMQP

extension OnRabbitMQ {
    struct Outages {
        @Test func aHandlerThatBlocksPastManyHeartbeatsRunsOnceAlsoDuringAStop() async throws {
            let rigs = try (0..<2).map { _ in try Rig(url: Rabbit.url + "?heartbeat=2") }
            for rig in rigs {
                rig.queue.handle(Chore.self, with: .blocking { _, _ in sleep(15) })
                try await rig.start()
                try await rig.publish(0..<1)
                try await eventually { rig.status.running == 1 }
            }
            try await rigs[1].stop()
            for rig in rigs {
                try await Rabbit.expect(rig.name)
                #expect(rig.status.deliveries == 1 && rig.status.acks == 1)
            }
        }

        @Test(arguments: queueKinds) func aJobFromALostConnectionIsCancelledAndNeverAckedOnTheNewOne(
            kind: QueueKind
        ) async throws {
            let rig = try Rig(kind: kind)
            let (old, new, wasCancelled) = (makeGate(), makeGate(), Shared(false))
            rig.queue.handle(Chore.self) { _, context in
                context.onCancel { wasCancelled.update { $0 = true } }
                await (context.isRedelivered ? new : old).waitIgnoringCancellation()
            }
            try await rig.start()
            try await rig.publish(0..<1)
            try await eventually { rig.status.running == 1 }
            try await Rabbit.closeConnections()
            try await eventually { rig.status.running == 2 && wasCancelled.value }
            old.open()
            try await eventually { rig.status.running == 1 }
            try await Rabbit.expect(rig.name, unacked: 1)
            #expect(rig.status.acks == 0)
            new.open()
            try await Rabbit.expect(rig.name)
            #expect(rig.status.acks == 1)
            try await eventually(is: 1) { rig.logs.count("closed by a test") }
        }

        @Test func oldJobsCountAgainstTheLimitAfterAReconnectAndTheirSlotsReturn() async throws {
            let proxy = try Proxy()
            let rig = try Rig(limit: 4, url: proxy.url)
            let (old, new, overlap) = (makeGate(), makeGate(), Overlap())
            rig.queue.handle(Chore.self) { chore, context in
                await overlap.during {
                    await (chore.id < 3 && !context.isRedelivered ? old : new).waitIgnoringCancellation()
                }
            }
            try await rig.start()
            try await rig.publish(0..<3)
            try await eventually(is: 3) { overlap.now }
            proxy.cut()
            try await eventually { rig.logs.count("Consuming") == 2 }
            try await rig.publish(3..<10)
            try await Rabbit.expect(rig.name, ready: 9, unacked: 1)
            old.open()
            try await Rabbit.expect(rig.name, ready: 6, unacked: 4)
            try await eventually(is: [4, 7]) { [overlap.now, overlap.total] }
            #expect(overlap.peak == 4)
            new.open()
        }

        @Test(arguments: queueKinds) func aQueueDeletedUnderAWorkerIsReportedAndConsumedAgain(kind: QueueKind)
            async throws
        {
            let rig = try Rig(limit: 2, kind: kind)
            let gate = makeGate()
            rig.queue.handle(Chore.self) { chore, _ in if chore.id == 0 { try await gate.wait() } }
            try await rig.start()
            try await Rabbit.request([.deleteQueue(rig.name)])
            try await rig.logs.expect("cancelled the consumer")
            try await rig.publish(0..<1)
            try await eventually { rig.status.running == 1 }

            // The same with a job running, whose ack then means nothing to the new queue.
            try await Rabbit.request([.deleteQueue(rig.name)])
            try await eventually { rig.logs.count("cancelled the consumer") == 2 }
            try await rig.publish(1..<4)
            try await eventually(is: 3) { rig.status.succeeded }
            gate.open()
            try await rig.publish(4..<8)
            try await eventually(is: 8) { rig.status.succeeded }
            try await Rabbit.expect(rig.name)
        }

        @Test func aFrozenConnectionIsNoticedAndAnotherHostIsTried() async throws {
            let proxies = [try Proxy(), try Proxy()]
            proxies[1].refuseConnections(true)
            let rig = try Rig(
                url: "amqp://127.0.0.1:\(proxies[0].port),127.0.0.1:\(proxies[1].port)?heartbeat=1")
            rig.queue.handle(Chore.self) { _, _ in }
            try await rig.start()
            proxies[1].refuseConnections(false)
            proxies[0].refuseConnections(true)
            proxies[0].freeze()
            try await rig.logs.expect("no heartbeat")
            try await rig.publish(0..<5)
            try await eventually(is: 5) { rig.status.succeeded }
            try await eventually(is: 1) { rig.logs.count("broker=127.0.0.1:\(proxies[1].port)") }
        }

        @Test func workersPublishersAndDelayedJobsSurviveARestartOfTheBroker() async throws {
            let (delayed, publisher) = (
                Rabbit.queue(), try makePublisher { $0.confirmTimeout = .seconds(600) }
            )
            let (rig, late) = (try Rig(), try Rig())
            for rig in [rig, late] { rig.queue.handle(Chore.self) { _, _ in } }
            try await rig.start()
            try await publisher.publish(Chore(id: 0), to: rig.name)
            try await eventually(is: 1) { rig.status.succeeded }
            try await publisher.publish(
                contentsOf: (0..<20).map { Chore(id: $0) }, to: delayed, when: .after(.seconds(6)))

            try await Rabbit.end(by: "stop")
            late.launch()
            try await eventually { !rig.worker.status.isReady }
            async let second = publisher.publish(Chore(id: 1), to: rig.name)
            let quitter = try await Child.run([
                warren, "work", rig.name, "--give-up-after", "3s", "--", "true",
            ])
            #expect(quitter.status == 1 && quitter.errors.contains("gave up after 3s"))
            #expect(rig.worker.status.isHealthy && !late.worker.status.isReady)
            try await Rabbit.script("start")

            _ = try await second
            try await eventually { rig.status.succeeded >= 2 && late.worker.status.isReady }
            try await eventually { try await Rabbit.counts(delayed).ready >= 20 }
        }

        @Test func inAnAlarmPublishesFailByTheirDeadlineAndAcksGoOn() async throws {
            let rig = try Rig()
            let (gate, logs) = (makeGate(), Logs())
            rig.queue.handle(Chore.self) { chore, _ in
                try await gate.wait()
                if chore.id == 0 { throw Oops() }
            }
            try await rig.start()
            try await rig.publish(0..<100)
            let publisher = try makePublisher { ($0.confirmTimeout, $0.log) = (.seconds(2), logs.log) }
            try await Rabbit.setAlarm(true)
            let first = await #expect(throws: WarrenError.self) {
                try await publisher.publish(Chore(id: 100), to: rig.name)
            }
            #expect(
                first?.code == .blocked && first?.description.contains("memory") == true
                    && first?.mayHaveBeenStored == true)
            let second = await #expect(throws: WarrenError.self) {
                try await publisher.publish(Chore(id: 101), to: rig.name)
            }
            #expect(second?.code == .blocked && second?.mayHaveBeenStored == false)
            gate.open()
            try await Rabbit.expect(rig.name, unacked: 1)
            try await rig.logs.expect("in alarm")

            try await Rabbit.setAlarm(false)
            _ = try await rig.deadLetters(1)
            try await logs.expect("alarm has passed")
            try await publisher.publish(Chore(id: 102), to: rig.name)
            try await eventually(is: 101) { rig.status.succeeded }
        }

        private func shortenConsumerTimeout() async throws {
            @Sendable func set(_ timeout: Int, tick: Int) async throws {
                try await Rabbit.eval(
                    "application:set_env([{rabbit, [{consumer_timeout, \(timeout)}, {channel_tick_interval, \(tick)}]}])"
                )
            }
            Sandbox.afterwards { try await set(1_800_000, tick: 60_000) }
            try await set(1000, tick: 100)
        }

        @Test(arguments: ["quorum", "classic"]) func aJobThatOutlastsTheConsumerTimeoutIsExplainedAndEnds(
            kind: String
        ) async throws {
            try await shortenConsumerTimeout()
            let rig = try Rig(attempts: 2)
            try await Rabbit.request([.declareQueue(rig.name, arguments: ["x-queue-type": .string(kind)])])
            rig.queue.handle(Chore.self) { chore, _ in if chore.id == 0 { try await Gate().wait() } }
            try await rig.start()
            try await Rabbit.send([Envelope(#"{"id":0}"#)], to: rig.name)
            try await rig.logs.expect("raise consumer_timeout in rabbitmq.conf")
            let letter = try await rig.deadLetters(1)[0]
            #expect(letter.attempts == 2 && letter.error.contains("consumer_timeout"))
            try await rig.publish(1..<2)
            try await eventually(is: 1) { rig.status.succeeded }
        }

        @Test func longJobsWorkWhereTheBrokerAllowsAndAreWarnedOfWhereNot() async throws {
            try await shortenConsumerTimeout()
            let rig = try Rig { $0.queueDefaults.timeout = .seconds(6 * 3600) }
            rig.queue.handle(Chore.self) { _, _ in try await Task.sleep(for: .seconds(2)) }
            try await rig.start()
            guard try await Rabbit.isVersion4 else {
                return try await rig.logs.expect("raise consumer_timeout")
            }
            try await rig.publish(0..<1)
            try await eventually(is: 1) { rig.status.succeeded }
            #expect(rig.status.deliveries == 1 && rig.logs.count("consumer_timeout") == 0)
        }
    }
}
