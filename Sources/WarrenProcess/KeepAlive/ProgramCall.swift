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

    private static let filters = [
        "id", "queue", "state", "job", "key", "group", "since", "until", "prerequisites",
    ]

    let op: String
    let members: [String: Member]

    /// By the names of the flags.
    private var fields: [String: String] {
        members.reduce(into: [:]) { fields, member in
            if case .text(let text) = member.value { fields[member.key.replacing("_", with: "-")] = text }
        }
    }

    /// A call that changes jobs may ignore no member, since a filter that is left out reaches more of them.
    var flaw: String? {
        let changesJobs = ["cancel", "run", "retry"].contains(op)
        for (name, member) in members.sorted(by: { $0.key < $1.key }) {
            let name = name.shortened(to: 80)
            if member == .other { return "'\(name)' must be text, a whole number or a boolean" }
            if changesJobs, !Self.filters.contains(name) { return "'\(name)' is no filter" }
            if changesJobs, member == .null { return "the filter '\(name)' is null" }
        }
        return nil
    }

    func perform(for context: JobContext?) async -> Result<JSONMembers, WarrenError> {
        guard let context else {
            return .failure(WarrenError(.invalidSetting, "the run of this call has been answered"))
        }
        if let flaw { return .failure(WarrenError(.invalidSetting, flaw)) }
        do throws(WarrenError) {
            switch op {
            case "checkpoint": try await context.saveCheckpoint(bytes: Data(value("value").text.utf8))
            case "hold":
                try await context.holdQueue(for: .milliseconds(value("for-ms").integer(in: 0...Int.max)))
            default:
                let isScoped = try fields["prerequisites"] != nil ? value("prerequisites").boolean() : false
                return .success(
                    try await StoreCall(fields, to: context.jobs).perform(
                        op, in: isScoped ? context.prerequisites : nil))
            }
            return .success([:])
        } catch {
            return .failure(error)
        }
    }

    private func value(_ name: String) throws(WarrenError) -> SettingSource.Value {
        let member = name.replacing("-", with: "_")
        guard let text = fields[name] else { throw WarrenError(.invalidSetting, "'\(member)' is missing") }
        return SettingSource.Value(text: text, origin: member)
    }
}
