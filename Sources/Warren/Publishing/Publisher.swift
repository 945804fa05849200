import Foundation
import WarrenSupport

/// Puts jobs in queues. A publish returns once the broker has confirmed the job, or a store has committed it.
///
/// Share one publisher: it connects when first used, reconnects by itself, and sends the jobs of all its
/// callers without waiting for one confirmation before the next job.
public final class Publisher: Sendable {
    let settings: PublisherSettings
    let monitor = Monitor()
    let replies: ReplyQueue
    /// Calls have a connection of their own, so that a publisher which makes none needs no queue for replies.
    let caller: ConfirmingPublisher
    private let sender: ConfirmingPublisher
    let store: StoreClient?

    /// Creates a publisher. It does not connect yet.
    public init(_ settings: PublisherSettings) {
        let name = "warren publisher \(ThisProcess.id)"
        (self.settings, replies) = (settings, ReplyQueue(broker: settings.broker, format: settings.format))
        sender = ConfirmingPublisher(broker: settings.broker, name: name, log: settings.log, monitor: monitor)
        caller = ConfirmingPublisher(
            broker: settings.broker, name: name + " (calls)", log: settings.log, monitor: monitor,
            replies: replies)
        store = settings.store?.engine.makeClient(
            BrokerLink(
                broker: settings.broker, publisher: sender, declares: settings.declares,
                format: settings.givenFormat, log: settings.log,
                monitor: monitor))
    }

    deinit {
        monitor.end()
        for sender in [sender, caller] { sender.runtime.spawn { await sender.close(timeout: .seconds(1)) } }
    }

    /// Publishes a job or a ``Message``, and returns its handle.
    ///
    /// - Parameters:
    ///   - job: What to publish. Each option that is given replaces a message's own.
    ///   - queue: Its queue, if not that of its type.
    ///   - id: Its id, if not a new UUID. Use the same one when you repeat a publish.
    ///   - when: When it becomes ready.
    ///   - priority: Whether it goes ahead of others.
    ///   - expiresAt: The time from which no run of it begins.
    ///   - key: Whose job it is, for the limits on each key. This and the rest need a store.
    ///   - unique: What makes it the only one of its kind.
    ///   - group: The group that it joins.
    ///   - after: The jobs that it waits for.
    @discardableResult
    public func publish<Payload: JobPayload>(
        _ job: Payload, to queue: String? = nil, id: String? = nil, when: StartTime = .now,
        priority: JobPriority = .normal, expiresAt: Date? = nil, key: String? = nil,
        unique: Uniqueness? = nil, group: String? = nil, after: Prerequisite? = nil
    ) async throws(WarrenError) -> JobHandle<Payload> {
        let queue = try Payload.queue(given: queue)
        let options = JobOptions(
            id: id, when: when, priority: priority, expiresAt: expiresAt, key: key, unique: unique,
            group: group, after: after)
        let receipt = try await send(encode(job), to: queue, options)
        var handle = try JobHandle<Payload>(id: receipt.id, in: queue, self)
        handle.isDuplicate = receipt.isDuplicate
        return handle
    }

    /// Publishes jobs or messages in order, reading ahead only a little, on the caller's actor. It stops at the first
    /// failure, which says how far it got.
    ///
    /// Each gets the options. It keeps no handles, so follow a batch by its group, which even an empty one makes.
    public func publish<Payload: JobPayload>(
        contentsOf jobs: some Sequence<Payload>, to queue: String? = nil, when: StartTime = .now,
        priority: JobPriority = .normal, expiresAt: Date? = nil, key: String? = nil,
        group: String? = nil, after: Prerequisite? = nil, isolation: isolated (any Actor)? = #isolation
    ) async throws(WarrenError) {
        let options = JobOptions(
            when: when, priority: priority, expiresAt: expiresAt, key: key, group: group, after: after)
        try await publish(jobs, to: Payload.queue(given: queue), options)
    }

