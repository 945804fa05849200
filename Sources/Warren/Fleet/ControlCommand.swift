import Foundation

/// A change to a queue's setting in all its workers, or in those with one id.
package struct ControlCommand: Codable, Equatable, Sendable {
    var id = JobID.make()
    package let queue: String
    package private(set) var worker: String?
    package private(set) var limit: Int?
    package private(set) var automaticLimit: ClosedRange<Int>?
    package let isPaused: Bool?
    /// Whether `isPaused` is news of a lasting pause.
    package let isLasting: Bool

    package static let limits = 1...QueueSettings.largestLimit

    package init(
        queue: String, worker: String?, limit: LimitSetting? = nil, isPaused: Bool? = nil,
        isLasting: Bool = false
    ) {
        (self.queue, self.worker, self.isPaused, self.isLasting) = (queue, worker, isPaused, isLasting)
        if case .fixed(let number) = limit { self.limit = number }
        if case .automatic(let range) = limit { automaticLimit = range }
    }

    static func decode(_ body: Data) -> ControlCommand? {
        guard let command = try? JSONDecoder().decode(ControlCommand.self, from: body),
            command.id.utf8.count <= 64
        else {
            return nil
        }
        return command.limit.map(limits.contains)
            ?? (command.isPaused != nil || command.automaticLimit != nil) ? command : nil
    }

    func only(for worker: String) -> ControlCommand {
        var command = self
        command.worker = worker
        return command
    }

    func concerns(_ report: Report) -> Bool {
        (worker == nil || worker == report.id) && report.queues.contains { $0.name == queue }
    }
}
