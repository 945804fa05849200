import Foundation
import LocalServer

/// The receiving side. It acts on each idempotency key once, however often that arrives.
enum FlakyEndpoint {
    static func start() throws -> URL {
        var calls: [String: Int] = [:]
        var received: [String] = []
        return try LocalServer.start { request in
            calls[request.path, default: 0] += 1
            let call = calls[request.path, default: 0]
            switch request.path {
            case "/mend": return .init(200)
            case "/received": return .init(200, body: Data(received.sorted().joined(separator: ", ").utf8))
            case "/shaky" where call <= 2: return .init(500)
            case "/throttled" where call == 1: return .init(429, headers: ["Retry-After": "1"])
            case "/gone": return .init(410)
            case "/broken" where calls["/mend"] == nil: return .init(503)
            default:
                if let key = request.headers["idempotency-key"], !received.contains(key) {
                    received.append(key)
                }
                // This one does the work and then loses its answer, so the sender must try again.
                return .init(request.path == "/forgetful" && call == 1 ? 504 : 200)
            }
        }
    }
}
