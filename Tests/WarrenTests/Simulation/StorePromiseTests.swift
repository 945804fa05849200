import Foundation
import TestSupport
import Testing
import WarrenSQL

@testable import Warren
@testable import WarrenStore
@testable import WarrenTesting

/// Takes random steps with a tracked queue, and checks the store's promises against what the handlers saw.
private final class TrackedWalk: @unchecked Sendable {
    private let simulation: Simulation
    private let driver = FaultyDriver()
    private let store: Store
    private let hasFaults: Bool
    private var publisher: Publisher
    private var isStopping = false
    private var (next, accepted) = (0, Set<String>())
    private var (starts, succeeded) = ([String](), Set<String>())
    /// The jobs that the store has been seen to have as succeeded or cancelled.
    private var ended: Set<String> = []
    private var broken: Set<String> = []
    private var pending = 0

    private static let count = 40

    private var random: Seeded {
        get { simulation.random }
        set { simulation.random = newValue }
    }

    init(seed: Int, hasFaults: Bool) throws {
        let simulation = Simulation(seed: seed)
        (self.simulation, self.hasFaults) = (simulation, hasFaults)
        store = driver.makeStore(in: simulation)
        var settings = simulation.settings
        (settings.store, settings.confirmTimeout) = (store, .seconds(2))
        publisher = Publisher(settings)
        let limits = QueueLimits(
            rate: seed % 3 == 1 ? Rate(40) : nil, concurrency: seed % 3 == 2 ? 3 : nil, keyConcurrency: 1)
        perform { [settings] in try await Limiter(of: "q", settings).set(limits) }
        simulation.runUntilQuiet()
        simulation.onStart = { [unowned self] in checkStart(of: $0) }
        driver.onCommit = { [unowned self] in
            let now = Set(rows("state IN ('succeeded', 'cancelled')"))
            if !now.isSuperset(of: ended) { broken.insert("was claimed again after its end was recorded") }
            ended = now
        }
        try startWorker()
    }

