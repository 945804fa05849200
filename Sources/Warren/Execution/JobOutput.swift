import Foundation
import WarrenAMQP
import WarrenSupport

/// What a handler has left to be sent if it succeeds. It is a class so that other jobs need no room for it.
final class JobOutput {
    typealias FollowUp = (message: Message, layout: QueueLayout, when: StartTime)

    var followUps: [FollowUp] = []
    var followUpBytes = 0
    var reply: Message?
    /// Why the handler's value cannot be its reply.
    var replyFlaw: String?
    /// Whether a follow-up has this job's caller, and so replies in its place.
    var followUpReplies = false
    /// For the job's copy, if it does not succeed.
    var shareLimit: UInt16?
    var trace: TraceContext?
    var isTimeoutLifted = false

    /// Follow-ups wait in memory until their job has ended.
    static let most = (followUps: 100_000, bytes: 128 << 20)

    func discardMessages() {
        (followUps, followUpBytes, reply, replyFlaw, followUpReplies) = ([], 0, nil, nil, false)
    }
}

extension JobContext {
    /// Adds a follow-up, which is a job or a ``Message``. Nothing is sent unless this job succeeds, and this job is
    /// acknowledged only once its follow-ups are confirmed. The options are those of a ``Publisher``.
    ///
    /// The id comes from this job, and from how many follow-ups came before, so a repeated run gives the same.
    /// A message that has this job's `replyTo` and `correlationID` replies in its place.
    @discardableResult
    public func publish<Payload: JobPayload>(
        _ job: Payload, to queue: String? = nil, id: String? = nil, when: StartTime = .now,
        priority: JobPriority = .normal, expiresAt: Date? = nil, key: String? = nil,
        unique: Uniqueness? = nil, group: String? = nil, after: Prerequisite? = nil
    ) throws(WarrenError) -> JobHandle<Payload> {
        let (queue, own) = (try Payload.queue(given: queue), operation.queue)
        let message = try message(of: job, for: queue)
        let options = JobOptions(
            id: id, when: when, priority: priority, expiresAt: expiresAt, key: key, unique: unique,
            group: group, after: after)
        return JobHandle(
            followUp: try publish(message, to: queue, options), in: queue, of: own.jobs,
            format: own.layout.format)
    }

    func message(of job: some JobPayload, for queue: String) throws(WarrenError) -> Message {
        let own = operation.queue
        return try job.message(
            coder: queue == own.name ? own.settings.coder : nil, encoder: own.layout.format.encoder)
    }

    @discardableResult
    package func publish(_ message: Message, to queue: String, _ options: JobOptions) throws(WarrenError)
        -> String
    {
        let (layout, now) = (operation.queue.settings.layout(of: queue), operation.queue.runtime.date)
        var message = try prepared(options.applied(to: message, at: now), for: queue)
        let followUpReplies =
            message.replyTo != nil && message.replyTo == operation.metadata.replyAddress
            && message.correlationID == operation.delivery.envelope.correlationID
        // A caller that sent no correlation id knows its reply by the first job's id.
        if followUpReplies, message.correlationID == nil { message.correlationID = id }
        // Read now, since `changeOutput` holds the lock that the claim is behind.
        let isTracked = operation.claim != nil
        // An id is free again once its job is pruned, and its follow-ups may outlast that.
        let parent = operation.claim.map { String($0.uid) } ?? id
        return try operation.changeOutput { output throws(WarrenError) in
            let size = output.followUpBytes + message.body.count + message.envelope.headers.encodedSize
            guard output.followUps.count < JobOutput.most.followUps, size <= JobOutput.most.bytes else {
                throw WarrenError(
                    .invalidMessage,
                    "a job can have 100,000 follow-ups, of 128 MiB in all; fan out in two steps")
            }
            let id = message.id ?? JobID.derive(from: self.queue, parent, String(output.followUps.count))
            message.id = id
            message = try layout.format.pack(message)
            if try OutgoingMessage(message, to: layout, when: options.when, at: now).needsStore, !isTracked {
                throw WarrenError(.invalidSetting, Placement.refusal(byUntracked: self.queue))
            }
            output.followUps.append((message, layout, options.when))
            if followUpReplies { output.followUpReplies = true }
            output.followUpBytes = size
            return id
        }
    }

