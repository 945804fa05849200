import Foundation
import TestSupport
import Testing
import WarrenStore

@testable import Warren

extension OnRabbitMQ {
    /// Three workers with one store, judged by a ledger outside both.
    struct StoreChaos {
        enum Fault: CaseIterable {
            case killWorker, stopWorker, cutBroker, killBroker, killStore
        }

        final class Fleet {
            let it: Tracked
            let ledger = Ledger()
            let publisher: Publisher
            let jobs: Jobs
            private let proxy = try! Proxy()
            private var workers: [Child] = []
            private var random = Seeded(
                ProcessInfo.processInfo.environment["WARREN_TEST_SEED"].flatMap(Int.init) ?? 1)
            /// The times in which a run that has lost its connection may overlap its successor, in microseconds.
            private(set) var outages: [Range<Int>] = []

            init(_ engine: Engine, _ limits: QueueLimits = QueueLimits()) async throws {
                it = try await Tracked(engine)
                var settings = try it.settings
                settings.confirmTimeout = .seconds(300)
                (publisher, jobs) = (Publisher(settings), try Jobs(settings))
                try await Limiter(of: it.queue, settings).set(limits)
            }

            func start() throws { workers = try (0..<3).map { _ in try startWorker() } }

            private func startWorker() throws -> Child {
                try ledger.worker(
                    it.queue, limit: 20,
                    it.environment.merging([
                        "WARREN_URL": proxy.url, "WARREN_GRACE": "1s", "WARREN_BACKOFF": "100ms",
                        "WARREN_ATTEMPTS": "3",
                    ]) { $1 })
            }

            /// Spreads the faults over the first `total` starts, and calls `after` after each.
            func suffer(over total: Int, rounds: Int = 1, after: () async throws -> Void = {}) async throws {
                let kinds =
                    Fault.allCases.filter { $0 != .killStore || it.engine == .postgres } + [.killWorker]
                let faults = (0..<rounds).flatMap { _ in kinds.shuffled(using: &random) }
                for (index, fault) in faults.enumerated() {
                    try await eventually(timeout: .seconds(240)) {
                        Set(ledger.started).count >= (index + 1) * total / (faults.count + 1)
                    }
                    let (victim, start) = (random.int(0...2), Int(Date().timeIntervalSince1970 * 1e6))
                    switch fault {
                    case .killWorker, .stopWorker:
                        workers[victim].send(fault == .killWorker ? SIGKILL : SIGTERM)
                        try await workers[victim].wait()
                        workers[victim] = try startWorker()
                    case .cutBroker: proxy.cut()
                    case .killBroker:
                        try await Rabbit.end(by: "kill")
                        try await Rabbit.script("start")
                    case .killStore:
                        try await Postgres.script("kill")
                        try await Postgres.script("start")
                    }
                    if fault == .cutBroker || fault == .killBroker {
                        outages.append(start..<Int(Date().timeIntervalSince1970 * 1e6) + 2_000_000)
                    }
                    try await after()
                }
            }

            func finish() async throws {
                try await eventually(is: "0|0|0|0", timeout: .seconds(300)) {
                    try await it.sql(
                        """
                        SELECT count(*) - count(ended_at), coalesce(sum(holds_key), 0), (SELECT count(*) FROM warren_outgoing),
                            (SELECT count(*) FROM warren_outbox) FROM warren_job
                        """)
                }
                for name in [it.queue, it.queue + ".suspect"] { try await Rabbit.expect(name) }
                #expect(workers.allSatisfy { $0.status == nil })
            }
        }

        @Test(arguments: Engine.all) func noAcceptedJobIsLostOrStartsAfterItsSuccessAndAGroupJoinsOnce(
            engine: Engine
        ) async throws {
            let (fleet, total) = (
                try await Fleet(engine), isLongRun ? 50_000 : 3000
            )
            let (publisher, queue) = (fleet.publisher, fleet.it.queue)
            try fleet.start()
            let publishing = Task {
                for start in stride(from: 0, to: total, by: 50) {
                    let chores = (start..<start + 50).map { (id: Int) -> Chore in
                        let failures: Int = id % 20 == 1 ? 1 : 0
                        return Chore(id: id, milliseconds: 20, failures: id == total - 1 ? 9 : failures)
                    }
                    try await publisher.publish(
                        contentsOf: chores, to: queue, when: start % 500 == 450 ? .after(.seconds(1)) : .now,
                        group: "g")
                }
                try await publisher.publish(
                    Chore(id: -1), to: queue, id: "summary", unique: "summary", after: .group("g"))
            }
            Sandbox.afterwards { publishing.cancel() }

            // What the store calls succeeded at each look, against the length that the ledger had just after it.
            var looks: [(succeeded: Set<Int>, starts: Int)] = []
            try await fleet.suffer(over: total, rounds: isLongRun ? 3 : 1) {
                let text = engine == .postgres ? "convert_from(body, 'UTF8')" : "CAST(body AS TEXT)"
                let bodies = try await fleet.it.sql(
                    "SELECT \(text) FROM warren_job JOIN warren_message ON job = seq WHERE state = 'succeeded'"
                )
                let ids = try bodies.split(separator: "\n").map {
                    try JSONDecoder().decode(Chore.self, from: Data($0.utf8)).id
                }
                looks.append((Set(ids), fleet.ledger.started.count))
            }
            try await publishing.value
            try await fleet.finish()

            let (started, done) = (fleet.ledger.started, fleet.ledger.done)
            let expected = Set<Int>((-1)..<(total - 1))
            #expect(Set(done) == expected)
            for look in looks {
                let repeated: Set<Int> = look.succeeded.intersection(started[look.starts...])
                #expect(repeated.isEmpty)
            }
            let fromSummaryOn: [Int] = Array(started.drop { (id: Int) in id >= 0 })
            #expect(fromSummaryOn == [-1])
            let counts = try await fleet.jobs.counts(matching: JobQuery(group: "g"))
            #expect(counts.total == total && counts[.dead] == 1)
            print(
                "Chaos on \(engine): \(total) tracked jobs, \(looks.count) faults, none lost, \(done.count - Set(done).count) repeats"
            )
        }

