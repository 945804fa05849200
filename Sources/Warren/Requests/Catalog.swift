import WarrenSupport

/// Something that can be asked of Warren, with its input, its output and the role that it needs. The command line,
/// the dashboard and programs' calls only turn their own input into ``Fields``, and show the output.
package protocol CatalogRequest: Sendable {
    associatedtype Output: Sendable

    static var name: String { get }
    /// The fields that it reads, by the names of their flags.
    static var fields: [String] { get }

    init(_ fields: Fields) throws(WarrenError)

    var role: Role { get }

    func perform(in session: Session) async throws(WarrenError) -> Output
    func json(of output: Output) -> JSONMembers
}

/// What somebody may do. Each may also do all that those before it may.
package enum Role: Comparable, Sendable {
    case read
    /// What an application does.
    case publish
    case operate
}

package enum Catalog {
    package static let all: [any CatalogRequest.Type] = [
        PublishJob.self, ShowJob.self, WaitForJob.self, ListJobs.self, ListResults.self, CountJobs.self,
        CancelJobs.self,
        RunJobs.self, RetryJobs.self, ReadHistory.self, ListDeadLetters.self, ReplayDeadLetters.self,
        PurgeDeadLetters.self,
        CountBacklog.self, PurgeBacklog.self, ChangeLimits.self, PauseQueue.self, ResumeQueue.self,
        ResizeQueue.self,
        ReadStatus.self, DeclareQueues.self, CheckStore.self,
    ]

    /// `nil` if there is none of that name.
    package static func request(_ name: String, _ fields: Fields) throws(WarrenError) -> (any CatalogRequest)?
    {
        guard let type = all.first(where: { $0.name == name }) else { return nil }
        let request = try type.init(fields)
        // A filter that was misspelt would be left out, and the change would reach more jobs.
        if request.role > .read, let unknown = fields.names.first(where: { !type.fields.contains($0) }) {
            throw WarrenError(
                .invalidSetting,
                "'\(fields.spelt(unknown).shortened(to: 80))' is no filter or field of this request")
        }
        return request
    }
}

extension CatalogRequest {
    package func answer(in session: Session) async throws(WarrenError) -> JSONMembers {
        json(of: try await perform(in: session))
    }
}
