import Foundation
import WarrenAMQP

// The end of a job's way: the copy, if it needs one, and then the ack.
extension QueueConsumer {
    func settle(_ job: JobOperation, _ disposition: Disposition) {
        // A suspect that came back unchanged would look as if it had crashed its worker.
        let disposition: Disposition =
            if disposition == .requeue, let trial = job.trial { .isolate(trial) } else { disposition }
        switch disposition {
        case .succeed, .discard, .requeue:
            update { conclude(job, disposition, &$0) }
        case .retry, .snooze, .deadLetter, .isolate:
            update { state in
                guard state.slots.canSettle(job) else { return conclude(job, disposition, &state) }
                state.copies[job] = Task { await publishCopy(of: job, disposition) }
            }
        }
    }

    private func conclude(_ job: JobOperation, _ disposition: Disposition, _ state: inout State) {
        // If the channel has closed, the broker has the message back already.
        let isOpen = state.slots.settle(job)
        monitor.emit(job.event(settledAs: isOpen ? disposition : .requeue))
        guard isOpen else { return }
        guard disposition != .requeue else { return job.channel.requeue(job.delivery.tag) }
        job.channel.ack(job.delivery.tag)
        state.hasUnflushedAcks = true
        if worker.stopsWhenEmpty, let delay = disposition.delay {
            state.awaitedRetries.lastDue = max(state.awaitedRetries.lastDue, clock.uptime + delay)
        }
    }

    /// Keeps trying, with the job in its slot, until the copy is confirmed or the job's channel closes.
    private func publishCopy(of job: JobOperation, _ disposition: Disposition) async {
        let parcel = copy(of: job, disposition)
        if worker.stopsWhenEmpty, parcel.route.delayLevel != nil {
            state.update { $0.awaitedRetries.ids.insert(job.id) }
        }
        var backoff = Backoff()
        var isStored = false
        while !isStored, !Task.isCancelled {
            do {
                // With a deadline, each try during an outage could leave one more copy behind.
                try await courier.send(parcel, timeout: .century)
                isStored = true
            } catch {
                if error.code == .cancelled { break }
                job.log(
                    .error, "Cannot store the job's copy, so it keeps its slot; trying again",
                    ["to": parcel.route.queue, "error": error.cause.description])
                await clock.sleep(for: backoff.next() + .seconds(1))
            }
        }
        if isStored { report(job, disposition) }
        update { state in
            state.copies[job] = nil
            conclude(job, isStored ? disposition : .requeue, &state)
        }
        if case .isolate = disposition, job.trial == nil { summons.update { $0 = true } }
    }

    private func copy(of job: JobOperation, _ disposition: Disposition) -> Parcel {
        var record = job.record
        record.suspicion = nil
        var queue = layout.name
        func noteFailure(_ error: String) {
            (record.attempts, record.error, record.failedAt, record.worker) = (
                job.attempt, error, clock.date, worker.id
            )
        }
        switch disposition {
        case .retry(_, let error):
            noteFailure(error)
        case .deadLetter(let error):
            noteFailure(error)
            queue = layout.dead
        case .isolate(let suspicion):
            record.suspicion = suspicion
            queue = layout.suspects
        case .succeed, .discard, .requeue, .snooze:
            break
        }
        return Parcel(
            job.delivery.envelope.copy(id: job.id, record: record), to: queue, of: layout, at: clock.date,
            after: disposition.delay ?? .zero)
    }

    private func report(_ job: JobOperation, _ disposition: Disposition) {
        let attempt = String(job.attempt)
        switch disposition {
        case .retry(let delay, let error):
            job.log(
                .warning, "The job failed and will be retried",
                ["attempt": attempt, "in": delay.text, "error": error.shortened(to: 500)])
        case .deadLetter(let error):
            job.log(
                .error, "The job failed and is now a dead letter",
                ["attempt": attempt, "error": error.shortened(to: 500)])
        case .snooze(let delay):
            job.log(.debug, "The job snoozes", ["for": delay.text])
        case .isolate where job.trial == nil:
            job.log(.warning, "The job keeps coming back unfinished, and will be tried alone")
        default:
            break
        }
    }
}

extension JobOperation {
    fileprivate func event(settledAs disposition: Disposition) -> Event {
        var event = event(.jobSettled)
        let (duration, knownName) = run.withLock { ($0.duration, $0.handler?.name) }
        (event.duration, event.jobName, event.isNameKnown) = (
            duration, knownName ?? jobName, knownName != nil
        )
        (event.isAcked, event.delay) = (disposition != .requeue, disposition.delay)
        switch disposition {
        case .succeed: event.outcome = .succeeded
        case .requeue, .isolate: event.outcome = .requeued
        case .snooze: event.outcome = .retried
        case .retry(_, let error): (event.outcome, event.reason) = (.retried, error)
        case .deadLetter(let error): (event.outcome, event.reason) = (.dead, error)
        case .discard(let reason): (event.outcome, event.reason) = (.discarded, reason)
        }
        event.reason = event.reason?.shortened(to: JobRecord.longestError)
        return event
    }
}
