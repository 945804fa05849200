import Foundation
import TestSupport
import Testing
import Warren
import WarrenAMQP

private struct Square: JobWithReply {
    typealias Reply = Int
    static let name = "square"
    let of: Int
}

extension OnRabbitMQ {
    @Suite struct Replies {
        private let addresses = Shared<[String]>([])

        @Test func aCallerThatMayNotReadItsRepliesIsToldSo() async throws {
            let user = try await Rabbit.addUser(password: "p")
            try await Rabbit.permit(user, configure: ".*", write: ".*", read: "^$")
            let publisher = try makePublisher(url: "amqp://\(user):p@127.0.0.1:\(Rabbit.port)")
            let error = await #expect(throws: WarrenError.self) {
                try await publisher.call(Message(body: Data()), in: Rabbit.queue())
            }
            #expect(error?.code == .accessRefused)
        }

        private func startSquaring(limit: Int = 100, after gate: Gate? = nil) async throws -> Rig {
            let rig = try Rig(limit: limit, attempts: 2)
            rig.queue.handle(Square.self) { [addresses] job, context in
                addresses.append(context.message.replyTo ?? "")
                try await gate?.wait()
                guard job.of >= 0 else { throw Oops("negative in attempt \(context.attempt)") }
                return job.of * job.of
            }
            try await rig.start()
            return rig
        }

