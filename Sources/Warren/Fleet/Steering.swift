/// Gives a command as `warren pause`, `resume` and `resize` and the dashboard do, a lasting pause included.
package struct Steering: Sendable {
    package let answers: FleetClient.Answers
    /// Whether a lasting pause was set or lifted.
    package let changedLastingPause: Bool
    /// Why the command cannot be said to be in force, if so.
    package let failure: String?

    package init(_ command: ControlCommand, _ settings: PublisherSettings) async throws(WarrenError) {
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
