import Foundation

/// Just enough of an HTTP server, on loopback, for the examples to have something to talk to.
public enum LocalServer {
    public struct Request: Sendable {
        public let path: String
        /// By lower-case name.
        public let headers: [String: String]
    }

    public struct Response: Sendable {
        let status: Int
        let headers: [String: String]
        let body: Data

        public init(_ status: Int, headers: [String: String] = [:], body: Data = Data()) {
            (self.status, self.headers, self.body) = (status, headers, body)
        }
    }

    /// Answers requests, one at a time, until the process ends. Returns the server's address.
    public static func start(_ answer: sending @escaping (Request) -> Response) throws -> URL {
        signal(SIGPIPE, SIG_IGN)
        #if canImport(Darwin)
        let listener = socket(AF_INET, SOCK_STREAM, 0)
        #else
        let listener = socket(AF_INET, Int32(SOCK_STREAM.rawValue), 0)
        #endif
        var address = sockaddr_in()
        (address.sin_family, address.sin_addr.s_addr) = (sa_family_t(AF_INET), inet_addr("127.0.0.1"))
        var size = socklen_t(MemoryLayout<sockaddr_in>.size)
        // The socket calls take every kind of address as a `sockaddr` and its size.
        let isListening = withUnsafeMutableBytes(of: &address) { bytes in
            guard let address = bytes.baseAddress?.assumingMemoryBound(to: sockaddr.self) else {
                return false
            }
            return bind(listener, address, size) == 0 && listen(listener, 64) == 0
                && getsockname(listener, address, &size) == 0
        }
        guard isListening, let url = URL(string: "http://127.0.0.1:\(address.sin_port.bigEndian)") else {
            throw POSIXError(POSIXErrorCode(rawValue: errno) ?? .EIO)
        }
        // Only the new thread calls it.
        nonisolated(unsafe) let answer = answer
        Thread.detachNewThread {
            while case let number = accept(listener, nil, nil), number >= 0 {
                let client = FileHandle(fileDescriptor: number, closeOnDealloc: true)
                if let request = read(from: client) {
                    try? client.write(contentsOf: bytes(of: answer(request)))
                }
            }
        }
        return url
    }

    private static func read(from client: FileHandle) -> Request? {
        var received = Data()
        while case let more = client.availableData, !more.isEmpty {
            received += more
            guard let gap = received.range(of: Data("\r\n\r\n".utf8)) else { continue }
            let lines = String(decoding: received[..<gap.lowerBound], as: UTF8.self).split(separator: "\r\n")
            var headers: [String: String] = [:]
            for parts in lines.dropFirst().map({ $0.split(separator: ": ", maxSplits: 1) })
            where parts.count == 2 {
                headers[parts[0].lowercased()] = String(parts[1])
            }
            guard received.count - gap.upperBound >= Int(headers["content-length"] ?? "") ?? 0 else {
                continue
            }
            return lines.first?.split(separator: " ").dropFirst().first.map {
                Request(path: String($0), headers: headers)
            }
        }
        return nil
    }

    private static func bytes(of response: Response) -> Data {
        let lines = [
            "HTTP/1.1 \(response.status) -", "Connection: close", "Content-Length: \(response.body.count)",
        ]
        return Data(
            (lines + response.headers.map { "\($0): \($1)" } + ["", ""]).joined(separator: "\r\n").utf8)
            + response.body
    }
}
