import Foundation
import TestSupport
import Testing
import WarrenEmbedded

extension OnRabbitMQ {
    /// `warren dev` uses no broker. The packages' own tests also run on it.
    struct Dev {
        private let folder = Sandbox.path("")

        private func start(_ words: String..., in subfolder: String = "") throws -> Child {
            try Child.start(
                words, in: folder + "/" + subfolder, environment: ["WARREN_URL": "", "PATH": Packages.path])
        }

        private func run(_ command: String, in subfolder: String = "") async throws -> Child {
            let child = try start("sh", "-c", command, in: subfolder)
            try await child.wait()
            return child
        }

        private func save(_ body: String) throws {
            try Packages.link()
            _ = makeFile(
                "import os, time, warren\n@warren.task(timeout=60)\ndef job():\n    \(body)\nif __name__ == '__main__': warren.run()\n",
                at: folder + "/app.py")
        }

        private func develop() async throws -> Child {
            let dev = try start("warren", "dev", "--http", "0", "--", "python3", "-B", "app.py")
            try await eventually { dev.output.contains("Serving default") }
            return dev
        }

        private let publish = "warren publish default --job job --body '{}'"

        @Test func itReloadsAndJobsWaitForAMendedProgram() async throws {
            try save("return 1")
            let dev = try await develop()
            #expect(dev.output.contains("The dashboard is at http://127.0.0.1:"))
            #expect(try await run(publish + " --wait", in: "node_modules").output == "1")

            _ = try await run("warren publish typo --body 1")
            try await eventually { dev.output.contains("Jobs wait in 'typo'") }

            try save("return (")
            try await eventually {
                dev.errors.contains("SyntaxError") && dev.output.contains("Jobs wait until")
            }
            #expect(try await run(publish + " --id waiting").status == 0)
            try save("return 22")
            #expect(try await run("warren jobs wait waiting").output == "22")

            try save("raise warren.Fail('no') if warren.current().attempt > 1 else KeyError('first')")
            try await eventually(is: 3) { dev.output.ranges(of: "Serving").count }
            _ = try await run(publish + " --id bad")
            try await eventually {
                dev.output.contains(#/job failed attempt 1.*\n +Traceback[^$]*\n +KeyError: 'first'/#)
            }
            _ = try await run("warren jobs run bad")
            try await eventually { try await run("warren dead list default").output.contains("bad") }
            #expect(try await run("warren status").output.contains("default"))
            dev.pressControlC()
            #expect(try await dev.wait() == 0)
        }

        @Test func killingItLosesNoJobAndASecondIsRefused() async throws {
            try save("while not os.path.exists('open'): time.sleep(0.01)")
            let dev = try await develop()
            #expect(
                try await run("python3 -B -c 'import app; [app.job.publish() for _ in range(9)]'").status == 0
            )
            try await eventually { try await run("warren jobs list").output.contains("running") }
            #expect(try await run("warren dev -- true").errors.contains("another 'warren dev'"))
            dev.send(SIGKILL)
            try await dev.wait()
            for client in [
                publish, "python3 -B -c 'import app; app.job.publish()'",
                #"node -e 'require("warren-jobs").publish("q", "j", {})'"#,
            ] {
                #expect(try await run(client).errors.contains("'warren dev' is not running"))
            }

            _ = makeFile("", at: folder + "/open")
            let again = try await develop()
            try await eventually(is: 9) { again.output.ranges(of: "job succeeded").count }
            #expect(
                try await run("git init -q . && git status --short -uall .warren && stat -c %a .warren")
                    .output == "700\n")
        }

        /// Whoever made it would get the jobs, and choose the answers.
        @Test(.enabled(if: getuid() == 0, "Only root can give a folder away"))
        func aFolderOfAnotherUserIsNeitherUsedNorTakenOver() async throws {
            try save("return 1")
            _ = try await develop()
            #expect(try await run(publish).status == 0)
            #expect(try await run("chown nobody .warren").status == 0)
            let (client, second) = (try await run("warren jobs list"), try await run("warren dev -- true"))
            #expect(client.status != 0 && client.errors.contains("WARREN_STORE"), "\(client.errors)")
            #expect(second.errors.contains("is not a folder of this user's"), "\(second.errors)")
        }

        @Test func aBreakpointGivesAPrompt() async throws {
            try save("answer = 6 * 7; breakpoint(); return answer")
            let dev = try await develop()
            let caller = try start("sh", "-c", publish + " --wait")
            try await eventually { dev.output.contains("(Pdb)") }
            dev.type("p answer + 1\ncontinue\n")
            #expect(try await caller.wait() == 0 && caller.output == "42" && dev.output.contains("43"))
        }

        private struct Twice: JobWithReply {
            typealias Reply = Int
            static let name = "twice", queue = "sums"
            let number: Int
        }

        @Test func aSwiftProgramKeepsItsJobsBetweenRuns() async throws {
            let path = folder + "/.warren"
            func publishOne() async throws -> String {
                let publisher = try await Embedded(in: path).makePublisher()
                let id = try await publisher.publish(Twice(number: 21)).id
                await publisher.close()
                return id
            }
            let id = try await publishOne()
            let worker = try await Embedded(in: path).makeWorker { $0.log = .text(level: .error) }
            worker.handle(Twice.self) { job, _ in job.number * 2 }
            let running = Task { try await worker.run() }
            try await eventually { try await run("warren jobs wait \(id)").output == "42" }
            worker.stop()
            try await running.value
        }
    }
}