        @Test func aThousandCallsShareOneConnection() async throws {
            let (gate, proxy) = (makeGate(), try Proxy())
            let (rig, publisher) = (try await startSquaring(after: gate), try makePublisher(url: proxy.url))
            let calls = (0..<1000).map { number in
                Task { try await publisher.call(Square(of: number), in: rig.name, timeout: .seconds(120)) }
            }
            try await Rabbit.expect(rig.name, ready: 900, unacked: 100)
            gate.open()
            for (number, call) in calls.enumerated() { #expect(try await call.value == number * number) }
            #expect(proxy.connectionCount == 1)
        }

        @Test(arguments: [false, true]) func aReplyWaitsForACallerThatIsReconnecting(restarts: Bool)
            async throws
        {
            let (gate, proxy) = (makeGate(), try Proxy())
            let (rig, publisher) = (try await startSquaring(after: gate), try makePublisher(url: proxy.url))
            let events = publisher.events()
            let call = Task { try await publisher.call(Square(of: 3), in: rig.name, timeout: .seconds(120)) }
            _ = await events.first { $0.kind == .publishConfirmed }
            proxy.refuseConnections(true)
            proxy.cut()
            _ = await events.first { $0.kind == .disconnected }
            gate.open()
            try await eventually { rig.status.acks == 1 }
            try await rig.stop()
            if restarts {
                try await Rabbit.end(by: "stop")
                try await Rabbit.script("start")
            }
            proxy.refuseConnections(false)
            #expect(try await call.value == 9)
        }

        @Test func noReplyGoesToAConnectionThatTheBrokerStillTakesForAlive() async throws {
            let (gate, proxy) = (makeGate(), try Proxy())
            let rig = try await startSquaring(after: gate)
            let publisher = try makePublisher(url: proxy.url + "?heartbeat=600")
            let events = publisher.events()
            func call(_ number: Int) -> Task<Int, any Error> {
                Task { try await publisher.call(Square(of: number), in: rig.name, timeout: .seconds(60)) }
            }
            var calls = [call(0)]
            _ = await events.first { $0.kind == .publishConfirmed }
            try await eventually { addresses.value.count == 1 }
            proxy.cutClientsOnly()
            _ = await events.first { $0.kind == .reconnected }
            let first = addresses.value[0]
            try await eventually {
                let counts = try await Rabbit.withChannel { try await $0.request(.inspectQueue(first)) }
                return if case .queue(_, consumers: 2) = counts { true } else { false }
            }
            calls += (1..<6).map(call)
            try await Rabbit.expect(rig.name, unacked: 6)
            gate.open()
            for (number, call) in calls.enumerated() { #expect(try await call.value == number * number) }
            try await eventually { await !Rabbit.exists(first) }
        }

        @Test func aReplyOutlastsAnAlarmAndHoldsUpNoJob() async throws {
            let gate = makeGate()
            let (rig, publisher) = (try await startSquaring(after: gate), try makePublisher())
            let call = Task { try await publisher.call(Square(of: 3), in: rig.name, timeout: .seconds(120)) }
            try await Rabbit.expect(rig.name, unacked: 1)
            let second = Task {
                try await publisher.call(Square(of: 4), in: rig.name, timeout: .seconds(120))
            }
            try await Rabbit.expect(rig.name, unacked: 2)
            try await Rabbit.setAlarm(true)
            gate.open()
            try await Rabbit.expect(rig.name)
            try await Rabbit.setAlarm(false)
            #expect(try await [call.value, second.value] == [9, 16])
            #expect(rig.logs.count("Cannot send") == 0)
        }

        @Test func aCallersQueueGoesWhenItCloses() async throws {
            let (rig, publisher, address) = (try Rig(), try makePublisher(), Shared(""))
            rig.queue.handleMessages { message, _ in address.update { $0 = message.replyTo ?? "" } }
            try await rig.start()
            _ = try await publisher.call(Message(body: Data()), in: rig.name)
            #expect(await Rabbit.exists(address.value))
            await publisher.close()
            #expect(await !Rabbit.exists(address.value))
        }

        @Test(arguments: [[], ["direct"]]) func pikaCanCallASwiftWorker(mode: [String]) async throws {
            let rig = try await startSquaring()
            func call(_ body: String) async throws -> String {
                try await Child.run(
                    [
                        "/usr/bin/python3", "\(repository)/Tests/IntegrationTests/Harness/call.py", rig.name,
                        body,
                    ] + mode
                ).output
            }
            #expect(try await call(#"{"of": 7}"#) == "c1 49\n")
            #expect(try await call(#"{"of": -1}"#) == #"c1 {"error":"negative in attempt 2"}"# + "\n")
            #expect(rig.logs.count("Cannot send") == 0)
        }

        @Test func aCallerThatHasLeftOrIsFullOrNeverWasHarmsNoWorker() async throws {
            let (rig, full) = (try await startSquaring(limit: 1), Rabbit.queue())
            try await Rabbit.request([
                .declareQueue(
                    full, arguments: ["x-max-length": .int(0), "x-overflow": .string("reject-publish")])
            ])
            let addresses = [
                "gone", full, "amq.rabbitmq.reply-to.AAAA.BBBB", "amq.rabbitmq.reply-to.!.!", "\u{10FF80}",
            ]
            let publisher = try makePublisher()
            for address in addresses {
                try await Rabbit.send([Envelope(#"{"of": 2}"#) { $0.replyTo = address }], to: rig.name)
            }
            #expect(try await publisher.call(Square(of: 5), in: rig.name, timeout: .seconds(60)) == 25)
            try await Rabbit.expect(rig.name)
            #expect(rig.status.succeeded == addresses.count + 1 && rig.status.redeliveries == 0)
            #expect(await !Rabbit.exists("gone"))
        }

        @Test func publishWaitPrintsTheProgramsOutputAndItsFailure() async throws {
            let queue = Rabbit.queue()
            let script =
                #"read word; case $word in fail) echo why >&2; exit 3;; big) head -c 17000000 /dev/zero;; *) printf '%s\0!' $word;; esac"#
            let worker = try Child([
                warren, "work", queue, "--attempts", "2", "--backoff", "100ms", "--", "sh", "-c", script,
            ])
            func call(_ words: String..., in name: String = queue, input: String = "") async throws -> Child {
                try await Child.run([warren, "publish", name] + words, input: input)
            }
            let good = try await call("--body", "hi", "--wait")
            #expect(good.status == 0 && good.output == "hi\0!" && worker.output == "hi\0!")
            let bad = try await call("--body", "fail", "--wait")
            #expect(
                bad.status == 1 && bad.output == ""
                    && bad.errors.contains("the job failed: the program exited with status 3: why"))
            let big = try await call("--body", "big", "--wait").errors
            #expect(big.contains("done, but its reply is larger than 16 MiB") && !big.contains("failed"))
            #expect(try await call("--wait", input: "1 2").status == 2)
            let late = try await call("--body", "x", "--wait", "--wait-timeout", "2s", in: Rabbit.queue())
            #expect(late.status == 1 && late.errors.contains("no reply"))
        }
    }
}
