import Foundation
import TestSupport
import Testing
import WarrenAMQP
import WarrenSQL
import WarrenStore
import WarrenSupport
import WarrenTesting

@testable import Warren

struct DatabaseTests {
    @Test(arguments: Engine.all) func aNewerSchemaIsRefused(engine: Engine) async throws {
        let path = FileManager.default.temporaryDirectory.appending(path: UUID().uuidString).path
        defer { for suffix in ["", "-wal", "-shm"] { unlink(path + suffix) } }
        let url = engine == .sqlite ? "sqlite:" + path : try engine.newURL()
        let stores = try (0..<8).map { _ in try Store(url: url) }
        try await stores.forEachConcurrently { store throws(WarrenError) in try await store.migrate() }
        #expect(Set(stores.map(\.knownID)).count == 1)
        try await stores[0].write { _ = try $0.run("UPDATE warren_store SET version = 99") }
        #expect(await errorText { try await Store(url: url).migrate() }.contains("its schema is version 99"))
    }

    @Test(arguments: [
        "postgres://u:s3cret@h:1/d?nonsense=1", "postgres://u:a@s3cret@h/d", "postgres://u:s3cret/a@h/d",
        "postgres://u:s3cret%zz@h/d",
        "postgres://h?user=u&password=a@s3cret", "mysql://u:s3cret@h/d", "host=h password=s3cret", "sqlite:",
        "",
    ])
    func aBadURLIsRefusedWithoutItsPassword(url: String) async {
        let text = await errorText { _ = try Store(url: url) }
        #expect(text.contains("is not valid") && !text.contains("s3cret"))
    }

    @Test func aStoreShowsNoPassword() throws {
        for url in ["postgres://u:s3cret@h:1/d", "postgresql://u@h:1/d?password=s3cret"] {
            var text = ""
            dump(try Store(url: url), to: &text)
            #expect(try Store(url: url).description == "postgres://u@h:1/d" && !text.contains("s3cret"))
        }
    }

    @Test func aFileThatIsNoDatabaseOrHasNoFolderIsNamed() async throws {
        #expect(
            await errorText { try await Store(url: "sqlite:" + #filePath).migrate() }.contains(
                "not a database"))
        #expect(
            await errorText { try await Store(url: "sqlite:/no/such/folder/x.db").migrate() }.contains(
                "its folder must exist"))
    }

    @Test(arguments: 0..<10) func aStoredMessageComesBackWholeAndADamagedOneNeverTraps(seed: Int) {
        var random = Seeded(seed)
        var envelope = Envelope(body: Data(random.bytes(0...50)))
        (envelope.type, envelope.priority, envelope.replyTo, envelope.timestamp) = ("é", 5, "r", 7)
        envelope.headers = [
            "a": .table(["b": .array([.int8(-1), .bytes(Data(random.bytes(0...300))), .void])])
        ]
        #expect(Envelope(properties: envelope.encodedProperties, body: envelope.body) == envelope)
        for _ in 0..<200 {
            _ = Envelope(
                properties: Data(random.mutate(envelope.encodedProperties, with: "AFS\0\u{7F}")), body: Data()
            )
        }
    }

    @Test(arguments: Engine.all) func oneRequestThatTheDatabaseRefusesFailsNoOther(engine: Engine)
        async throws
    {
        let (store, results) = (try Store(url: engine.newURL()), Shared<[Int: Bool]>([:]))
        let batcher = Batcher<Int, Void>(SystemRuntime()) { numbers throws(WarrenError) in
            try await store.write { sql in
                for number in numbers {
                    try sql.run(
                        "INSERT INTO warren_workers VALUES (\(number), \(number == 7 ? nil : "id"), 0)")
                }
                return numbers.map { _ in }
            }
        }
        for number in 0..<20 {
            batcher.submit(number) { result in results.update { $0[number] = (try? result.get()) != nil } }
        }
        await batcher.drain()
        #expect(results.value.count == 20 && results.value.filter { !$0.value }.keys.sorted() == [7])
    }
}