    func walk() throws {
        if hasFaults {
            driver.nextFault = { [unowned self] in
                random.chance(4) ? random.pick([.loseCommit, .loseAnswer]) : nil
            }
        }
        for _ in 0..<6000 {
            if hasFaults, random.chance(1) { causeTrouble() }
            if next < Self.count, pending == 0, random.chance(3) { publish() }
            try step()
        }
        (driver.isDown, driver.nextFault) = (false, { nil })
        simulation.broker.setDown(false)
        simulation.broker.setAlarm(nil)
        while isStopping { try step() }
        simulation.queue?.isSuspended = false
        for _ in 0..<400 where pending > 0 || !rows("ended_at IS NULL").isEmpty || !simulation.running.isEmpty
        {
            while !simulation.running.isEmpty { finishRun() }
            simulation.run(for: .milliseconds(250))
        }
        simulation.run(for: .seconds(12))
        simulation.stopWorker()

        #expect(broken.isEmpty)
        #expect(rows("ended_at IS NULL OR holds_key = 1 OR due_at IS NOT NULL").isEmpty, "a row is stuck")
        #expect(accepted.isSubset(of: rows("true")), "an accepted job vanished")
        #expect(Set(rows("state = 'succeeded'")).isSubset(of: succeeded), "a success was made up")
        #expect(simulation.ids(in: "q.dead").isEmpty, "a dead job is its row alone")
        #expect(
            rows("id LIKE 'after %'")
                == rows("state = 'succeeded' AND id LIKE '%5' AND id NOT LIKE 'after %'").map {
                    "after \($0)"
                })
        #expect(simulation.ids(in: "q").isEmpty && accepted.count > 5)
        if !hasFaults {
            #expect(
                simulation.worker?.metrics.first { $0.name == "warren_dropped_messages_total" }?.samples[0]
                    .value == 0)
        }
    }

    private func rows(_ condition: SQL) -> [String] { driver.ids(where: condition) }

    private func perform(_ body: @escaping @Sendable () async throws -> Void) {
        pending += 1
        simulation.runtime.spawn { [self] in
            try? await body()
            pending -= 1
        }
    }

    private func publish() {
        let (id, key) = (String(next), random.pick(["a", "b", nil]))
        let after: Prerequisite? =
            next == Self.count / 2 ? .group("g") : next % 7 == 6 ? .jobs([String(next - 2)]) : nil
        let (group, when) = (
            next < Self.count / 2 ? "g" : nil,
            key == nil && random.chance(30) ? StartTime.after(.milliseconds(300)) : .now
        )
        next += 1
        if next % 9 == 0 {
            accepted.insert(id)
            return simulation.put(Message(body: Data(), id: id))
        }
        perform { [self, publisher] in
            try await publisher.publish(
                Message(body: Data(), id: id), to: "q", when: when, key: after == nil ? key : nil,
                group: group, after: after)
            accepted.insert(id)
        }
    }

    private func startWorker() throws {
        isStopping = false
        try simulation.startWorker(limit: 4) {
            ($0.store, $0.grace, $0.isolationPeriod) = (store, .milliseconds(300), .seconds(1))
            $0.queueDefaults.retry = RetryPolicy(attempts: 3, backoff: .milliseconds(100))
        }
    }

    private func step() throws {
        switch random.int(0...99) {
        case 0..<50: simulation.runTask()
        case 50..<85: simulation.passMessage()
        case 85..<92: simulation.runtime.startOperations()
        case 92..<97: if !simulation.running.isEmpty { finishRun() }
        default: simulation.runtime.clock.advance(by: .milliseconds(random.int(0...120)))
        }
        guard simulation.ending != nil else { return }
        #expect(isStopping, "the worker ended by itself")
        while !simulation.running.isEmpty { finishRun() }
        try startWorker()
    }

    private func finishRun() {
        let index = random.int(0...simulation.running.count - 1)
        let context = simulation.running[index].context
        let errors: [(any Error)?] = [nil, nil, nil, nil, Oops(), Oops(), JobError.snooze(for: .zero)]
        let error = context.isCancelled && random.chance(70) ? CancellationError() : random.pick(errors)
        if error == nil { succeeded.insert(context.id) }
        if context.id.hasSuffix("5"), !context.id.hasPrefix("after") {
            _ = try? context.publish(
                Message(body: Data(), id: "after \(context.id)"), to: "q", group: context.message.group)
        }
        simulation.finishRun(at: index, throwing: error)
    }

    private func causeTrouble() {
        switch random.int(0...15) {
        case 0: simulation.queue?.isSuspended = random.chance(25)
        case 1: simulation.broker.dropConnections { !$0.hasSuffix("(publishing)") }
        case 2: simulation.broker.dropConnections { $0.hasSuffix("(publishing)") }
        case 3..<6: simulation.broker.setDown(random.chance(15))
        case 6..<8: simulation.broker.setAlarm(random.chance(20) ? "low on memory" : nil)
        case 8..<12: driver.isDown = random.chance(20)
        case 12:
            let (query, settings) = (JobQuery(id: String(random.int(0...next))), publisher.settings)
            perform { try await Jobs(settings).cancel(matching: query) }
        case 13:
            // The publisher dies, with whatever it has committed and not sent.
            simulation.runtime.spawn { [publisher] in await publisher.closeNow() }
            publisher = Publisher(publisher.settings)
        case 14:
            // The broker repeats a message.
            if let envelope = simulation.broker.ready(in: "q").first { simulation.put(Message(envelope)) }
        default:
            isStopping = true
            simulation.worker?.stop()
        }
    }

    /// Operations start on another thread, where a failed expectation would not name its seed.
    private func checkStart(of context: JobContext) {
        let (id, key) = (context.id, context.message.key)
        let isFirst = !starts.contains(id)
        starts.append(id)
        let promises = [
            "started with no claim": context.operation.claim != nil,
            "started while not running": hasFaults || rows("id = \(id) AND state <> 'running'").isEmpty,
            "started after it was cancelled": rows(
                "id = \(id) AND state = 'cancelled' AND started_at IS NULL"
            ).isEmpty,
            "overtook a job of its key": rows(
                "job_key = \(key) AND ended_at IS NULL AND seq < (SELECT seq FROM warren_job WHERE id = \(id))"
            ).isEmpty,
            "started before its group had ended": !isFirst || id != String(Self.count / 2)
                || rows("id = \(id) AND after_group = 'g'").isEmpty
                || rows("group_id = 'g' AND ended_at IS NULL").isEmpty,
            "started before a job that it needs": rows(
                "state <> 'succeeded' AND seq IN (SELECT needs FROM warren_dependency WHERE job = (SELECT seq FROM warren_job WHERE id = \(id)))"
            ).isEmpty,
            "used too many attempts": context.attempt <= 3,
        ]
        broken.formUnion(promises.filter { !$0.value }.keys)
    }
}

struct StorePromiseTests {
    @Test(arguments: 0..<24) func theStoresPromisesHoldThroughFaults(seed: Int) throws {
        try TrackedWalk(seed: seed, hasFaults: true).walk()
    }

    @Test(arguments: 0..<3) func withNoFaultsNoMessageIsStale(seed: Int) throws {
        try TrackedWalk(seed: seed, hasFaults: false).walk()
    }
}
