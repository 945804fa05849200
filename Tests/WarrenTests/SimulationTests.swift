import TestSupport
import Testing

@testable import Warren
@testable import WarrenAMQP

/// Drives the worker's state machines against a model of RabbitMQ, with a network that delays both
/// directions, and checks the promises after every step.
private struct Simulation {
    final class Job: Hashable {
        let message: Int
        let tag: UInt64
        let channel: Int

        init(message: Int, tag: UInt64, channel: Int) {
            (self.message, self.tag, self.channel) = (message, tag, channel)
        }
        static func == (left: Job, right: Job) -> Bool {
            (left.message, left.tag, left.channel) == (right.message, right.tag, right.channel)
        }
        func hash(into hasher: inout Hasher) { hasher.combine(tag) }
    }

    enum ToBroker {
        case consume(Int, prefetch: Int)
        case cancel(Int)
        case ack(AckLedger.Ack)
        case requeue(UInt64)
    }

    enum ToWorker {
        case deliver(Job, consumer: Int)
        case consumeOK(Int)
        case cancelOK(Int)
    }

    var random: Seeded

    // The broker
    var ready: [Int]
    var dead: Set<Int> = []
    var delayed: [Int] = []
    var unacked: [UInt64: (message: Int, consumer: Int)] = [:]
    var windows: [Int: Int] = [:]
    var usedConsumers: Set<Int> = []
    var lastTag: UInt64 = 0
    var channel = 0

    var toBroker: [ToBroker] = []
    var toWorker: [ToWorker] = []

    // The worker
    var slots = Slots<Job>()
    var acks = AckLedger()
    var queued: [Job] = []
    var running: [Job] = []
    var copying: [(job: Job, disposition: Disposition)] = []

    // What the checks need
    let total: Int
    var succeeded: Set<Int> = []
    var failures: [Int: Int] = [:]
    var mayBeAcked: Set<Job> = []
    /// The highest limit under which a message that is still unacked may have been sent.
    var ceiling = 0

    init(seed: Int, messages: Int) {
        (random, total, ready) = (Seeded(seed), messages, Array(0..<messages))
        slots.window.isOpen = true
        resize(to: 4)
    }

    mutating func step(withFaults: Bool) {
        switch random.int(withFaults ? 0...99 : 0...89) {
        case 0..<18: brokerReads()
        case 18..<36: brokerDelivers()
        case 36..<54: workerReads()
        case 54..<66: startJob()
        case 66..<78: finishJob()
        case 78..<82: confirmCopy()
        case 82..<84: if !delayed.isEmpty { ready.append(delayed.removeFirst()) }
        case 84..<90: flushAcks()
        case 90..<94: resize(to: random.pick([0, 1, 2, 4, 12]))
        case 94..<96: adjust { $0.isSuspended = !$0.isSuspended && $0.limit > 2 }
        case 96..<97: adjust { $0.holds = $0.limit == 4 ? 1 - $0.holds : 0 }
        case 97..<99: if !queued.isEmpty { withdraw(random.pick(queued)) }
        default: disconnect()
        }
        sendStep()
        check()
    }

    // MARK: The broker

