import Warren
import WarrenSupport

extension Command {
    static let declare = Command(
        name: "declare",
        summary: "Create queues ahead of time, for workers and publishers that may not.",
        operands: ["QUEUE", "[QUEUE...]"],
        details: """
            Workers and publishers declare what they need, so this is mostly for those run with --no-declare.
            It creates each queue, its companions, the queues in which delayed jobs wait, and the fleet's exchanges.
            """,
        flags: [
            .format, .queueKind,
            .setting("no-track", nil, "Have the store leave these queues' jobs untracked."),
        ],
        examples: ["warren declare images mail --url amqp://admin@rabbit --password-file admin.txt"],
        run: { arguments in
            let settings = try arguments.publisherSettings
            try await settings.broker.declare(
                arguments.operands, kind: settings.queueKind, format: settings.format, log: settings.log)
            var given = settings.given
            given.isTracked = try arguments.settings["no-track"].map { try !$0.boolean() }
            try await settings.store?.declare(arguments.operands, given)
            Console.print("Declared \(arguments.operands.joined(separator: ", "))".printable)
        })
}
