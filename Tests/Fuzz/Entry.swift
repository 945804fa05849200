import Foundation

// libFuzzer's entry points. FUZZ_PARSER names the subject, and its seeds go to the folder FUZZ_CORPUS.

private let environment = ProcessInfo.processInfo.environment
private let subject = subjects[environment["FUZZ_PARSER"] ?? ""]

@_cdecl("LLVMFuzzerInitialize")
public func writeSeeds(_: UnsafeRawPointer, _: UnsafeRawPointer) -> Int32 {
    guard let subject, let corpus = environment["FUZZ_CORPUS"] else {
        print("The parsers are \(subjects.keys.sorted().joined(separator: ", "))")
        exit(2)
    }
    for (index, seed) in subject.seeds.enumerated() {
        try? Data(seed.utf8).write(to: URL(filePath: "\(corpus)/seed-\(index)"))
    }
    return 0
}

@_cdecl("LLVMFuzzerTestOneInput")
public func check(_ start: UnsafePointer<UInt8>, _ count: Int) -> Int32 {
    subject?.check(Array(UnsafeBufferPointer(start: start, count: count)))
    return 0
}
