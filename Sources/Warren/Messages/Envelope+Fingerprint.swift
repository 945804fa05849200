import Foundation
import WarrenAMQP
import WarrenSupport

extension Envelope {
    /// The same for messages with one name and body, in every process and release. Encoders write the members of
    /// a JSON object in any order, so that does not count, nor does the space between them.
    package var fingerprint: Int {
        let json = RawJSON(body)
        let content = json.isValid ? json.normalized(depth: 16).bytes : body
        let words = SHA1.words(of: Array((type ?? "").utf8) + [0] + content)
        return Int(words[0]) << 31 ^ Int(words[1])
    }
}

extension RawJSON {
    fileprivate func normalized(depth: Int) -> RawJSON {
        guard depth > 0 else { return self }
        return members.map { RawJSON($0.mapValues { $0.normalized(depth: depth - 1) }) }
            ?? elements.map { RawJSON($0.map { $0.normalized(depth: depth - 1) }) } ?? self
    }
}
