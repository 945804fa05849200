import Foundation
import TestSupport
import WarrenSupport

/// Evaluates Erlang inside the broker, through a socket in its private folder. Tests poll the broker while they
/// wait, and `broker.sh eval` takes 17 ms of CPU each time.
enum Evaluator {
    private static let path = "\(Rabbit.folder ?? "")/eval.socket"

    /// Registering fails if another server is there already.
    private static let server = """
        spawn(fun() ->
          register(warren_tests, self()),
          file:delete("\(path)"),
          {ok, Listener} = gen_tcp:listen(0, [binary, {ifaddr, {local, "\(path)"}}, {active, false}, {packet, 4}, {backlog, 128}]),
          Answer = fun(Socket) ->
            {ok, Text} = gen_tcp:recv(Socket, 0),
            inet:setopts(Socket, [{packet, raw}]),
            gen_tcp:send(Socket, unicode:characters_to_binary(io_lib:format("~0p", [catch erl_eval:eval_str(Text)]))),
            gen_tcp:close(Socket)
          end,
          Serve = fun Serve() -> {ok, Socket} = gen_tcp:accept(Listener), spawn(fun() -> Answer(Socket) end), Serve() end,
          Serve()
        end)
        """

    static func evaluate(_ expression: String) async throws -> String {
        let answer = await withCheckedContinuation { continuation in
            Thread.detachNewThread { continuation.resume(returning: ask(expression)) }
        }
        if let answer { return answer }
        // A broker that has just started has no server yet.
        return try await Rabbit.script("eval", "\(server), \(expression)")
    }

    /// Returns nil if nothing listens.
    private static func ask(_ expression: String) -> String? {
        var address = sockaddr_un()
        address.sun_family = sa_family_t(AF_UNIX)
        guard path.utf8.count < MemoryLayout.size(ofValue: address.sun_path),
            let socket = try? Descriptor(owning: socket(AF_UNIX, Int32(SOCK_STREAM.rawValue), 0))
        else { return nil }
        defer { withExtendedLifetime(socket) {} }
        withUnsafeMutableBytes(of: &address.sun_path) { $0.copyBytes(from: path.utf8) }
        let status = withUnsafeBytes(of: address) {
            connect(socket.number, $0.assumingMemoryBound(to: sockaddr.self).baseAddress, socklen_t($0.count))
        }
        guard status == 0 else { return nil }

        var limit = timeval(tv_sec: 30, tv_usec: 0)
        setsockopt(socket.number, SOL_SOCKET, SO_RCVTIMEO, &limit, socklen_t(MemoryLayout<timeval>.size))
        let text = Array("\(expression).\n".utf8)
        let request = withUnsafeBytes(of: UInt32(text.count).bigEndian, Array.init) + text
        guard send(socket.number, request, request.count, Int32(MSG_NOSIGNAL)) == request.count else {
            return "not sent: \(POSIXError.current)"
        }
        var (answer, buffer) = ([UInt8](), [UInt8](repeating: 0, count: 4096))
        while case let count = read(socket.number, &buffer, buffer.count), count != 0 {
            if count > 0 {
                answer += buffer.prefix(count)
            } else if errno != EINTR {
                return "no answer: \(POSIXError.current)"
            }
        }
        return String(decoding: answer, as: UTF8.self)
    }
}
