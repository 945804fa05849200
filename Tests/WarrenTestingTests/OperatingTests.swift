import Foundation
import TestSupport
import Testing
import Warren
import WarrenTesting

struct OperatingTests {
    let broker = TestBroker()

    @Test func aProgramCanPauseRemoveAndResumeOnTheTestBroker() async throws {
        let (worker, runs) = (Worker(broker.workerSettings), Shared<[String]>([]))
        worker.queue("q") { $0.limit = 1 }.handleMessages { message, _ in
            guard message.name == "good", message.body.isEmpty else {
                throw JobError.fail("no user \(message.id ?? "")")
            }
            runs.append(message.id ?? "")
        }
        let settings = broker.publisherSettings
        let (pause, backlog) = (LastingPause(of: "q", settings), Backlog(of: "q", settings))
        try await broker.running(worker) {
            for id in ["1", "2"] {
                try await broker.run(Message(body: Data([0]), name: "good", id: id), in: "q")
            }
            #expect(worker.status.queues[0].recentErrors.map(\.error) == ["no user *"])
            try await pause.set()
            let jobs = (10..<30).map {
                Message(body: Data(), name: $0 % 2 == 0 ? "good" : "wrong", id: "\($0)")
            }
            try await Publisher(settings).publish(contentsOf: jobs, to: "q")
            try await broker.advance(by: .seconds(3600))
            #expect(
                try await pause.isSet() && runs.value.isEmpty && worker.status.queues[0].recentErrors.isEmpty)

            #expect(try await backlog.move(matching: JobFilter(name: "wrong"), to: "held", limit: 4) == 4)
            #expect(try await backlog.purge(matching: JobFilter(name: "wrong")) == 6)
            #expect(try await pause.lift())
            try await broker.waitUntilIdle()
            #expect(runs.value == stride(from: 10, to: 30, by: 2).map(String.init))

            #expect(try await broker.broker.queues() == ["held", "q"])
            let letters = DeadLetters(ofAllQueues: settings)
            #expect(try await letters.summary().map(\.count) == [2])
            #expect(try await letters.replay(id: "2", body: Data()))
            try await broker.waitUntilIdle()
            #expect(runs.value.last == "2" && broker.deadLetters(of: "q").count == 1)
        }
    }

    @Test func aWorkerWithTwoSettingsOrTwoTypesForOneNameDoesNotRun() async throws {
        struct Refund: Job {
            static let name = "refund"
            static let formerNames = ["charge"]
        }
        func refusal(_ setUp: (Worker) -> Void) async -> String {
            let worker = Worker(broker.workerSettings)
            worker.queue("q") { $0.timeout = .seconds(5) }.handle(Charge.self) { _, _ in }
            setUp(worker)
            do { return try await broker.running(worker) { "none" } } catch { return "\(error)" }
        }
        #expect(
            await refusal { _ = $0.queue("q") { $0.timeout = .seconds(9) } }.contains(
                #/set up twice: its timeout is .*5.* and then .*9/#))
        #expect(
            await refusal { $0.queue("q").handle(Refund.self) { _, _ in } }.contains(
                #/'charge': .*Charge and .*Refund/#))
        #expect(
            await refusal { $0.queue("q") { $0.timeout = .seconds(5) }.handle(Charge.self) { _, _ in } }
                == "none")
    }

    @Test func aQueueOrSettingThatComesAfterTheStartIsReported() async throws {
        var settings = broker.workerSettings
        let errors = Shared<[String]>([])
        settings.log = Log { if $0.level == .error { errors.append($0.message) } }
        let worker = Worker(settings)
        worker.queue("q").handle(Charge.self) { _, _ in }
        try await broker.running(worker) {
            for name in ["q", "late"] { _ = worker.queue(name) { $0.timeout = .seconds(9) } }
            _ = worker.queue("q")
        }
        #expect(errors.value.map { $0.contains("after the worker started") } == [true, true])
    }
}
