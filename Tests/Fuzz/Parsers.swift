import CWarrenAMQP
import Foundation
import WarrenSQL
import WarrenSupport

@testable import Warren
@testable import WarrenAMQP
@testable import WarrenCLI
@testable import WarrenHTTP
@testable import WarrenProcess
@testable import WarrenStore

/// A parser, with inputs to start from and what must hold for every input. A trap is a finding.
struct Subject: Sendable {
    let seeds: [String]
    let check: @Sendable ([UInt8]) -> Void
}

let subjects: [String: Subject] = [
    "url": Subject(seeds: [
        "amqps://user:p%40ss@a:5671,[::1]/v%2Fh?heartbeat=5&connection_timeout=9&certfile=c&keyfile=k&cacertfile=a"
    ]) { bytes in
        guard let address = try? BrokerAddress(url: text(bytes)) else { return }
        precondition(!address.hosts.isEmpty && address.hosts.allSatisfy { !$0.name.isEmpty && $0.port > 0 })
    },
    "error": Subject(seeds: ["amqp://u:p@h/v?password=x", "  File \"a\", line 1\n    | E(status: 404)\nmore"])
    { bytes in
        let error = Redaction.apply(to: text(bytes))
        precondition(ErrorText.excerpt(of: error, limit: 100).utf8.count < 200)
        let groups = ErrorTally(
            error.split(separator: "|").map {
                ErrorGroup(queue: "q", jobName: nil, error: String($0), exampleID: nil)
            }
        ).groups
        precondition(groups.map(\.count).reduce(0, +) == error.split(separator: "|").count)
        _ = JobFilter(error: groups.first?.error).matches(error: error, of: nil)
    },
    "signal": Subject(seeds: [#"[{"id":"a","queue":"q","state":"dead","result":"1"}]"#, "packed"]) { bytes in
        _ = [Child](json: RawJSON(Data(bytes)))
        guard let signal = try? Signal(text(bytes.prefix(9)), body: Data(bytes), id: nil) else { return }
        precondition(RawJSON(signal.body).isValid && !signal.name.utf8.contains(0x0A))
    },
    "duration": Subject(seeds: ["1h30m", "1.5s 250ms", "36500d", "0"]) { bytes in
        guard let duration = Duration(text: text(bytes)) else { return }
        precondition(Duration(text: duration.text) == duration)
    },
    "size": Subject(seeds: ["256MiB", "4096", "9 gb"]) { bytes in
        if let size = Int(sizeText: text(bytes)) { precondition(size >= 0) }
    },
    "limit": Subject(seeds: ["8", "2..200", "1...65535"]) { bytes in
        guard case .automatic(let range) = try? SettingSource.Value(text: text(bytes), origin: "").limit()
        else { return }
        precondition(range.lowerBound >= 1 && range.upperBound <= 65_535)
    },
    "cgroup": Subject(seeds: ["0::/a/b\n4:memory:/c", "150000 100000", "Cpus_allowed:\tff,3"]) { bytes in
        let resources = SystemResources(processors: 8, memory: 1 << 30) { _ in text(bytes.prefix(200)) }
        precondition((1...8).contains(resources.processors) && (1...1 << 30).contains(resources.memory))
        precondition(resources.memoryUse?.used ?? 0 >= 0)
    },
    "date": Subject(seeds: ["2030-01-31T09:00:00.123+02:00", "9999-12-31 23:59:60z"]) { bytes in
        guard let date = Date(rfc3339: text(bytes)) else { return }
        precondition(Date(rfc3339: date.rfc3339)?.millisecondsSince1970 == date.millisecondsSince1970)
    },
    "input": Subject(seeds: ["\u{FEFF}[{\"a\": [1, -2.5e3, null]}, {\"é\": \"\\u00e9\\n\"}]\r\n\"x\" true"]) {
        bytes in
        for asLines in [false, true] {
            let whole = jobs(in: bytes, chunk: .max, asLines: asLines)
            precondition(whole == jobs(in: bytes, chunk: 3, asLines: asLines))
            for body in whole.bodies {
                precondition(String(validating: body, as: UTF8.self) != nil)
                // Foundation refuses some valid JSON, such as huge numbers and half a surrogate pair.
                guard !asLines, body.count < 200, !body.contains(where: "0123456789".utf8.contains) else {
                    continue
                }
                guard !text(body).contains("\\u") else { continue }
                precondition(
                    (try? JSONSerialization.jsonObject(with: body, options: .fragmentsAllowed)) != nil)
            }
        }
    },
    "cron": Subject(seeds: [
        "CRON_TZ=Europe/Berlin\n30 2 * mar,oct sun q job {\"a\": 1}\n",
        "*/5 1-3 29 2 * q j # note\n@every 90s q j",
        "CRON_TZ=Australia/Lord_Howe\n@hourly q j",
    ]) { bytes in
        for entry in (try? ScheduleFile(name: "in", source: source(bytes, chunk: .max)))?.entries ?? [] {
            for time in [1_900_000_000_000, 253_402_300_000_000] {
                precondition(entry.schedule.occurrence(after: time) ?? .max > time)
            }
        }
    },
    "zone": Subject(seeds: [
        String(
            repeating: "TZif2" + String(repeating: "\0", count: 34) + "\u{1}"
                + String(repeating: "\0", count: 10), count: 2)
            + "\nCET-1CEST,M3.5.0,M10.5.0/3\n"
    ]) { bytes in
        guard let rules = ZoneRules(file: bytes) else { return }
        for moment in [0, 1_900_000_000, 253_402_300_000] {
            precondition(abs(rules.offset(at: moment)) < 86_400)
        }
    },
    "headers": Subject(seeds: [
        "\u{F}warren-attemptsl\0\0\0\0\0\0\0\u{2}\u{11}warren-suspect-atI\0\0\0\u{1}\u{F}warren-ready-atl\u{7F}1234567",
        "\u{7}x-deathA\0\0\0\u{9}F\0\0\0\u{4}\u{1}at\u{1}\u{C}warren-errorS\0\0\0\u{2}no\u{1}dd12345678\u{1}eD\u{2}1234",
    ]) { bytes in
        var envelope = Envelope()
        guard let table = table(from: bytes) else { return }
        envelope.headers = table
        let copy = envelope.copy(id: "id", record: JobRecord(table))
        precondition(copy.flaw == nil)
        precondition(
            Envelope(properties: copy.encodedProperties, body: Data())?.encodedProperties
                == copy.encodedProperties)
        _ = Placement(table).flaw
        precondition(isJSON(DeadLetter(envelope, of: "q").json))
        _ = Message(envelope).headers.values.map { ($0.double, $0.date, $0.data) }
    },
    "program": Subject(seeds: [
        #"{"ready":true,"concurrency":50,"jobs":["a"],"celery":{"a":0.5}}"# + "\n"
            + #"{"run":1,"progress":0.5}"# + "\r\n",
        #"{"run":7,"outcome":"snooze","error":"no","after_ms":1e300}"# + "\n",
        #"{"ready":true,"schedules":[{"name":"s","when":"0 8 * * mon","queue":"q","jitter":"5s","json":{}}]}"#
            + "\n",
        #"{"ready":true,"queues":["q"],"policies":{"j":{"attempts":5,"timeout_ms":1e300,"backoff_ms":-1}}}"#
            + "\n",
        #"{"call":1,"op":"publish","queue":"q","jobs":[{"job":"j","json":{"a":1},"delay":"5s"}]}"# + "\n",
        #"{"run":7,"call":1,"op":"list","state":"dead","limit":5,"prerequisites":true}"# + "\n",
        #"{"run":7,"outcome":"succeeded","reply_base64":"/w==","follow_ups":[{"queue":"q","job":"j","body":"1","after_ms":5,"headers":{"a":1.5}}]}"#
            + "\n",
    ]) { bytes in
        var buffer = LineBuffer()
        try? bytes.withUnsafeBytes {
            try buffer.add($0) { line throws(ProtocolError) in
                switch try ProgramLine(parsing: line) {
                case .ready(let program):
                    precondition((1...65_535).contains(program.concurrency))
                    _ = try? program.schedules
                case .progress(_, let fraction): precondition((0...1).contains(fraction ?? 0))
                case .call(_, _, let call): _ = try? call.fields
                case .answer, .log, .emit, .debugging: break
                }
            }
        }
    },
    "celery": Subject(seeds: [
        #"[[1.0,{"__type__":"uuid","__value__":{"hex":"000000000000000000000000000000ff"}}],{"a":{"__type__":"decimal","__value__":"1.5"}},null]"#,
        #"[[],{},{"chain":[{"task":"t","args":[1],"kwargs":{},"options":{"task_id":"i","reply_to":"r","countdown":1e300,"expires":5,"priority":3,"headers":{"a":1},"link":[{"task":"u"}]},"immutable":false}]}]"#,
        #"{"status":"FAILURE","result":{"exc_type":"E","exc_message":["m",1]}}"#,
        #"{"method":"revoke","arguments":{"task_id":["a"],"terminate":true},"destination":["n"]}"#,
        #"{"method":"revoke_by_stamped_headers","arguments":{"headers":{"a":["b",1]},"terminate":true,"signal":9}}"#,
        #"{"method":"hello","arguments":{"revoked":{"a":1}},"ticket":"t","reply_to":{"exchange":"","routing_key":"w.1"}}"#,
    ]) { bytes in
        let json = RawJSON(Data(bytes))
        if let elements = json.elements { precondition(RawJSON(elements).elements == elements) }
        if let members = json.members { precondition(RawJSON(members).members == members) }
        _ = try? CeleryValue.plain(json)
        var envelope = CeleryTask(name: "t", id: "i").envelope
        envelope.body = Data(bytes)
        _ = CeleryResult.unpack(envelope)
        let command = CeleryCommand(Data(bytes), node: "n", answers: "w.")
        precondition(command?.revoked.allSatisfy { (1...255).contains($0.utf8.count) } != false)
        _ = try? CeleryTask(packing: Message(envelope))
        for successor in CeleryFormat(coder: nil).successors(of: envelope, id: "i", result: nil, at: Date()) {
            precondition((try? CeleryTask(reading: successor.message.envelope)) != nil)
        }
    },
    "rate": Subject(seeds: ["50/s", "1000000/1ms", "1/365d"]) { bytes in
        guard let rate = Rate(text: text(bytes), burst: 1_000_000) else { return }
        precondition(Rate(text: rate.description, burst: rate.burst) == rate)
        var bucket = RateBucket(rate, size: rate.bucketSize)
        bucket.take(bucket.permits(from: 1 << 51, until: 1 << 51), at: 1 << 51)
        precondition(bucket.nextPermit > 1 << 51)
    },
    "store": Subject(seeds: ["postgres://u:p%40@a:1,b/d?sslmode=require", "sqlite:a.db", "1900000000000-7"]) {
        bytes in
        _ = try? Store(url: text(bytes)).description
        _ = try? JobSearch.cursor(text(bytes))
        _ = Envelope(properties: Data(bytes), body: Data())
    },
    "request": Subject(seeds: [
        #"/v1/jobs/cancel|state=dead,ready|{"since":"2h","header":["a=b"]}"#,
        "/v1/jobs/by-id/a%2F/journal|wait=5s|",
        #"/v1/queues/q/jobs||[{"unique":7,"debounce":"1s","json":[1.0],"at":"2030-01-01T00:00:00Z","headers":{"a":[1]}}]"#,
        #"/v1/queues/q/limits|rate=5/s|{"burst":2,"clear":true}"#,
    ]) { bytes in
        let parts =
            bytes.split(separator: UInt8(ascii: "|"), maxSplits: 2, omittingEmptySubsequences: false) + [
                [], [],
            ]
        let query = text(parts[1]).split(separator: "&").map { pair in
            (String(pair.prefix { $0 != "=" }), String(pair.drop { $0 != "=" }.dropFirst()))
        }
        let request = HTTPRequest(path: text(parts[0]), query: query)
        for endpoint in WarrenHTTP.Endpoint.all
        where endpoint.matches(WarrenHTTP.Endpoint.segments(of: request.path)) {
            guard let (type, fields) = try? endpoint.read(request, body: Data(parts[2])) else { continue }
            precondition(fields.json(of: type.fields).isValid)
            if let publish = try? type.init(fields) as? PublishJob {
                _ = try? publish.options.applied(to: publish.message, at: Date())
            }
        }
    },
    "answer": Subject(seeds: [
        FleetStatus.blank.json.jsonText, TrackedJob.blank.json.jsonText, DeadLetter.blank.json.jsonText,
    ]) { bytes in
        let json = RawJSON(Data(bytes))
        _ = (
            FleetStatus(json: json)?.json.jsonText, TrackedJob(json: json).map(JobPrinter.details),
            DeadLetter(json: json)?.json.jsonText
        )
    },
    "token": Subject(seeds: [#""a ""b""" publish 0123456789abcdef mail # note"#]) { bytes in
        guard let line = try? TokenLine(parsing: text(bytes)) else { return }
        precondition(line.token.revealed.utf8.count >= 16)
    },
    "outbox": Subject(seeds: [#"q|job|id|{"a":[1]}|high|5|k|u|7||g|id|h|{"b":1}"#]) { bytes in
        let fields =
            (bytes.split(separator: UInt8(ascii: "|"), omittingEmptySubsequences: false)
            + repeatElement([], count: 14)).prefix(14)
        let done = DispatchSemaphore(value: 0)
        Task {
            let left = try! await fuzzedStore.change([], SystemRuntime()) { gate in
                try gate.table.sql.run(
                    """
                    INSERT INTO warren_outbox (queue, job, id, headers, priority, delay_ms, job_key, unique_key, unique_ms, debounce_ms,
                        group_id, after_id, after_group, body) VALUES (\(fields.map { "\(Data($0))" }.joined(by: ", ")))
                    """)
                _ = try OutboxRows(gate: gate).take()
                return try gate.table.sql.column(
                    "DELETE FROM warren_outbox RETURNING error IS NULL", of: Bool.self)
            }
            precondition(!left.value.contains(true))
            done.signal()
        }
        done.wait()
    },
    "fleet": Subject(seeds: [
        #"{"id":"o","queue":"q","worker":"w","limit":6,"isPaused":true,"isLasting":false}"#,
        #"{"instance":"i","id":"w","host":"h","isStopping":false,"hasStopped":false,"acceptsCommands":true,"applied":[],"#
            + #""time":1,"queues":[{"name":"q","isReady":true,"isPaused":false,"awaitsCopies":false,"limit":4,"running":1,"#
            + #""stuck":0,"acks":900000000000,"failures":1,"acksPerSecond":1e-2,"failuresPerSecond":0,"#
            + #""retrying":3,"snoozes":1,"errors":[{"job":"n","error":"no 1","count":900000000000,"id":"1"}],"#
            + #""durations":[[100,2]],"jobs":[{"id":"1","name":"n","attempt":1,"seconds":2e9,"progress":0.5}]}]}"#,
        #"{"mail":0,"images":1900000000000}"#,
    ]) { bytes in
        precondition(
            QueueRegistry.entries(in: Data(bytes)).allSatisfy { (1...200).contains($0.0.utf8.count) })
        if let limit = ControlCommand.decode(Data(bytes))?.limit {
            precondition(ControlCommand.limits.contains(limit))
        }
        guard let report = Report.decode(Data(bytes)) else { return }
        let status = FleetStatus(
            date: Date(), alarm: nil, delayed: 0,
            counts: report.queues.map { ($0.name, .init(ready: 1 << 31)) },
            members: [.init(report: report, isLost: false), .init(report: report, isLost: false)])
        precondition(isJSON(status.json))
        _ = status.metrics.prometheusText
        let lines = StatusScreen(status: status, inColor: false)
            .live(on: "broker", width: 80, height: bytes.count % 30)
        precondition(!lines.joined().utf8.contains { $0 < 0x20 })
    },
]

private let fuzzedStore = SQLStore(SQLiteDriver(path: ":memory:"))

private func text(_ bytes: some Collection<UInt8>) -> String {
    String(decoding: bytes, as: UTF8.self)
}

private func isJSON(_ value: some Encodable) -> Bool {
    let reading = jobs(in: Array("[0,\(value.jsonText)]".utf8), chunk: .max, asLines: false)
    return reading.error == nil && reading.bodies.count == 1
}

private func source(_ bytes: [UInt8], chunk: Int) -> TextScanner.Source {
    var rest = bytes[...]
    return {
        defer { rest = rest.dropFirst(chunk) }
        return Array(rest.prefix(chunk))
    }
}

private func jobs(in bytes: [UInt8], chunk: Int, asLines: Bool) -> (bodies: [Data], error: String?) {
    let scanner = TextScanner(name: "in", source: source(bytes, chunk: chunk))
    var reader: any JobReader = asLines ? LineReader(scanner: scanner) : JSONReader(scanner: scanner)
    var bodies: [Data] = []
    do {
        while let body = try reader.next() { bodies.append(body) }
        return (bodies, nil)
    } catch {
        return (bodies, Failure(error).message)
    }
}

private func table(from entries: [UInt8]) -> FieldTable? {
    var bytes = withUnsafeBytes(of: UInt32(entries.count).bigEndian, Array.init) + entries
    var (pool, table, offset) = (amqp_pool_t(), amqp_table_t(), 0)
    init_amqp_pool(&pool, 4096)
    defer { empty_amqp_pool(&pool) }
    return bytes.withUnsafeMutableBytes {
        let status = amqp_decode_table(
            amqp_bytes_t(len: $0.count, bytes: $0.baseAddress), &pool, &table, &offset)
        return status == 0 ? FieldTable(table) : nil
    }
}
