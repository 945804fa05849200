import Foundation
import Warren
import WarrenSupport

extension Command {
    private static let whichQueues = "With no QUEUE it shows every queue that Warren has declared or served."

    static let status = Command(
        name: "status", summary: "Show whether jobs flow: each queue's backlog, workers and rates.",
        operands: ["[QUEUE...]"],
        details: """
            \(whichQueues)
            It listens to the workers for about a second.
            Rates are those of the last few seconds, and durations those of the last minute.
            """,
        flags: [.json],
        examples: ["warren status", "warren status images --json | jq '.queues[0].ready'"],
        run: { arguments in
            let status = try await ReadStatus(arguments.fields(operands: "queue")).perform(
                in: arguments.session)
            let screen = StatusScreen(
                status: status, inColor: Log.usesColor(on: STDOUT_FILENO))
            Console.print(
                arguments.has("json")
                    ? status.json.jsonText : screen.summary(width: Screen.size?.width).joined(separator: "\n")
            )
        })

    static let top = Command(
        name: "top", summary: "Watch queues, workers and the longest-running jobs, live.",
        operands: ["[QUEUE...]"], details: "\(whichQueues) Press q to leave.", flags: [],
        examples: ["warren top", "warren top images mail"],
        run: { arguments in
            let names = try arguments.queueNames()
            var settings = try arguments.publisherSettings
            settings.log = Log(level: .error) { _ in }
            let (watch, broker) = (FleetWatch(queues: names, settings), settings.broker.description)
            let inColor = Log.usesColor(on: STDOUT_FILENO)
            try await untilInterrupted {
                try await Screen.showing(while: watch.run) { width, height in
                    guard let status = watch.status else {
                        return ["Listening for workers on \(broker.printable) …"]
                    }
                    return StatusScreen(status: status, inColor: inColor)
                        .live(on: broker, width: width, height: height)
                }
            }
        })
}

extension Arguments {
    func queueNames() throws(WarrenError) -> [String] {
        for name in operands { try QueueLayout.validate(name) }
        return operands
    }
}
