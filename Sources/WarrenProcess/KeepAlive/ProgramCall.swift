import Foundation
import Warren
import WarrenSupport

/// A long-lived program's request to the store, for one of its runs. docs/programs.md lists them.
struct ProgramCall {
    enum Member: Decodable, Equatable {
        /// As a flag would have it.
        case text(String)
        case null, other

        init(from decoder: any Decoder) throws {
            let json = try decoder.singleValueContainer()
            let text =
                (try? json.decode(String.self)) ?? (try? json.decode(Int.self)).map(String.init)
                ?? (try? json.decode(Bool.self)).map(String.init)
            self = json.decodeNil() ? .null : text.map(Member.text) ?? .other
        }
    }

    /// The requests that a program can make, by what it calls them.
    private static let requests: [String: any CatalogRequest.Type] = [
        "show": ShowJob.self, "wait": WaitForJob.self, "list": ListJobs.self, "results": ListResults.self,
        "count": CountJobs.self,
        "cancel": CancelJobs.self, "run": RunJobs.self, "retry": RetryJobs.self, "limit": ChangeLimits.self,
    ]

    let op: String
    let members: [String: Member]

    func perform(for context: JobContext?) async -> Result<JSONMembers, WarrenError> {
        do throws(WarrenError) {
            guard let context else {
                throw WarrenError(.invalidSetting, "the run of this call has been answered")
            }
            let fields = try fields
            switch op {
            case "checkpoint":
                try await context.saveCheckpoint(bytes: Data(fields.required("value").text.utf8))
            case "hold":
                try await context.holdQueue(
                    for: .milliseconds(fields.required("for-ms").integer(in: 0...Int.max)))
            default: return .success(try await answer(request(), for: context))
            }
            return .success([:])
        } catch {
            return .failure(error)
        }
    }

    func request() throws(WarrenError) -> any CatalogRequest {
        guard let type = Self.requests[op], let request = try Catalog.request(type.name, fields) else {
            throw WarrenError(.invalidSetting, "there is no call '\(op.shortened(to: 80))'")
        }
        return request
    }

    private func answer(_ request: any CatalogRequest, for context: JobContext) async throws(WarrenError)
        -> JSONMembers
    {
        var session = Session(try context.jobs)
        if case .text(let text) = members["prerequisites"],
            try SettingSource.Value(text: text, origin: "prerequisites").boolean()
        {
            session.prerequisites = try context.prerequisites
        }
        return try await request.answer(in: session)
    }

    /// A filter that is null would be left out, and a change would then reach more jobs.
    private var fields: Fields {
        get throws(WarrenError) {
            var fields = Fields { $0.replacing("-", with: "_") }
            for (name, member) in members.sorted(by: { $0.key < $1.key }) {
                switch member {
                case .text(let text):
                    if name != "prerequisites" { fields.add(text, as: name.replacing("_", with: "-")) }
                case .null where Self.requests[op] is any JobChangeRequest.Type:
                    throw WarrenError(.invalidSetting, "the filter '\(name.shortened(to: 80))' is null")
                case .null: break
                case .other:
                    throw WarrenError(
                        .invalidSetting,
                        "'\(name.shortened(to: 80))' must be text, a whole number or a boolean")
                }
            }
            return fields
        }
    }
}