        @Test(arguments: Engine.all) func eachAccountsJobsFinishInOrderAndAlone(engine: Engine) async throws {
            let (fleet, each) = (
                try await Fleet(engine, QueueLimits(keyConcurrency: 1)),
                isLongRun ? 100 : 20
            )
            let messages = try (0..<100 * each).map { (number: Int) -> Message in
                let (step, account) = number.quotientAndRemainder(dividingBy: 100)
                let chore = Chore(
                    id: account * 100 + step, milliseconds: 5,
                    failures: (account + step).isMultiple(of: 10) ? 1 : 0)
                return try Message(chore).placed(Placement(key: "account-\(account)"))
            }
            try await fleet.publisher.publish(contentsOf: messages, to: fleet.it.queue)
            try fleet.start()
            try await fleet.suffer(over: 100 * each)
            try await fleet.finish()
            for (account, runs) in Dictionary(grouping: fleet.ledger.runs, by: { $0.id / 100 }) {
                let overlaps = zip(runs, runs.dropFirst()).filter {
                    $0.span.overlaps($1.span) || $1.id < $0.id
                }
                #expect(
                    overlaps.allSatisfy { pair in
                        fleet.outages.contains { $0.overlaps(pair.0.span) || $0.overlaps(pair.1.span) }
                    }, "\(account)")
            }
            var seen: Set<Int> = []
            let finished = Dictionary(grouping: fleet.ledger.done.filter { seen.insert($0).inserted }) {
                $0 / 100
            }
            for account in 0..<100 {
                #expect(finished[account]?.map { (id: Int) in id % 100 } == Array(0..<each))
            }
        }

        @Test(arguments: Engine.all) func noSecondHasMoreStartsThanTheRateAndBurstAllow(engine: Engine)
            async throws
        {
            let fleet = try await Fleet(engine, QueueLimits(rate: Rate(50, burst: 25)))
            try await fleet.publisher.publish(contentsOf: (0..<500).map { Chore(id: $0) }, to: fleet.it.queue)
            try await makePublisher().publish(
                contentsOf: (500..<600).map { Chore(id: $0) }, to: fleet.it.queue)
            try fleet.start()
            try await fleet.suffer(over: 600)
            try await eventually(is: 600, timeout: .seconds(240)) { Set(fleet.ledger.done).count }
            try await fleet.finish()
            let starts = fleet.ledger.runs.map(\.span.lowerBound)
            #expect(
                starts.map { start in starts.count { (start..<start + 1_000_000).contains($0) } }.max() ?? 0
                    <= 75)
        }

        @Test(arguments: Engine.all) func aSmallTenantDoesNotWaitForALargeOne(engine: Engine) async throws {
            let fleet = try await Fleet(engine, QueueLimits(keyConcurrency: 8))
            try await fleet.publisher.publish(
                contentsOf: (0..<10_000).map { Chore(id: $0, milliseconds: 20) }, to: fleet.it.queue,
                key: "large")
            try fleet.start()
            try await eventually { fleet.ledger.started.count > 50 }
            try await fleet.publisher.publish(
                contentsOf: (1...10).map { Chore(id: -$0, milliseconds: 20) }, to: fleet.it.queue,
                key: "small")
            try await eventually(is: 10) { fleet.ledger.started.count { $0 < 0 } }
            let starts = fleet.ledger.started.drop { $0 >= 0 }
            #expect(starts.prefix(100).count { $0 < 0 } == 10)
            let runs = fleet.ledger.runs.filter { $0.id >= 0 }
            #expect(runs.allSatisfy { run in runs.count { $0.span.contains(run.span.lowerBound) } <= 8 })
        }
    }
}
