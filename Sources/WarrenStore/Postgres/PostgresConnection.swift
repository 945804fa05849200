import CWarrenPostgres
import Foundation
import WarrenSQL
import WarrenSupport

/// It names no statement and sets nothing for the session, so that PgBouncer can pool it by transaction.
final class PostgresConnection: SQLConnection {
    /// libpq gives no code for a refused connection. In another language these count as an outage.
    private static let refusals = [
        "authentication failed", "does not exist", "pg_hba.conf", "no password", "no such",
        "permission denied for",
        "certificate", "invalid ",
    ]

    private let handle: OpaquePointer?

    init(owning handle: OpaquePointer?) throws(SQLError) {
        self.handle = handle
        guard PQstatus(handle) == CONNECTION_OK, PQsetnonblocking(handle, 1) == 0 else {
            throw Self.refusals.contains(where: { loss.description.contains($0) })
                ? SQLError(.refused, loss.description) : loss
        }
        PQsetNoticeProcessor(handle, { _, _ in }, nil)
        let encoding = PQparameterStatus(handle, "server_encoding").map { String(cString: $0) } ?? "UTF8"
        // Such a database takes any bytes, and would refuse to send those that are not UTF-8 as that.
        guard encoding == "UTF8" || (encoding == "SQL_ASCII" && PQsetClientEncoding(handle, encoding) == 0)
        else {
            throw SQLError(.refused, "the database's encoding is \(encoding), and must be UTF8")
        }
    }

    deinit { PQfinish(handle) }

    /// The timeouts free the locks of a client that has vanished. Every statement has an index, which the planner
    /// would pass over for a table that has just grown.
    func begin(_ access: Access, until deadline: ContinuousClock.Instant) throws(SQLError) {
        let settings: [String]
        switch access {
        case .statement: return
        case .migration: settings = ["statement_timeout = 0", "lock_timeout = 0"]
        case .read, .write, .impatientWrite:
            settings =
                ["statement_timeout = '10s'", "enable_seqscan = off"]
                + (access == .impatientWrite ? ["lock_timeout = 500"] : [])
        }
        let statements = (settings + ["idle_in_transaction_session_timeout = '10s'", "jit = off"])
            .reduce("BEGIN ISOLATION LEVEL READ COMMITTED") { $0 + "; SET LOCAL " + $1 }
        _ = try rows(afterSending: PQsendQuery(handle, statements), until: deadline)
    }

    func run(_ statement: SQL, until deadline: ContinuousClock.Instant) throws(SQLError) -> [Row] {
        let parameters = PostgresParameters(statement.values)
        let status = parameters.withPointers { pointers in
            PQsendQueryParams(
                handle, statement.text { "$\($0)" }, Int32(pointers.count), parameters.types, pointers,
                parameters.lengths, pointers.map { _ in 1 }, 1)
        }
        // A pooler can hand over a session on which another client has asked for these.
        defer { while let notification = PQnotifies(handle) { PQfreemem(notification) } }
        return try rows(afterSending: status, until: deadline)
    }

    private func rows(afterSending status: Int32, until deadline: ContinuousClock.Instant) throws(SQLError)
        -> [Row]
    {
        guard status == 1 else { throw loss }
        while case let unsent = PQflush(handle), unsent != 0 {
            guard unsent > 0 else { throw loss }
            guard try wait(for: POLLIN | POLLOUT, until: deadline) else { throw .timedOut }
        }
        var (rows, failure) = ([Row](), SQLError?.none)
        while true {
            while PQisBusy(handle) == 1 {
                guard try wait(for: POLLIN, until: deadline) else { throw .tooSlow }
            }
            guard let result = PQgetResult(handle) else { break }
            defer { PQclear(result) }
            if PQresultStatus(result) == PGRES_FATAL_ERROR { failure = failure ?? error(in: result) }
            let columns = 0..<PQnfields(result)
            rows = Row.all(
                (0..<PQntuples(result)).map { row in columns.map { SQLValue(result, row: row, column: $0) } },
                named: columns.map { String(cString: PQfname(result, $0)) })
        }
        if let failure { throw failure }
        return rows
    }

    /// Takes in what has come, and returns `false` at the deadline.
    private func wait(for events: Int32, until deadline: ContinuousClock.Instant) throws(SQLError) -> Bool {
        var request = pollfd(fd: PQsocket(handle), events: Int16(events), revents: 0)
        guard request.fd >= 0 else { throw loss }
        guard poll(&request, 1, Int32(clamping: (deadline - .now).milliseconds)) != 0 else { return false }
        guard PQconsumeInput(handle) == 1 else { throw loss }
        return true
    }

    /// libpq gives a line for each host that it has tried, and indents its hints.
    private var loss: SQLError {
        let lines = String(cString: PQerrorMessage(handle)).split(separator: "\n").filter { $0.first != "\t" }
        return SQLError(.unavailable, lines.prefix(8).joined(separator: "; "))
    }

    private func error(in result: OpaquePointer) -> SQLError {
        func field(_ letter: Unicode.Scalar) -> String? {
            PQresultErrorField(result, Int32(letter.value)).map { String(cString: $0) }
        }
        guard let code = field("C"), let message = field("M") else { return loss }
        // A deadlock, a failure to serialize, or a row that another has just inserted.
        if ["40P01", "40001", "23505"].contains(code) { return SQLError(.conflict, message) }
        // No permission, or no such table.
        if ["42501", "42P01"].contains(code) { return SQLError(.refused, message) }
        if code == "57014" { return SQLError(.slow, message) }
        if code == "55P03" { return SQLError(.locked, message) }
        // The connection, a transaction's time or a server that is now a standby, resources, locks, the operator, the system.
        return SQLError(
            ["08", "25", "53", "55", "57", "58"].contains(code.prefix(2)) ? .unavailable : .failed, message)
    }
}
