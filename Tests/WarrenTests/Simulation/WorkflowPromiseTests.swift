import Foundation
import TestSupport
import Testing
import WarrenSQL
import WarrenSupport

@testable import Warren
@testable import WarrenStore
@testable import WarrenTesting

/// Runs orders through random signals, timeouts, cancels, overlapping runs and outages.
private final class OrderWalk: @unchecked Sendable {
    private let simulation: Simulation
    private let driver = FaultyDriver()
    private let store: Store
    private let jobs: Jobs
    private var calls = 0
    /// The keys with which each order's steps have run.
    private var keys: [String: [String: Set<String>]] = [:]
    private var (signalled, cancelled) = (Set<String>(), Set<String>())
    private let ids = (0..<12).map(String.init)

    private var random: Seeded {
        get { simulation.random }
        set { simulation.random = newValue }
    }

    init(seed: Int) throws {
        simulation = Simulation(seed: seed)
        store = driver.makeStore(in: simulation)
        var settings = simulation.settings
        settings.store = store
        jobs = try Jobs(settings)
        perform { [jobs, ids] in
            try await jobs.publisher.publish(
                contentsOf: ids.map { Message(body: Data(), name: "order", id: $0) }, to: "q")
        }
        simulation.runUntilQuiet()
        try simulation.startWorker(limit: 4) {
            ($0.store, $0.isolationPeriod) = (store, .seconds(1))
            $0.queueDefaults.retry = RetryPolicy(
                attempts: 1000, backoff: .milliseconds(100), maxBackoff: .milliseconds(100))
        }
    }

    /// Odd orders have no timeout, so a wake-up that is lost leaves them for ever.
    private func order(_ context: JobContext) async throws {
        let (workflow, id) = (try Workflow(context), context.id)
        func step(_ name: String) async throws -> StepRecord.State {
            switch try await workflow.begin(step: name, inside: nil) {
            case .recorded(let record): return record.state
            case .run(let key):
                keys[id, default: [:]][name, default: []].insert(key)
                await simulation.runtime.sleep(for: .milliseconds(random.int(0...80)))
                return try await workflow.end(
                    step: name, with: random.chance(15) ? .failure(Oops()) : .success(Data("1".utf8)),
                    attempts: nil
                ).state
            }
        }
        let timeout = Int(id)! % 2 == 0 ? Duration.milliseconds(800) : nil
        guard try await step("charge") == .done,
            try await workflow.wait("packed", for: ["packed"], timeout: timeout, inside: nil).state == .done
        else {
            let refund = try await step("refund")
            #expect(refund == .done, "a cancel skipped the refund of \(id)")
            return
        }
        let child = try await workflow.start(
            "label", Message(body: Data(), name: "label"), in: "q", JobOptions(), inside: nil)
        guard let child = Child(json: RawJSON(child.value)),
            try await workflow.join("labelled", [child], inside: nil).state == .done,
            try await workflow.sleep("rest", for: .milliseconds(200), inside: nil).state == .done
        else { return }
        _ = try await step("ship")
    }

    private func beginHandlers() {
        while let run = simulation.takeRun() {
            guard run.context.message.name == "order" else {
                run.finish()
                continue
            }
            perform { [self] in
                do { try await order(run.context) } catch { return run.finish(throwing: error) }
                run.finish()
            }
        }
    }

    private func perform(_ body: @escaping @Sendable () async throws -> Void) {
        calls += 1
        simulation.runtime.spawn { [self] in
            try? await body()
            calls -= 1
        }
    }

    private func signal(_ id: String) {
        perform { [self] in
            try await jobs.signal(id, "packed", id: "once")
            signalled.insert(id)
        }
    }

    func walk() {
        driver.nextFault = { [unowned self] in
            random.chance(4) ? random.pick([.loseCommit, .loseAnswer]) : nil
        }
        for _ in 0..<5000 {
            if random.chance(1) { causeTrouble() }
            switch random.int(0...99) {
            case 0..<55: simulation.runTask()
            case 55..<85: simulation.passMessage()
            case 85..<96:
                simulation.runtime.startOperations()
                beginHandlers()
            default: simulation.runtime.clock.advance(by: .milliseconds(random.int(0...60)))
            }
        }
        (driver.isDown, driver.nextFault) = (false, { nil })
        simulation.broker.setDown(false)
        for id in ids where !signalled.contains(id) { signal(id) }
        for _ in 0..<1000 where calls > 0 || !driver.ids(where: "ended_at IS NULL").isEmpty {
            beginHandlers()
            simulation.run(for: .milliseconds(100))
        }
        simulation.stopWorker()
        #expect(driver.ids(where: "ended_at IS NULL").isEmpty, "a wake-up was lost")
        #expect(driver.ids(where: "name = 'label'").count <= ids.count)
        for id in driver.ids(where: "name = 'order' AND state <> 'dead'") {
            let steps = keys[id] ?? [:]
            let (isShipped, isRefunded) = (
                steps["ship"] != nil, steps["refund"] != nil
            )
            #expect(steps.values.allSatisfy { $0.count == 1 }, "a step of \(id) had two keys")
            #expect(
                cancelled.contains(id) ? !(isShipped && isRefunded) : isShipped != isRefunded,
                "\(id): \(steps)")
        }
        #expect(driver.ids(where: "state = 'dead' AND error NOT LIKE '%crash%'").isEmpty)
    }

    private func causeTrouble() {
        let id = random.pick(ids)
        switch random.int(0...15) {
        case 0: simulation.broker.dropConnections { !$0.hasSuffix("(publishing)") }
        case 1: simulation.broker.setDown(random.chance(15))
        case 2..<5: driver.isDown = random.chance(20)
        case 5:
            cancelled.insert(id)
            perform { [jobs] in try await jobs.cancel(matching: JobFilter(id: id)) }
        case 6: if let envelope = simulation.broker.ready(in: "q").first { simulation.put(Message(envelope)) }
        default: signal(id)
        }
    }
}

struct WorkflowPromiseTests {
    @Test(arguments: 0..<16) func everyOrderEndsShippedOrRefunded(seed: Int) throws {
        try OrderWalk(seed: seed).walk()
    }
}
