import Foundation
import TestSupport
import Testing
import WarrenStore

extension OnRabbitMQ {
    /// The fixtures must never change. A new schema gets new ones beside them.
    struct StoreUpgrades {
        @Test(arguments: Engine.all) func whatSchema1StoredStillRuns(engine: Engine) async throws {
            let (it, new) = (try await Tracked(engine), "sqlite:" + Sandbox.path("new.db"))
            Rabbit.deleteAfterwards("schema-1")
            try await it.sql(contents(of: "\(repository)/Tests/Compatibility/schema-1.\(engine).sql"))
            #expect(try await it.run("jobs", "list", status: 1).errors.contains("its schema is version 1"))
            try await it.run("store", "migrate")
            try await it.run("jobs", "retry", "dead")
            try await it.run("jobs", "run", "--yes", "--queue", "schema-1")
            let work = try await it.run(
                "work", "schema-1", "--until-empty", "--retention", "36500d", "--", "sh", "-c",
                #"echo "$WARREN_JOB_ID $WARREN_JOB_ATTEMPT $(cat)""#)
            #expect(
                work.output.split(separator: "\n").sorted() == [
                    "dead 1 d", "delayed 1 l", "first 1 f", "outbox 1 o", "retrying 2 r", "second 1 s",
                    "summary 1 m",
                ])
            #expect(try await it.job("done").result.string == "result\n")
            #expect(
                try await it.run("limit", "schema-1").output
                    == "schema-1: 50/s in bursts of 10, 1 at once for each key\n")

            // A migrated store is as a new one.
            guard engine == .sqlite else { return }
            try await it.run("store", "migrate", "--store", new)
            let schema = """
                SELECT t.name, c.name, c.type, c."notnull" FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY 1, c.cid;
                SELECT sql FROM sqlite_master WHERE type = 'index' ORDER BY name
                """
            #expect(try await it.sql(schema) == Tracked.shell(["sqlite3", String(new.dropFirst(7)), schema]))
        }

        /// Its worker was killed in "running", and "pruned" is a dead letter whose row had been pruned.
        @Test(arguments: Engine.all) func aStoreAndItsBrokerOpenWholeAsTheReleaseLeftThem(engine: Engine)
            async throws
        {
            let (it, queue) = (try await Tracked(engine), "release-2")
            let folder = "\(repository)/Tests/Compatibility"
            Rabbit.deleteAfterwards(queue)
            try await it.sql(contents(of: "\(folder)/release-0.2.0.\(engine).sql"))
            try await Tracked.shell([
                "/usr/bin/python3", "\(folder)/load.py", "\(folder)/release-0.2.0.\(engine).json",
            ])
            try await it.run("store", "migrate")

            let (settings, runs) = (try it.settings, Shared<[String]>([]))
            let (jobs, letters) = (try Jobs(settings), DeadLetters(of: queue, settings))
            #expect(try await letters.list().map(\.message.id) == ["pruned", "dead"])
            #expect(try await it.job("done").result.string == "result")
            #expect(
                try await Publisher(settings).publish(Chore(id: 1), to: queue, unique: "u").id == "delayed")
            try await jobs.runNow(matching: JobFilter(queue: queue))

            let rig = try Rig(queue, limit: 4) { $0.store = settings.store }
            rig.queue.handleMessages { message, context in
                #expect(String(decoding: message.body, as: UTF8.self) == "\(context.id)'s body")
                let checkpoint = try context.checkpoint(as: [String: Int].self)
                #expect(checkpoint == (context.id == "running" ? ["page": 7] : nil))
                #expect(context.attempt == (context.id == "retrying" ? 2 : 1))
                runs.append(context.id)
            }
            try await rig.start()
            try await eventually(is: 10) { try await jobs.counts()[.succeeded] }
            let ordered = ["running", "second", "third", "report"]
            #expect(runs.value.filter(ordered.contains) == ordered)
            #expect(runs.value.filter(["ready", "after"].contains) == ["ready", "after"])

            try await Rabbit.expect(queue + ".dead")
            #expect(try await letters.replay() == 2)
            try await eventually(is: 12) { try await jobs.counts()[.succeeded] }
            #expect(runs.value.count == 11 && Set(runs.value).count == 11)
        }
    }
}
