import WarrenSupport

/// A request that gives a queue's workers a command.
package protocol SteeringRequest: CatalogRequest where Output == Steering {
    var command: ControlCommand { get }
}

extension SteeringRequest {
    package var role: Role { .operate }

    package func perform(in session: Session) async throws(WarrenError) -> Steering {
        try QueueLayout.validate(session.reach(command.queue))
        return try await Steering(command, session.settings)
    }

    package func json(of steering: Steering) -> JSONMembers {
        [
            "applied": steering.answers.applied.count, "refused": steering.answers.refused.count,
            "lasting": steering.changedLastingPause, "failure": steering.failure,
        ]
    }
}

package struct PauseQueue: SteeringRequest {
    package static let name = "pause", fields = ["queue", "worker", "keep"]
    package let command: ControlCommand

    package init(_ fields: Fields) throws(WarrenError) {
        try fields.allowOnlyOne(of: "keep", "worker")
        command = ControlCommand(
            queue: try fields.required("queue").text, worker: fields["worker"]?.text, isPaused: true,
            isLasting: try fields["keep"]?.boolean() == true)
    }
}

package struct ResumeQueue: SteeringRequest {
    package static let name = "resume", fields = ["queue", "worker"]
    package let command: ControlCommand

    package init(_ fields: Fields) throws(WarrenError) {
        command = ControlCommand(
            queue: try fields.required("queue").text, worker: fields["worker"]?.text, isPaused: false)
    }
}

package struct ResizeQueue: SteeringRequest {
    package static let name = "resize", fields = ["queue", "worker", "limit"]
    package let command: ControlCommand

    package init(_ fields: Fields) throws(WarrenError) {
        let limit = try fields.required("limit")
        guard limit.text != "0" else {
            throw WarrenError(
                .invalidSetting, "\(limit.origin) must be at least 1; to start no jobs, use 'warren pause'")
        }
        command = ControlCommand(
            queue: try fields.required("queue").text, worker: fields["worker"]?.text, limit: try limit.limit()
        )
    }
}

package struct ReadStatus: CatalogRequest {
    package static let name = "status", fields = ["queue"]
    package let role = Role.read
    private let queues: [String]

    package init(_ fields: Fields) throws(WarrenError) {
        queues = fields.all("queue").map(\.text)
        for name in queues { try QueueLayout.validate(name) }
    }

    package func perform(in session: Session) async throws(WarrenError) -> FleetStatus {
        for name in queues { try session.reach(name) }
        return try await FleetClient.status(of: queues.isEmpty ? session.queues : queues, session.settings)
    }

    package func json(of status: FleetStatus) -> JSONMembers { status.json }
}

/// What came of a command, a lasting pause included.
package struct Steering: Sendable {
    package let answers: FleetClient.Answers
    /// Whether a lasting pause was set or lifted.
    package let changedLastingPause: Bool
    /// Why the command cannot be said to be in force, if so.
    package let failure: String?

    fileprivate init(_ command: ControlCommand, _ settings: PublisherSettings) async throws(WarrenError) {
        let pause = LastingPause(of: command.queue, settings)
        if command.isLasting {
            try await pause.set()
            changedLastingPause = true
        } else {
            changedLastingPause =
                command.isPaused == false && command.worker == nil ? try await pause.lift() : false
        }
        do {
            answers = try await FleetClient.send(command, settings)
        } catch {
            guard changedLastingPause else { throw error }
            throw WarrenError(
                error.code,
                "the lasting pause is \(command.isLasting ? "set" : "lifted"), but \(error)")
        }
        var failure = answers.failure(of: command, needsWorker: !changedLastingPause)
        // A paused worker counts as a consumer for as long as it holds a job.
        if failure == nil, command.isLasting, answers.applied.allSatisfy({ $0.work.running == 0 }),
            answers.refused.isEmpty, try await pause.isConsumed()
        {
            failure =
                "something that did not answer still consumes '\(command.queue)'; a worker outside the fleet pauses when it is restarted"
        }
        self.failure = failure
    }
}
