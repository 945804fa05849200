import Foundation
import TestSupport
import Testing
import Warren

private struct Add: JobWithReply {
    typealias Reply = Int
    static let name = "add"
    static let argumentNames = ["x", "y"]
    let x, y: Int
}

extension OnRabbitMQ {
    /// Celery's `revoke`, against workers that run its tasks without its app.
    struct CeleryRevokes {
        private let app: CeleryApp
        private let begun = Shared<[Int]>([])
        private let revoked = "REVOKED TaskRevokedError('revoked')"

        init() async throws { app = try await CeleryApp() }

        /// A task whose `x` is negative runs until it is cancelled.
        private func startWorker(url: String = Rabbit.url) async throws -> Rig {
            let id = UUID().uuidString
            let rig = try Rig(app.queue, url: url) { ($0.queueDefaults.format, $0.id) = (.celery, id) }
            rig.queue.handle(Add.self) { [begun] job, _ in
                begun.append(job.x)
                if job.x < 0 { try await Task.sleep(for: .seconds(600)) }
                return job.x + job.y
            }
            try await rig.start()
            return rig
        }

        /// Returns once the worker has answered.
        private func revoke(_ ids: String, at rig: Rig) async throws {
            let answer = try await app.run(
                "print(app.control.revoke(\(ids), reply=True, limit=1, timeout=60))")
            #expect(answer == ["[{'warren@\(rig.worker.settings.id)': {'ok': 'revoked'}}]"])
        }

        private func outcomes(_ ids: String...) async throws -> [String] {
            try await app.run("for id in \(ids): outcome(add.apply_async((1, 2), task_id=id))")
        }

        @Test func aRevokedTaskDoesNotRunAndLeavesNoDeadLetter() async throws {
            let rig = try await startWorker()
            try await app.run("app.control.revoke('c', destination=['celery@elsewhere'])")
            try await revoke("['a', 'b']", at: rig)
            #expect(try await outcomes("a", "b", "c") == [revoked, revoked, "SUCCESS 3"])
            #expect(begun.value == [1])
            try await Rabbit.expect(rig.dead)
        }

        @Test(arguments: [false, true]) func terminateEndsARunningTaskForGood(isStopping: Bool) async throws {
            let rig = try await startWorker()
            async let lines = app.run("outcome(add.apply_async((-1, 0), task_id='a'))")
            try await eventually(is: [-1]) { begun.value }
            if isStopping { rig.worker.stop() }
            try await app.run("app.control.revoke('a', terminate=True)")
            #expect(try await lines == [revoked])
            try await Rabbit.expect(rig.name)
            #expect(begun.value == [-1])
        }

        @Test func aCommandThatIsNotJSONIsReported() async throws {
            let rig = try await startWorker()
            try await app.run("app.conf.task_serializer = 'pickle'; app.control.revoke('a')")
            try await rig.logs.expect("Cannot read Celery's commands")
        }

        @Test func eachNewWorkerLearnsFromTheLastWhetherItIsWarrensOrCelerys() async throws {
            let first = try await startWorker()
            try await revoke("'a'", at: first)
            let second = try await startWorker()
            try await first.stop()
            let celery = try await app.startWorker(mingles: true)
            try await second.stop()
            #expect(try await outcomes("a") == [revoked])
            _ = try await startWorker()
            kill(celery.pid, SIGKILL)
            try await celery.wait()
            #expect(try await outcomes("a", "b") == [revoked, "SUCCESS 3"])
        }

        @Test func aWorkerThatMayNotListenSaysSoAndWorks() async throws {
            let user = try await Rabbit.addUser(
                password: "p", permissions: "^(test-|warren\\.|amq\\.default)")
            let rig = try await startWorker(url: "amqp://\(user):p@127.0.0.1:\(Rabbit.port)")
            try await rig.logs.expect("a revoked task will run")
            #expect(try await outcomes("a") == ["SUCCESS 3"])
        }
    }
}
