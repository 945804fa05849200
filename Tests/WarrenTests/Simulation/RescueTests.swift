import Foundation
import TestSupport
import Testing
import WarrenAMQP
import WarrenSQL

@testable import Warren
@testable import WarrenMemory
@testable import WarrenStore
@testable import WarrenTesting

/// One tracked queue, whose jobs run until the test ends them.
private final class Scene: @unchecked Sendable {
    let simulation = Simulation()
    let driver = FaultyDriver()
    let store: Store
    let publisher: Publisher
    private(set) var starts: [String] = []

    var hasResent: Bool { !driver.rows("SELECT 1 FROM warren_queue WHERE resent_at IS NOT NULL").isEmpty }

    init(limit: Int = 1, configure: (inout WorkerSettings) -> Void = { _ in }) throws {
        store = driver.makeStore(in: simulation)
        var settings = simulation.settings
        settings.store = store
        publisher = Publisher(settings)
        simulation.onStart = { [unowned self] in starts.append($0.id) }
        try simulation.startWorker(limit: limit) {
            $0.store = store
            configure(&$0)
        }
        pass(1)
    }

    func perform(_ body: @escaping @Sendable () async throws -> Void) {
        simulation.runtime.spawn { do { try await body() } catch { Issue.record(error) } }
        pass(0.5)
    }

    func publish(_ ids: [String], priority: JobPriority = .normal) {
        perform { [publisher] in
            try await publisher.publish(
                contentsOf: ids.map {
                    var message = Message(body: Data(), id: $0)
                    message.priority = priority
                    return message
                }, to: "q")
        }
    }

    func pass(_ seconds: Double) { simulation.run(for: .seconds(seconds), inStepsOf: .milliseconds(500)) }

    /// Ends the running jobs once a second.
    func work(for seconds: Int) {
        for _ in 0..<seconds {
            while !simulation.running.isEmpty { simulation.finishRun() }
            pass(1)
        }
    }
}

struct RescueTests {
    @Test func aPurgedJobRunsWithinThirtySecondsAndItsQueueWantsAttention() throws {
        let it = try Scene()
        it.publish(["a", "b", "c"])
        it.simulation.lose()
        it.work(for: 30)
        #expect(
            it.starts == ["a", "b", "c"]
                && it.driver.ids(where: "state = 'succeeded' AND generation = 1") == it.starts)
        it.perform { #expect(await it.store.engine.status(of: [])[queue: "q"]?.resentAt != nil) }
    }

    @Test func aJobThatLaterOnesHaveOvertakenIsSentAgainBehindABacklog() throws {
        let it = try Scene()
        it.publish(["a", "lost"])
        it.simulation.lose()
        it.publish((0..<100).map(String.init))
        it.work(for: 30)
        #expect(
            it.simulation.ids(in: "q").count { $0 == "lost" } == 1
                && it.driver.ids(where: "resends > 0") == ["lost"])
    }

    @Test func theResendsOfOneJobBackOff() throws {
        let it = try Scene()
        it.publish(["runs", "lost"])
        for _ in 0..<150 {
            it.simulation.lose()
            it.pass(2)
        }
        #expect(it.driver.ids(where: "resends BETWEEN 3 AND 5") == ["lost"])
    }

    @Test(arguments: [false, true]) func aRunWhoseWorkerFellSilentIsSentAgain(storeWasAway: Bool) throws {
        let it = try Scene()
        it.publish(["runs", "a"])
        it.simulation.lose()
        it.driver.rows(
            "INSERT INTO warren_worker (process, id, seen_at) VALUES (7, 'other', \(it.simulation.runtime.date.millisecondsSince1970))"
        )
        it.driver.rows(
            "UPDATE warren_job SET state = 'running', sent_at = NULL, token = 1, process = 7, attempts = 1 WHERE id = 'a'"
        )
        it.driver.isDown = storeWasAway
        it.pass(storeWasAway ? 120 : 0)
        it.driver.isDown = false
        it.work(for: 28)
        #expect(it.driver.ids(where: "process = 7 AND state = 'running'") == ["a"])
        it.work(for: 32)
        #expect(it.driver.ids(where: "state = 'succeeded' AND attempts = 1") == ["a", "runs"])
    }

    @Test(arguments: [
        "paused", "backlog", "priority", "rate", "worker rate", "long runs", "outage", "scan", "suspects",
    ])
    func nothingIsSentAgainThatOnlyWaits(for reason: String) throws {
        let it = try Scene(limit: reason.contains("rate") || reason == "long runs" ? 10 : 1) {
            if reason == "worker rate" { $0.queueDefaults.workerRate = Rate(1, per: .seconds(60)) }
        }
        let settings = it.publisher.settings
        if reason == "paused" { it.simulation.queue?.isSuspended = true }
        if reason == "rate" {
            it.perform {
                try await Limiter(of: "q", settings).set(QueueLimits(rate: Rate(1, per: .seconds(60))))
            }
        }
        it.publish((0..<(["backlog", "scan"].contains(reason) ? 75 : 3)).map(String.init))
        switch reason {
        case "priority": it.publish((0..<75).map { "urgent \($0)" }, priority: .high)
        case "long runs": it.pass(120)
        case "outage":
            it.driver.isDown = true
            it.work(for: 120)
            it.driver.isDown = false
        case "scan":
            // A scan moves each message to the back, and so behind what is published meanwhile.
            it.publish(["later"])
            it.perform { _ = try await Backlog(of: "q", settings).count(matching: JobFilter(name: "none")) }
            it.simulation.broker.perform { $0.queues["q"]?.ready.reverse() }
        case "suspects":
            // The suspect is one that the worker is too busy to take.
            it.simulation.put(Message(it.simulation.broker.ready(in: "q")[0]), in: "q.suspect")
            it.simulation.lose()
            it.pass(60)
            return #expect(!it.hasResent)
        default: break
        }
        it.work(for: 80)
        #expect(
            !it.hasResent && Set(it.starts).count == it.starts.count
                && it.starts.isEmpty == (reason == "paused"))
    }

    @Test(arguments: 0..<20) func noHorizonIsLaterThanWhatWasSeenTwoLooksAgo(seed: Int) {
        var (random, evidence, looks) = (Seeded(seed), LossEvidence(), [LossEvidence.Look?]())
        for time in 1...200 {
            looks.append(
                random.chance(15)
                    ? nil
                    : .init(
                        time: time, isEmpty: random.chance(60),
                        latestSent: [random.int(0...1): random.int(0...time + 5)]))
            evidence.add(looks[time - 1])
            let (scan, recent) = (random.int(-5...time), looks.suffix(3).compactMap { $0 })
            for horizon in evidence.horizons(scannedUntil: scan) {
                #expect(recent.count == 3 && horizon.time <= time - 2 && horizon.time > scan)
                #expect(
                    horizon.priority.map { recent[0].latestSent[$0] ?? 0 >= horizon.time }
                        ?? recent.allSatisfy(\.isEmpty))
            }
        }
    }
}
