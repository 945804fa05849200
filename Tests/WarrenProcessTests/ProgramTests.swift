import Foundation
import Testing

@testable import WarrenProcess

struct ProgramTests {
    @Test(arguments: [
        ("#!/bin/sh\r\necho", 0o755, "Windows line endings"),
        ("\u{FEFF}#!/bin/sh\n", 0o755, "byte order mark"),
        ("echo hello\n", 0o755, "#!/bin/sh"), ("#! /no/such -x\n", 0o755, "'/no/such' is missing"),
        ("#!/bin/sh\n", 0o644, "chmod +x"),
    ])
    func aProgramThatCannotRunIsExplained(script: String, mode: Int, message: String) {
        let path = FileManager.default.temporaryDirectory.appending(path: UUID().uuidString).path
        #expect(
            FileManager.default.createFile(
                atPath: path, contents: Data(script.utf8), attributes: [.posixPermissions: mode]))
        defer { unlink(path) }
        let error = #expect(throws: HandlerUnavailable.self) { try Program([path]) }
        #expect(error?.description.contains(message) == true)
    }
}
