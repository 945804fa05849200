import Foundation
import TestSupport
import Testing

extension OnRabbitMQ {
    /// A whole Celery app in a long-lived program.
    struct CeleryApps {
        private let script = "\(repository)/Tests/IntegrationTests/Harness/celery_app.py"
        private let python: String

        init() async throws {
            python = try await CeleryApp.python()
            try Packages.link()
        }

        private func makeEnvironment() async throws -> [String: String] {
            let results = Sandbox.path()
            try FileManager.default.createDirectory(atPath: results, withIntermediateDirectories: true)
            return [
                "WARREN_URL": try await Rabbit.virtualHost(), "RESULTS": results, "C_FORCE_ROOT": "1",
                "PYTHONDONTWRITEBYTECODE": "1",
                "PYTHONPATH": Sandbox.path("") + ":" + URL(filePath: script).deletingLastPathComponent().path,
            ]
        }

        private func work(_ queue: String, _ flags: [String], in environment: [String: String]) throws
            -> Child
        {
            try Child(
                [warren, "work", queue, "--keep-alive"] + flags + ["--", python, script, "work"],
                environment: environment)
        }

        @Test func eachTaskEndsAsItDoesUnderCelerysOwnWorker() async throws {
            let environments = [
                try await makeEnvironment(), try await makeEnvironment(), try await makeEnvironment(),
            ]
            let reference = try Child(
                [
                    python, "-m", "celery", "-A", "celery_app", "worker", "-c", "2", "--without-mingle",
                    "--without-gossip",
                ], environment: environments[0])
            Sandbox.afterwards { kill(-reference.pid, SIGKILL) }
            for (environment, store) in zip(
                environments.dropFirst(), [[], ["--track", "--store", "sqlite:" + Sandbox.path()]])
            {
                // With no store, the worker also finds the app's queues by itself.
                _ = try Child(
                    [warren, "work"] + (store.isEmpty ? [] : ["celery", "other", "--keep-alive"]) + store + [
                        "--format", "celery", "--concurrency", "2", "--concurrency", "other=1", "--", python,
                        script, "work",
                    ], environment: environment)
            }
            var outputs: [[Substring]] = []
            for caller in try environments.map({ try Child([python, script, "call"], environment: $0) }) {
                #expect(try await caller.wait(timeout: .seconds(240)) == 0, "\(caller.errors)")
                outputs.append(caller.output.split(separator: "\n"))
            }
            #expect(
                outputs[0].count == 26 && outputs[0].contains("soft SUCCESS 'cleaned up'")
                    && outputs[0].last == "runs [1, 1, 1, 1, 0]")
            #expect(outputs[1] == outputs[0])
            #expect(outputs[2] == outputs[0])
        }

        @Test func neitherATerminateNorASoftLimitInterruptsWhatFollowsATasksBody() async throws {
            let environment = try await makeEnvironment()
            _ = try work("celery", ["--format", "celery", "--concurrency", "1"], in: environment)
            let caller = try await Child.run([python, script, "revoke-late"], environment: environment)
            #expect(caller.output == "['reported.note', 'reporting.note'] SUCCESS\n", "\(caller.errors)")
        }

        @Test func aWorkerWithNoFormatSaysSoAndLeavesTheQueueToCelery() async throws {
            let environment = try await makeEnvironment()
            let worker = try work("other", [], in: environment)
            #expect(
                try await worker.wait() == 1 && worker.errors.contains("give --format celery"),
                "\(worker.errors)")
            #expect(
                try await work("other", ["--format", "celery", "--until-empty"], in: environment).wait() == 0)
        }

        @Test func aTrackedTaskThatIsReplayedHasItsRetriesAgain() async throws {
            var environment = try await makeEnvironment()
            environment["WARREN_STORE"] = "sqlite:" + Sandbox.path()
            _ = try work("celery", ["--format", "celery", "--track", "--concurrency", "1"], in: environment)
            try await Child.run(
                [python, "-c", "import celery_app; celery_app.flaky.delay(5)"], environment: environment)
            func states() async throws -> [String] {
                try await Tree(
                    Child.run([warren, "jobs", "list", "--json"], environment: environment).output
                ).all.compactMap(\.state.string)
            }
            try await eventually(is: ["dead", "discarded", "discarded"]) { try await states() }
            try await Child.run([warren, "dead", "replay", "celery"], environment: environment)
            try await eventually(is: ["dead"] + repeatElement("discarded", count: 4)) { try await states() }
        }

        @Test func theAppsWorkerLeavesTheQueuesOfWarrensOwnTasksAlone() async throws {
            let (environment, program) = (
                try await makeEnvironment(),
                """
                import celery_app, warren
                @warren.task(queue="own", schedule="@daily")
                def tidy(): ...
                warren.celery(celery_app.app)
                warren.run()
                """
            )
            let worker = try await Child.run(
                [warren, "work", "--format", "celery", "--until-empty", "--", python, "-c", program],
                environment: environment)
            #expect(worker.status == 0 && worker.errors.contains("another worker: own"), "\(worker.errors)")
            let status = try await Child.run([warren, "status", "--json"], environment: environment)
            let queues = try Tree(status.output).queues.all.compactMap(\.name.string)
            #expect(queues.contains("celery") && !queues.contains("own"))
        }
    }
}
