import Warren

extension Worker {
    /// Runs the worker as `run(stopOnSignals:)` does, and meanwhile serves `/metrics`, `/healthz` and `/readyz`.
    ///
    /// With no address it serves nothing. The metrics of `publishers` are added to the worker's. It throws
    /// before it takes any job if it cannot listen.
    public func run(stopOnSignals: Bool = false, http address: HTTPAddress?, publishers: [Publisher] = [])
        async throws(WarrenError)
    {
        guard let address else { return try await run(stopOnSignals: stopOnSignals) }
        let listener = try Listener(address)
        settings.log(.info, "Serving /metrics, /healthz and /readyz", ["url": listener.url])
        try await HTTPServer.serving(on: listener) {
            .now(self.respond(to: $0, publishers: publishers))
        } while: { () async throws(WarrenError) in
            try await run(stopOnSignals: stopOnSignals)
        }
    }

    private func respond(to request: HTTPRequest, publishers: [Publisher]) -> HTTPResponse {
        func verdict(_ isGood: (QueueStatus) -> Bool, otherwise fault: String) -> HTTPResponse {
            let names = status.queues.filter { !isGood($0) }.map(\.name.printable)
            return names.isEmpty
                ? .text("ok") : .text("\(fault): \(names.joined(separator: ", "))", status: 503)
        }
        guard request.isReading else { return .text("use GET", status: 405, headers: ["Allow": "GET, HEAD"]) }
        switch request.path {
        case "/metrics": return .metrics(metrics + publishers.flatMap(\.metrics))
        case "/healthz": return verdict(\.isHealthy, otherwise: "too many stuck jobs")
        case "/readyz": return verdict(\.isReady, otherwise: "not consuming")
        default: return .text("this worker serves /metrics, /healthz and /readyz", status: 404)
        }
    }
}

extension HTTPResponse {
    static func metrics(_ metrics: [Metric]) -> HTTPResponse {
        HTTPResponse(
            type: "text/plain; version=0.0.4; charset=utf-8", body: Array(metrics.prometheusText.utf8))
    }
}