    mutating func brokerReads() {
        guard !toBroker.isEmpty else { return }
        switch toBroker.removeFirst() {
        case .consume(let consumer, let prefetch):
            #expect(usedConsumers.insert(consumer).inserted && prefetch > 0)
            windows[consumer] = prefetch
            toWorker.append(.consumeOK(consumer))
        case .cancel(let consumer):
            windows[consumer] = nil
            toWorker.append(.cancelOK(consumer))
        case .ack(let ack):
            #expect(unacked[ack.tag] != nil, "settled twice, or on another channel")
            for (tag, held) in unacked where tag == ack.tag || (ack.multiple && tag < ack.tag) {
                #expect(
                    mayBeAcked.contains(Job(message: held.message, tag: tag, channel: channel)), "acked early"
                )
                unacked[tag] = nil
            }
        case .requeue(let tag):
            #expect(unacked[tag] != nil, "settled twice, or on another channel")
            if let held = unacked.removeValue(forKey: tag) { ready.insert(held.message, at: 0) }
        }
    }

    mutating func brokerDelivers() {
        let hungry = windows.filter { consumer, window in
            unacked.values.count { $0.consumer == consumer } < window
        }
        guard !ready.isEmpty, !hungry.isEmpty else { return }
        let (consumer, message) = (random.pick(hungry.keys.sorted()), ready.removeFirst())
        lastTag += 1
        unacked[lastTag] = (message, consumer)
        toWorker.append(.deliver(Job(message: message, tag: lastTag, channel: channel), consumer: consumer))
        #expect(unacked.count <= ceiling, "more unacked than the limit")
    }

    mutating func disconnect() {
        ready = unacked.values.map(\.message).sorted() + ready
        (unacked, windows, toBroker, toWorker, acks, lastTag) = ([:], [:], [], [], AckLedger(), 0)
        channel += 1
        for job in slots.channelClosed().sorted(by: { $0.tag < $1.tag }) { withdraw(job) }
        slots.window.isOpen = true
    }

    // MARK: The worker, as QueueConsumer drives it

    mutating func workerReads() {
        guard !toWorker.isEmpty else { return }
        switch toWorker.removeFirst() {
        case .consumeOK(let consumer): slots.window.started(consumer)
        case .cancelOK(let consumer): slots.window.ended(consumer)
        case .deliver(let job, let consumer):
            acks.delivered(job.tag)
            slots.delivered(job, to: consumer)
            if slots.startsJobs { queued.append(job) } else { withdraw(job) }
        }
    }

    mutating func startJob() {
        // The operation queue can release a job that the new limit has no room for.
        guard !queued.isEmpty, running.count < slots.limit || random.chance(5) else { return }
        let job = queued.removeFirst()
        guard slots.start(job) else { return withdraw(job) }
        #expect(running.count < slots.limit && !slots.isSuspended && job.channel == channel)
        running.append(job)
    }

    mutating func finishJob() {
        guard !running.isEmpty else { return }
        let job = running.remove(at: random.int(0...running.count - 1))
        let (wasRunning, finishesTwice) = (slots.finish(job), slots.finish(job))
        #expect(wasRunning && !finishesTwice)
        let outcome = random.pick([.succeeded, .succeeded, .interrupted, Outcome.failed("no", nil)])
        let disposition = Disposition(
            outcome, attempt: failures[job.message, default: 0] + 1, policy: RetryPolicy(attempts: 2)
        ) { 0 }
        if disposition == .succeed { succeeded.insert(job.message) }
        if disposition == .succeed || disposition == .requeue {
            settle(job, disposition)
        } else {
            copying.append((job, disposition))
        }
    }

    mutating func confirmCopy() {
        guard !copying.isEmpty else { return }
        let (job, disposition) = copying.removeFirst()
        guard slots.canSettle(job) else { return settle(job, .requeue) }
        failures[job.message, default: 0] += 1
        if case .deadLetter = disposition { dead.insert(job.message) } else { delayed.append(job.message) }
        settle(job, disposition)
    }

    mutating func settle(_ job: Job, _ disposition: Disposition) {
        guard slots.settle(job) else { return }
        #expect(job.channel == channel)
        if disposition != .requeue {
            mayBeAcked.insert(job)
            acks.ack(job.tag)
        } else if acks.remove(job.tag) {
            toBroker.append(.requeue(job.tag))
        }
    }

    mutating func withdraw(_ job: Job) {
        if slots.withdraw(job) { settle(job, .requeue) }
    }

    mutating func resize(to limit: Int) {
        ceiling = max(ceiling, limit)
        adjust { $0.limit = limit }
    }

    mutating func adjust(_ change: (inout Slots<Job>) -> Void) {
        change(&slots)
        if !slots.startsJobs { for job in slots.waiting.sorted(by: { $0.tag < $1.tag }) { withdraw(job) } }
        sendStep()
    }

    mutating func flushAcks() {
        toBroker += acks.takeAcks().map(ToBroker.ack)
    }

    mutating func sendStep() {
        guard let step = slots.nextStep() else { return }
        flushAcks()
        switch step {
        case .consume(let consumer, let prefetch):
            #expect(slots.window.committed == slots.limit)
            toBroker.append(.consume(consumer, prefetch: prefetch))
        case .cancel(let consumers):
            toBroker += consumers.map(ToBroker.cancel)
        }
    }

    // MARK: The promises

    mutating func check() {
        let stored = Set(ready + delayed + unacked.values.map(\.message))
        #expect(stored.union(succeeded).union(dead).count == total, "a job vanished")
        #expect(slots.running == running.count)
        #expect(slots.heldCount <= ceiling)
        if slots.window.isSettled, slots.window.committed <= slots.limit, unacked.count <= slots.limit {
            ceiling = slots.limit
        }
    }
}

struct SimulationTests {
    @Test(arguments: 0..<40) func thePromisesHoldAtEveryStep(seed: Int) {
        var simulation = Simulation(seed: seed, messages: 60)
        for _ in 0..<1500 { simulation.step(withFaults: true) }

        // Left in peace, it finishes every job and gets all its slots back.
        simulation.resize(to: 5)
        simulation.adjust { ($0.isSuspended, $0.holds) = (false, 0) }
        for _ in 0..<20_000
        where !(simulation.ready + simulation.delayed).isEmpty || !simulation.unacked.isEmpty {
            simulation.step(withFaults: false)
        }
        for _ in 0..<300 { simulation.step(withFaults: false) }
        #expect(simulation.succeeded.union(simulation.dead).count == 60)
        #expect(simulation.windows.values.reduce(0, +) == 5)

        simulation.adjust { $0.isStopping = true }
        for _ in 0..<300 { simulation.step(withFaults: false) }
        #expect(simulation.slots.isDrained && simulation.windows.isEmpty)
    }

    @Test func aHigherLimitAddsAConsumerAndALowerOneStartsOver() {
        var window = PrefetchWindow()
        window.isOpen = true
        #expect(window.nextStep(toward: 4) == .consume(consumer: 1, prefetch: 4))
        window.started(1)
        #expect(window.nextStep(toward: 12) == .consume(consumer: 2, prefetch: 8))
        window.started(2)
        for _ in 0..<3 { window.delivered(to: 2) }
        #expect(window.nextStep(toward: 4) == .cancel(consumers: [1, 2]))
        window.ended(1)
        #expect(window.nextStep(toward: 4) == nil)
        window.ended(2)
        #expect(window.nextStep(toward: 4) == .consume(consumer: 3, prefetch: 1))
        window.settled(from: 2)
        window.settled(from: 2)
        window.started(3)
        #expect(window.nextStep(toward: 4) == .consume(consumer: 4, prefetch: 2))
    }
}
