import Foundation
import TestSupport
import Testing

/// Every test that needs RabbitMQ is in here. A process runs one at a time, since some stop its broker.
/// Tests/lanes.py runs several processes, each with servers of its own.
@Suite(
    .serialized,
    .enabled(if: Rabbit.folder != nil, "No private RabbitMQ is running; Tests/run.sh starts one"), Sandbox())
enum OnRabbitMQ {}

/// Gives each test a folder, and undoes what the test set up, in reverse, however it ends.
struct Sandbox: SuiteTrait, TestTrait, TestScoping {
    typealias Cleanup = @Sendable () async throws -> Void

    @TaskLocal private static var cleanups = Shared<[Cleanup]>([])
    @TaskLocal private static var folder = URL(filePath: "/")

    var isRecursive: Bool { true }

    static func afterwards(_ cleanup: @escaping Cleanup) {
        cleanups.append(cleanup)
    }

    static func path(_ name: String = UUID().uuidString) -> String {
        folder.appending(path: name).path
    }

    func provideScope(
        for test: Test, testCase: Test.Case?, performing function: @Sendable () async throws -> Void
    ) async throws {
        let cleanups = Shared<[Cleanup]>([])
        let folder = FileManager.default.temporaryDirectory.appending(
            path: "warren-test-\(UUID().uuidString)")
        try FileManager.default.createDirectory(at: folder, withIntermediateDirectories: true)
        await Self.$cleanups.withValue(cleanups) {
            await Self.$folder.withValue(folder) {
                do { try await function() } catch { Issue.record(error) }
                while let cleanup = cleanups.update({ $0.popLast() }) {
                    do { try await cleanup() } catch { Issue.record(error) }
                }
            }
        }
        try FileManager.default.removeItem(at: folder)
    }
}

func contents(of path: String) -> String {
    String(decoding: FileManager.default.contents(atPath: path) ?? Data(), as: UTF8.self)
}

/// The lines that are not empty. Tests poll long files, on which `split` is slow in a debug build.
func lines(of path: String) -> [String] {
    (FileManager.default.contents(atPath: path) ?? Data()).withUnsafeBytes { bytes in
        guard var start = bytes.baseAddress else { return [] }
        let end = start + bytes.count
        var lines: [String] = []
        while start < end {
            let stop = UnsafeRawPointer(memchr(start, 0x0A, end - start)) ?? end
            let line = UnsafeBufferPointer(
                start: start.assumingMemoryBound(to: UInt8.self), count: stop - start)
            if stop > start { lines.append(String(decoding: line, as: UTF8.self)) }
            start = stop + 1
        }
        return lines
    }
}

func makeFile(_ text: some StringProtocol, at path: String = Sandbox.path(), mode: Int = 0o644) -> String {
    #expect(
        FileManager.default.createFile(
            atPath: path, contents: Data(text.utf8), attributes: [.posixPermissions: mode]))
    return path
}

let repository = URL(filePath: #filePath).appending(path: "../../../..").standardized.path
