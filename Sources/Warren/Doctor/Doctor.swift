import Foundation
import WarrenAMQP
import WarrenSupport

/// Checks whether Warren's promises hold on a broker. It touches no job, and leaves nothing behind.
package struct Doctor: Sendable {
    /// Each takes two queues of the doctor's own for some seconds.
    static let mostQueues = 20
    private static let skewTolerance = Duration.seconds(5)

    private let settings: PublisherSettings
    private var broker: Broker { settings.broker }

    package init(_ settings: PublisherSettings) {
        self.settings = settings
    }

    /// With no `names`, it checks the queues that `status` would show.
    package func examine(_ names: [String]) async -> [Finding] {
        var findings: [Finding]
        do {
            findings = try await BrokerSession.with(broker, name: Self.connectionName) {
                findingsOfLogin(on: $0.connection)
            }
        } catch {
            return [
                Finding(
                    "login", .risk, error.description,
                    run: "rabbitmqctl list_user_permissions \(broker.login.user.shellQuoted)")
            ]
        }
        var status: FleetStatus?
        findings += await check("fleet") { () async throws(WarrenError) in
            let seen = try await FleetClient.status(of: names, settings)
            status = seen
            return findingsOfDelays(in: seen) + findingsOfWorkers(in: seen) + findingsOfStore(in: seen)
        }
        if let presences = status?.store?.presences, !presences.isEmpty {
            findings += await check("store") { connection throws(TransportError) in
                try await presences.locate(from: connection).elsewhere.map {
                    Finding(
                        "store", .risk,
                        "The store's worker \($0.worker) uses another broker, \($0.broker). Give every process the same WARREN_URL."
                    )
                }
            }
        }
        if let alarm = status?.alarm {
            return findings + [
                Finding(
                    "alarm", .risk,
                    "The broker is in alarm (\(alarm)) and takes no jobs. Nothing else can be checked meanwhile.",
                    run: "rabbitmq-diagnostics alarms")
            ]
        }

        let known = names.isEmpty ? status?.queues.map(\.name) ?? [] : names
        let queues = Array(known.prefix(Self.mostQueues))
        if known.count > queues.count {
            findings.append(
                Finding(
                    "queues", .unchecked,
                    "Only the first \(queues.count) of \(known.count) queues were checked; name the others."))
        }
        let probe = BrokerProbe(broker: broker, queues: queues)
        findings += await check("permissions", probe.permissions)
        findings += await check("queues", probe.properties)
        findings += await check("consumers", probe.consumerLimit)
        findings += await check("message size", probe.messageSize)
        findings += await check("policies", PolicyProbe(broker: broker, queues: queues).run)
        return findings
    }

    static let connectionName = "warren doctor \(ThisProcess.id)"

    private func check(_ name: String, _ body: () async throws(WarrenError) -> [Finding]) async -> [Finding] {
        do { return try await body() } catch { return [Finding(name, .unchecked, error.description)] }
    }

    /// Each on a connection of its own, since a limit that is passed can close it.
    private func check(_ name: String, _ body: (any Connection) async throws(TransportError) -> [Finding])
        async -> [Finding]
    {
        await check(name) { () async throws(WarrenError) in
            try await BrokerSession.with(broker, name: Self.connectionName) {
                session throws(TransportError) in
                try await body(session.connection)
            }
        }
    }

    private func findingsOfStore(in status: FleetStatus) -> [Finding] {
        if let outage = status.store?.outage {
            return [Finding("store", .risk, "Tracked jobs neither start nor settle: \(outage)")]
        }
        if let (queue, place) = status.unseenStores.min(by: { $0.key < $1.key }) {
            return [
                Finding(
                    "store", status.store == nil ? .unchecked : .risk,
                    "\(queue) is tracked by the store \(place). Give that with --store or WARREN_STORE.")
            ]
        }
        return status.store.map { [Finding("store", .ok, "\($0.description) answers.")] } ?? []
    }

    private func findingsOfLogin(on connection: any Connection) -> [Finding] {
        let (version, name) = (
            connection.version, "RabbitMQ " + connection.version.map(String.init).joined(separator: ".")
        )
        let ofVersion =
            if version.lexicographicallyPrecedes([3, 10]) {
                Finding(
                    "version", .risk,
                    "This is not RabbitMQ 3.10 or later, so retries and delayed jobs can be lost. Upgrade it."
                )
            } else if version.lexicographicallyPrecedes([3, 12]) {
                Finding(
                    "version", .warning,
                    "\(name) takes back a job that runs for over 30 minutes, unless consumer_timeout in rabbitmq.conf is higher."
                )
            } else if version.lexicographicallyPrecedes([4, 3]) {
                Finding("version", .ok, "\(name).")
            } else {
                Finding(
                    "version", .warning, "Warren has not been run on \(name). It is tested on 3.10 and 4.2.")
            }
        let mostQueues = connection.channelLimit - QueueSettings.spareChannels
        return [
            Finding("login", .ok, "Logged in to \(broker)."), ofVersion,
            Finding(
                "channels", mostQueues > 0 ? .ok : .risk,
                "A connection may have \(connection.channelLimit) channels, so a worker can serve \(max(mostQueues, 0).counting("queue")). That is channel_max in rabbitmq.conf."
            ),
        ]
    }

    private func findingsOfDelays(in status: FleetStatus) -> [Finding] {
        let ofDelays =
            if let blockage = status.delayBlockage {
                Finding(
                    "delays", .risk, "Delays are blocked: \(blockage)",
                    run: broker.rabbitmqctl("list_queues", "name", "messages_ready", "policy"))
            } else if status.blockedDelays != nil {
                Finding("delays", .ok, "A message came through each delay queue in which no job is waiting.")
            } else {
                Finding(
                    "delays", .unchecked,
                    "The delay queues are not all declared yet, or this user may not use them.",
                    run: "warren declare QUEUE")
            }
        let ofOrphans =
            status.orphans == 0
            ? Finding("orphans", .ok, "No delayed job has lost its queue.")
            : Finding(
                "orphans", .risk,
                "\(status.orphans.counting("delayed job")) found no queue, and will not run by themselves.",
                run: "warren orphans replay")
        return [ofDelays, ofOrphans]
    }

    private func findingsOfWorkers(in status: FleetStatus) -> [Finding] {
        let unserved = status.queues.filter { $0.state == .noWorker }.map {
            Finding(
                "workers", .warning, "No worker takes the \($0.backlog.counting("ready job")) of \($0.name).",
                run: "warren work \($0.name.shellQuoted) -- PROGRAM")
        }
        let clocks = status.workers.compactMap { worker in
            worker.clockOffset.map { (name: worker.id, offset: $0) }
        }
        let sorted = (clocks + [("this machine", .zero)]).sorted { $0.offset < $1.offset }
        guard !clocks.isEmpty, let slowest = sorted.first, let fastest = sorted.last else {
            return unserved + [Finding("clocks", .unchecked, "No worker has reported its time.")]
        }
        let skew = fastest.offset - slowest.offset
        guard skew > Self.skewTolerance else {
            return unserved + [
                Finding(
                    "clocks", .ok, "The workers' clocks and this one agree within \(Self.skewTolerance.text)."
                )
            ]
        }
        return unserved + [
            Finding(
                "clocks", .risk,
                "The clock of \(fastest.name) is \(Duration.seconds(skew.inSeconds.rounded()).text) ahead of that of \(slowest.name). "
                    + "Jobs can start or expire at the wrong time, and a crashing job can escape.",
                run: "timedatectl set-ntp true")
        ]
    }
}
