import Foundation
import TestSupport
import Testing
import Warren
import WarrenTesting

private enum Trace {
    @TaskLocal static var current: String?
}

struct HookTests {
    let broker = TestBroker()

    @Test func eventsTellAJobsStoryAndEndWithTheWorker() async throws {
        let worker = Worker(broker.workerSettings)
        worker.queue("q").handle(Charge.self) { _, context in if context.attempt == 1 { throw Oops() } }
        let events = worker.events()
        try await broker.running(worker) {
            try await broker.run(Charge(cents: 1), in: "q")
            try await broker.advance(by: .seconds(60))
        }
        var story: [String] = []
        for await event in events where event.kind != .connected {
            story.append(
                [
                    event.kind.description, event.attempt.map(String.init), event.outcome?.description,
                    event.reason,
                ].compactMap { $0 }.joined(separator: " "))
        }
        #expect(
            story == [
                "jobReceived 1", "jobStarted 1", "publishStarted", "publishConfirmed",
                "jobSettled 1 retried oops",
                "jobReceived 2", "jobStarted 2", "jobSettled 2 succeeded",
            ])
    }

    @Test func aHookSeesEachFollowUpInItsHandlersTaskAndCanRefuseIt() async throws {
        var settings = broker.workerSettings
        settings.onPublish = [
            { message, context in
                message.headers["tenant"] = HeaderValue("\(Trace.current ?? "") \(context.queue)")
            },
            { _, context in if context.queue == "secret" { throw Oops() } },
        ]
        let (worker, refusal) = (Worker(settings), Shared<WarrenError.Code?>(nil))
        worker.queue("q").handle(Charge.self) { job, context in
            _ = try Trace.$current.withValue("acme") { try context.publish(job, to: "next") }
            do throws(WarrenError) { try context.publish(job, to: "secret") } catch {
                refusal.update { $0 = error.code }
            }
        }
        _ = try await broker.running(worker) { try await broker.run(Charge(cents: 1), in: "q") }
        #expect(broker.published(to: "next").map { $0.headers["tenant"]?.string } == ["acme next"])
        #expect(broker.published(to: "secret").isEmpty && refusal.value == .middlewareFailed)
    }

    @Test(arguments: ["task", "callback", "blocking", "operation"]) func middlewareSurroundsEveryForm(
        form: String
    ) async throws {
        let lines = Shared<[String]>([])
        var settings = broker.workerSettings
        settings.middleware = [
            { _, next in
                lines.append("outer")
                do { try await Trace.$current.withValue("span") { try await next() } } catch {
                    throw JobError.discard("saw \(error)")
                }
            },
            { _, next in
                defer { lines.append("inner done") }
                try await next()
            },
        ]
        let work: @Sendable () throws -> Void = {
            lines.append(form == "task" ? Trace.current ?? "none" : "span")
            throw Oops()
        }
        let handlers: [String: Handler<Charge>] = [
            "task": .task { _, _ in try work() }, "blocking": .blocking { _, _ in try work() },
            "callback": .callback { _, _, finish in
                DispatchQueue.global().async { finish(with: Result(catching: work)) }
            },
            "operation": .operation { _, _ in TaskOperation { try work() } },
        ]
        let worker = Worker(settings)
        worker.queue("q").handle(Charge.self, with: try #require(handlers[form]))
        let result = try await broker.running(worker) { try await broker.run(Charge(cents: 1), in: "q") }
        #expect(result.outcome == .discarded && result.error == "saw oops")
        #expect(lines.value == ["outer", "span", "inner done"])
    }

    @Test func publishMiddlewareKeepsABatchInOrderAndCanStopIt() async throws {
        var settings = broker.publisherSettings
        let confirmed = Shared(0)
        settings.middleware = [
            { message, context, next in
                if message.body == Data(#"{"cents":500}"#.utf8) { throw Oops("too dear") }
                var message = message
                message.headers["via"] = "\(context.queue) \(Trace.current ?? "-")"
                await Task.yield()
                try await next(message)
                confirmed.update { $0 += 1 }
            }
        ]
        let publisher = Publisher(settings)
        let error = await #expect(throws: WarrenError.self) {
            try await Trace.$current.withValue("span") {
                try await publisher.publish(contentsOf: (0..<1000).map(Charge.init), to: "q")
            }
        }
        #expect(
            error?.confirmedCount == 500 && error?.description.contains("too dear") == true
                && confirmed.value == 500)
        #expect(try broker.published(Charge.self, to: "q").map(\.cents) == Array(0..<500))
        #expect(broker.published(to: "q").allSatisfy { $0.headers["via"] == "q span" })
    }

    @Test func publishMiddlewareCannotHideWhetherAJobWasStored() async throws {
        func error(to queue: String = "q", _ middleware: @escaping PublishMiddleware) async -> WarrenError? {
            var settings = broker.publisherSettings
            settings.middleware = [middleware]
            return await #expect(throws: WarrenError.self) {
                try await Publisher(settings).publish(Charge(cents: 1), to: queue)
            }
        }
        let skipped = await error { _, _, _ in }
        #expect(skipped?.code == .middlewareFailed && skipped?.mayHaveBeenStored == false)
        let swallowed = await error(to: "") { message, _, next in try? await next(message) }
        #expect(swallowed?.code == .invalidSetting && swallowed?.mayHaveBeenStored == false)
        let audited = await error { [audit = Publisher(broker.publisherSettings)] message, _, next in
            try await next(message)
            try await audit.publish(message, to: "")
        }
        #expect(audited?.mayHaveBeenStored == true && broker.published(to: "q").count == 1)
    }

    @MainActor @Test func aWalkThroughDeadLettersCanChangeLocalsAndStop() async throws {
        let worker = Worker(broker.workerSettings)
        worker.queue("q").handle(Charge.self) { _, _ in throw JobError.fail("no") }
        try await broker.running(worker) {
            for cents in 1...3 { try await broker.run(Charge(cents: cents), in: "q") }
        }
        let letters = DeadLetters(of: "q", broker.publisherSettings)
        var seen = 0
        await #expect(throws: Oops.self) {
            try await letters.forEach(limit: 10) { _ in
                MainActor.assertIsolated()
                seen += 1
                if seen == 2 { throw Oops() }
            }
        }
        #expect(try await letters.count() == 3 && seen == 2)
    }

    @Test func aWorkerLogsItsTotalsAsItStops() async throws {
        var settings = broker.workerSettings
        let last = Shared<Log.Record?>(nil)
        settings.log = Log { record in last.update { $0 = record } }
        let worker = Worker(settings)
        worker.queue("q").handle(Charge.self) { _, _ in }
        try await broker.running(worker) { _ = try await broker.run(Charge(cents: 1), in: "q") }
        #expect(last.value?.message.hasPrefix("Stopped after 1 run ") == true)
        #expect(last.value?.fields.contains { $0 == ("succeeded", "1") } == true)
    }

    @Test func aTraceparentSurvivesRetryAndReplayAndIsInTheJobsLog() async throws {
        let traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
        let (seen, logged) = (Shared<[String?]>([]), Shared<[[String]]>([]))
        var settings = broker.workerSettings
        settings.log = Log(level: .warning) { logged.append($0.fields.map(\.value)) }
        let worker = Worker(settings)
        worker.queue("q") { $0.retry.attempts = 2 }.handleMessages { message, _ in
            seen.append(message.headers["traceparent"]?.string)
            throw Oops()
        }
        try await broker.running(worker) {
            try await broker.run(
                Message(body: Data(), id: "42", headers: ["traceparent": HeaderValue(traceparent)]), in: "q")
            try await broker.advance(by: .seconds(60))
            try await DeadLetters(of: "q", broker.publisherSettings).replay()
            try await broker.waitUntilIdle()
        }
        #expect(seen.value == [traceparent, traceparent, traceparent])
        #expect(
            logged.value.count == 3
                && logged.value.allSatisfy { $0.contains(traceparent) && $0.contains("42") })
    }

    @Test func namesFromMessagesCannotGrowTheLabelsOrBreakTheFormat() async throws {
        let worker = Worker(broker.workerSettings)
        worker.queue("q").handleMessages { _, _ in }
        worker.queue("q").handle(Charge.self) { _, _ in }
        try await broker.running(worker) {
            let strangers = (0..<300).map { Message(body: Data(), name: "a\"\\\n\($0)") }
            try await Publisher(broker.publisherSettings).publish(contentsOf: strangers, to: "q")
            try await broker.waitUntilIdle()
            try await broker.run(Charge(cents: 1), in: "q")
        }
        let samples = try #require(worker.metrics.first { $0.name == "warren_jobs_total" }).samples
        #expect(Set(samples.map { $0.labels["job"] }).count == 52 && samples.map(\.value).reduce(0, +) == 301)
        let lines = worker.metrics.prometheusText.split(separator: "\n")
        #expect(lines.contains(#"warren_jobs_total{job="charge",outcome="succeeded",queue="q"} 1"#))
        #expect(lines.contains(#"warren_jobs_total{job="(other)",outcome="succeeded",queue="q"} 250"#))
        #expect(lines.allSatisfy { $0.hasPrefix("warren_") || $0.hasPrefix("# ") })
    }

    @Test func theHistogramsMeasureWaitAndRun() async throws {
        let worker = Worker(broker.workerSettings)
        worker.queue("q").handle(Charge.self) { [broker] _, _ in broker.clock.advance(by: .seconds(2)) }
        try await Publisher(broker.publisherSettings).publish(Charge(cents: 1), to: "q")
        broker.clock.advance(by: .seconds(7))
        try await broker.running(worker) { try await broker.waitUntilIdle() }
        let text = worker.metrics.prometheusText
        #expect(
            text.contains("warren_job_wait_seconds_sum{queue=\"q\"} 7\n")
                && text.contains("warren_job_duration_seconds_sum{queue=\"q\"} 2\n"))
        #expect(
            text.contains("duration_seconds_bucket{le=\"1\",queue=\"q\"} 0\n")
                && text.contains("duration_seconds_bucket{le=\"2.5\",queue=\"q\"} 1\n"))
    }
}