    /// A follow-up or a child, with this job's trace and what the worker's hooks add.
    func prepared(_ message: Message, for queue: String) throws(WarrenError) -> Message {
        var message = message
        trace.add(to: &message.envelope)
        for hook in operation.queue.worker.onPublish {
            do { try hook(&message, PublishContext(queue: queue)) } catch {
                throw error as? WarrenError ?? WarrenError(.middlewareFailed, "a hook threw: \(error)")
            }
        }
        return message
    }

    /// Sets the value that the job's caller gets, and its store keeps, if the job succeeds. The handler of a
    /// ``JobWithReply`` returns its value instead. A value that cannot be encoded is lost, and the job says so.
    public func reply(_ value: some Encodable) throws(WarrenError) {
        guard wantsReply else { return }
        switch Result(catching: { try operation.queue.layout.format.encoder.encode(value) }) {
        case .success(let body): try reply(body: body, contentType: "application/json")
        case .failure(let error): try loseReply(because: "cannot be encoded: \(error)")
        }
    }

    func reply<Reply>(returned value: Reply) throws(WarrenError) {
        if Reply.self != Void.self, let value = value as? any Encodable { try reply(value) }
    }

    /// Notes why the job has no reply. It still succeeds, since a retry would only do its work again.
    package func loseReply(because flaw: String) throws(WarrenError) {
        try operation.changeOutput { ($0.reply, $0.replyFlaw) = (nil, flaw) }
    }

    /// Sets the bytes that the job's caller gets if the job succeeds.
    public func reply(body: Data, contentType: String? = nil) throws(WarrenError) {
        var reply = Message(body: body)
        reply.contentType = contentType?.shortened(to: 200)
        guard body.count <= Envelope.largestReply else { return try loseReply(because: Envelope.oversize) }
        try operation.changeOutput { ($0.reply, $0.replyFlaw) = (reply, nil) }
    }

    /// The trace that the job's follow-ups and programs go on with: its message's, unless a tracer has set another.
    package var trace: TraceContext {
        get { operation.trace ?? TraceContext(of: operation.delivery.envelope) }
        nonmutating set { try? operation.changeOutput { $0.trace = newValue } }
    }

    package func liftTimeout() {
        try? operation.changeOutput { $0.isTimeoutLifted = true }
    }

    package var timeToCleanUp: Duration { operation.timeToCleanUp }
    package var isAppTask: Bool { operation.metadata.terms?.appTask != nil }
    package var isRevoked: Bool { operation.isRevoked }
    /// The signal with which Celery's `revoke` has asked to end the job.
    package var terminationSignal: String? {
        if case .revocation(let signal) = operation.cancelReason { signal } else { nil }
    }

    /// The most jobs that this run may share a process with, itself included.
    package var shareLimit: Int? { operation.metadata.record.shareLimit.map(Int.init) }

    package func setNextShareLimit(_ limit: Int) {
        try? operation.changeOutput { $0.shareLimit = UInt16(clamping: limit) }
    }

    /// Whether a caller, a store or a successor gets the job's result.
    package var wantsReply: Bool {
        operation.metadata.replyAddress != nil || operation.claim != nil
            || operation.queue.worker.onRun != nil
            || !operation.successors(given: nil).isEmpty
    }
}

extension JobOperation {
    /// The follow-ups that the message itself asks for.
    func successors(given result: Message?) -> [JobOutput.FollowUp] {
        guard metadata.usesResult else { return [] }
        return queue.format.successors(of: delivery.envelope, id: id, result: result, at: queue.runtime.date)
            .map { successor in
                var message = successor.message
                JobContext(self).trace.add(to: &message.envelope)
                return (message, queue.settings.layout(of: successor.queue ?? queue.name), .now)
            }
    }
}