    /// The publisher's metrics as they stand.
    public var metrics: [Metric] {
        monitor.totals(Metric.ofPublisher)
    }

    /// The publisher's events from now until it is closed. Each call gives a stream of its own, which keeps
    /// the newest 65,536 events if its reader falls behind.
    public func events() -> AsyncStream<Event> {
        monitor.events()
    }

    /// Waits for the publishes under way, then disconnects. Calls that still wait throw, as do later publishes.
    public func close() async {
        await store?.intake.drain(timeout: settings.confirmTimeout)
        // What the store has, a relay sends if this cannot.
        for sender in store?.intake.isSending == true ? [caller] : [sender, caller] { await sender.drain() }
        await closeNow()
    }

    func closeNow() async {
        store?.intake.close()
        for sender in [sender, caller] { await sender.close(timeout: .seconds(1)) }
        monitor.end()
    }

    /// For new jobs of one queue.
    package func makeStream(to queue: String) async throws(WarrenError) -> PublishStream {
        PublishStream(publisher: try await intake(for: queue) ?? sender, timeout: settings.confirmTimeout)
    }

    /// For copies of messages, which go straight to the broker.
    func makeStream() -> PublishStream {
        PublishStream(publisher: sender, timeout: settings.confirmTimeout)
    }

    /// A batch with no jobs has no member to make its group.
    package func makeGroup(_ id: String, in queue: String) async throws(WarrenError) {
        if let flaw = Placement(group: id).flaw {
            throw WarrenError(.invalidMessage, "cannot publish the job: \(flaw)")
        }
        guard let intake = try await intake(for: queue) else {
            throw WarrenError(.invalidSetting, Placement.refusal(byUntracked: queue))
        }
        try await intake.makeGroup(id)
    }

    /// The store's intake, if the store tracks the queue.
    func intake(for queue: String) async throws(WarrenError) -> (any StoreIntake)? {
        guard let intake = store?.intake else { return nil }
        do {
            try QueueLayout.validate(queue)
            return try await intake.tracks(queue, timeout: settings.confirmTimeout) ? intake : nil
        } catch {
            throw error.endingPublish()
        }
    }

    package func prepare(_ message: Message, to queue: String, when: StartTime) throws(WarrenError)
        -> OutgoingMessage
    {
        var outgoing = try OutgoingMessage(
            settings.format.pack(named(message)), to: settings.layout(of: queue), when: when,
            at: settings.broker.runtime.date)
        outgoing.mayRepeat = settings.repeatsJobs
        return outgoing
    }

    func encode(_ job: some JobPayload) throws(WarrenError) -> Message {
        do {
            return try job.message(coder: settings.coder, encoder: settings.format.encoder)
        } catch {
            throw error.endingPublish()
        }
    }

    /// Sends one message through the middleware. `direct` takes it if its queue is not tracked.
    package func send(
        _ message: Message, to queue: String, _ options: JobOptions, by direct: ConfirmingPublisher? = nil,
        timeout: Duration? = nil
    ) async throws(WarrenError) -> PublishReceipt {
        var original: String?
        let message = named(try options.applied(to: message, at: settings.broker.runtime.date))
        let id = try await settings.middleware.run(message, to: queue) { message throws(WarrenError) in
            let outgoing = try prepare(message, to: queue, when: options.when)
            let target: any PublishTarget = try await intake(for: queue) ?? direct ?? sender
            original = try await target.send(outgoing, timeout: timeout ?? settings.confirmTimeout)
        }
        return PublishReceipt(id: original ?? id, isDuplicate: original != nil)
    }

