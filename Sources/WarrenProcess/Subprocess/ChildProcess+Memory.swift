import Foundation

extension ChildProcess {
    /// The program's resident memory in bytes. On Linux that of its descendants counts too, since it may be a wrapper.
    var residentMemory: Int {
        #if os(Linux)
        func numbers(in path: String) -> [Int] {
            ((try? String(contentsOfFile: path, encoding: .utf8)) ?? "").split(whereSeparator: \.isWhitespace)
                .compactMap { Int($0) }
        }
        var (tree, pages) = ([Int(pid)], 0)
        while let next = tree.popLast() {
            pages += numbers(in: "/proc/\(next)/statm").dropFirst().first ?? 0
            let threads = (try? FileManager.default.contentsOfDirectory(atPath: "/proc/\(next)/task")) ?? []
            tree += threads.flatMap { numbers(in: "/proc/\(next)/task/\($0)/children") }
        }
        return pages * Int(getpagesize())
        #else
        var info = proc_taskinfo()
        proc_pidinfo(pid, PROC_PIDTASKINFO, 0, &info, Int32(MemoryLayout<proc_taskinfo>.size))
        return Int(info.pti_resident_size)
        #endif
    }
}