/// Two transactions on PostgreSQL, of which the first stays open until the second waits for one of its locks.
@Suite(.enabled(if: Postgres.folder != nil)) struct InterleavingTests {
    private let it: Fixture

    init() throws { it = try Fixture(.postgres) }

    private func job(_ id: String, _ placement: Placement) throws -> NewJob {
        NewJob(try Message(Step(0), id: id).placed(placement).envelope, to: QueueLayout(name: "q"))
    }

    private func publish(_ job: NewJob) -> @Sendable (Warren.Gate) throws -> Void {
        { gate in
            let intake = Intake(gate)
            try intake.prepare(for: [job])
            try intake.add(job)
            try intake.finish()
        }
    }

    private func complete(_ id: String) async throws -> @Sendable (Warren.Gate) throws -> Void {
        let (job, store) = (try job(id, Placement()), it.store)
        let request = ClaimRequest(
            id: id, layout: job.layout, ticket: nil, readyAt: nil, attempt: 1, token: 1, isNew: false,
            mayTakeOver: false, size: 0
        ) { job }
        let answers = try await store.change(it.broker.clock, sends: false) {
            try Claims(gate: $0, store: store.knownID, worker: ("w", 1)).answer([request])
        }
        guard case .run(let claim, _) = answers.value[0] else { throw Oops("\(id) cannot run") }
        return {
            _ = try Completions(gate: $0).record([
                Completion(claim: claim, queue: "q", ending: .finished(.succeeded), attempts: 1)
            ])
        }
    }

    private func interleave(_ steps: [@Sendable (Warren.Gate) throws -> Void], isReversed: Bool) async throws
    {
        let (steps, store, clock) = (isReversed ? steps.reversed() : steps, it.store, it.broker.clock)
        let (isOpen, mayCommit, hasEnded) = (Shared(false), TestSupport.Gate(), Shared(false))
        async let first = store.change(clock, sends: false) { gate in
            try steps[0](gate)
            _ = try gate.close()
            isOpen.update { $0 = true }
            mayCommit.block()
        }
        try await eventually { isOpen.value }
        async let second: Void = {
            _ = try await store.change(clock, sends: false, steps[1])
            hasEnded.update { $0 = true }
        }()
        try await eventually {
            try await it.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") != [0] || hasEnded.value
        }
        mayCommit.open()
        _ = try await (first, second)
        _ = try await store.change(clock, sends: false) { try DueJobs(gate: $0).examine() }
    }

    @Test(arguments: ["group", "jobs"]) func twoLastMembersEndTogether(kind: String) async throws {
        for id in ["a", "b"] {
            try await it.publisher.publish(Step(0), to: "q", id: id, group: kind == "group" ? "g" : nil)
        }
        try await it.publisher.publish(
            Step(0), to: "q", id: "next", after: kind == "group" ? .group("g") : .jobs(["a", "b"]))
        try await interleave([complete("a"), complete("b")], isReversed: false)
        #expect(try await it.state("next") == .ready)
    }

    @Test(
        arguments: [Placement(key: "k"), Placement(after: .group("g")), Placement(after: .jobs(["a"]))],
        [false, true])
    func aPublishRacesTheCompletionThatItWaitsFor(placement: Placement, isReversed: Bool) async throws {
        try await it.limit(QueueLimits(keyConcurrency: 1))
        try await it.publisher.publish(
            Step(0), to: "q", id: "a", key: placement.key, group: placement.after.group)
        try await interleave([complete("a"), publish(job("next", placement))], isReversed: isReversed)
        #expect(try await it.state("next") == .ready)
    }

    @Test func aNewLimitWaitsForACompletionThatKnewNoneAndSoLeavesNoLineStuck() async throws {
        try await it.publisher.publish(Step(0), to: "q", id: "a")
        let (completion, isOpen, mayCommit) = (try await complete("a"), Shared(false), TestSupport.Gate())
        async let first = it.store.change(it.broker.clock, sends: false) { gate in
            try completion(gate)
            isOpen.update { $0 = true }
            mayCommit.block()
        }
        try await eventually { isOpen.value }
        async let second: Void = it.limit(QueueLimits(concurrency: 1))
        try await eventually { try await it.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") != [0] }
        mayCommit.open()
        _ = try await (first, second)
        try await it.publisher.publish(Step(0), to: "q", id: "next")
        #expect(try await it.state("next") == .ready)
    }

    @Test(arguments: ["key", "unique", "id"]) func twoPublishesRace(shared: String) async throws {
        try await it.limit(QueueLimits(keyConcurrency: 1))
        let placement = Placement(key: shared == "key" ? "k" : nil, unique: shared == "unique" ? "u" : nil)
        try await interleave(
            [publish(job("a", placement)), publish(job(shared == "id" ? "a" : "b", placement))],
            isReversed: false)
        #expect(
            try await it.jobs.list().jobs.map(\.state) == (shared == "key" ? [.waiting, .ready] : [.ready]))
    }
}