    /// Sends messages in order, once it has checked them all. No middleware runs.
    package func send(all jobs: [(Message, JobOptions)], to queue: String, timeout: Duration?)
        async throws(WarrenError) -> [PublishReceipt]
    {
        let messages = try jobs.map { message, options throws(WarrenError) in
            try prepare(
                options.applied(to: message, at: settings.broker.runtime.date), to: queue, when: options.when)
        }
        let target: any PublishTarget = try await intake(for: queue) ?? sender
        let answers = Awaitable([Int: (error: WarrenError?, original: String?)](), runtime: target.runtime)
        for (index, message) in messages.enumerated() {
            _ = target.add(message, timeout: timeout ?? settings.confirmTimeout) { error, original in
                answers.update { $0[index] = (error, original) }
            }
        }
        await answers.waitIgnoringCancellation { $0.count == messages.count }
        let all = answers.read { $0 }.sorted { $0.key < $1.key }.map(\.value)
        if let index = all.firstIndex(where: { $0.error != nil }), let cause = all[index].error {
            let confirmed = all.count { $0.error == nil }
            var error = WarrenError(
                cause.code, "job \(index + 1): \(cause.reason)",
                mayHaveBeenStored: confirmed > 0 || all.contains { $0.error?.mayHaveBeenStored == true })
            (error.firstUnconfirmed, error.confirmedCount) = (index, confirmed)
            throw error
        }
        return zip(messages, all).map {
            PublishReceipt(id: $1.original ?? $0.envelope.messageID ?? "", isDuplicate: $1.original != nil)
        }
    }

    /// Gives a message that has no id the kind that suits a store.
    private func named(_ message: Message) -> Message {
        guard store != nil, message.id == nil else { return message }
        var message = message
        message.id = JobID.make(at: settings.broker.runtime.date)
        return message
    }

    private func publish(
        _ items: some Sequence<some JobPayload>, to queue: String, _ options: JobOptions,
        isolation: isolated (any Actor)? = #isolation
    ) async throws(WarrenError) {
        let (stream, when) = (try await makeStream(to: queue), options.when)
        await withDiscardingTaskGroup { tasks in
            // Naming it keeps the closure on the caller's actor, to which a lazy sequence's closure can belong.
            _ = isolation
            do throws(WarrenError) {
                for item in items {
                    let message = try options.applied(
                        to: item.message(coder: settings.coder, encoder: settings.format.encoder),
                        at: settings.broker.runtime.date)
                    if settings.middleware.isEmpty {
                        _ = await stream.add(try prepare(message, to: queue, when: when))
                    } else {
                        await add(message, to: stream, queue: queue, when: when, in: &tasks)
                    }
                    if stream.hasFailed { break }
                }
            } catch {
                stream.stop(error)
            }
        }
        try await stream.finish()
        if let group = options.placement.group, stream.confirmedCount == 0 {
            try await makeGroup(group, in: queue)
        }
    }

    /// Middleware waits for its confirmation, so each message needs a task. This returns once the message
    /// has its place in the stream, which keeps the order and bounds the tasks.
    private func add(
        _ message: Message, to stream: PublishStream, queue: String, when: StartTime,
        in tasks: inout DiscardingTaskGroup, isolation: isolated (any Actor)? = #isolation
    ) async {
        let hasPlace = Awaitable(false, runtime: settings.broker.runtime)
        tasks.addTask { [self] in
            do throws(WarrenError) {
                _ = try await settings.middleware.run(named(message), to: queue) {
                    message throws(WarrenError) in
                    let answer = Promise<WarrenError?>(settings.broker.runtime)
                    let isAdded = await stream.add(
                        try prepare(message, to: queue, when: when), completion: { answer.fulfill($0) })
                    hasPlace.update { $0 = true }
                    guard isAdded else { throw ConfirmingPublisher.cancelled.endingPublish() }
                    if let error = await answer.value(onCancel: { stream.withdraw(includingSent: true) }) {
                        throw error
                    }
                }
            } catch {
                stream.stop(error)
            }
            hasPlace.update { $0 = true }
        }
        if await !hasPlace.wait(until: { $0 }) { stream.stop(ConfirmingPublisher.cancelled) }
    }
}
