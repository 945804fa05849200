/// What the executor needs of the queue in which a job has its slot.
///
/// A job is waiting, then running unless it is withdrawn, and then settling. Several threads can try the same
/// step, and only one of them is answered with `true`.
protocol SlotHolder: AnyObject, Sendable {
    /// How many jobs can be here together now, which is 0 if no more will start, and the most that the limit allows.
    var limits: (room: Int, highest: Int) { get }

    func isWaiting(_ job: JobOperation) -> Bool
    /// Whether the waiting job may run.
    func start(_ job: JobOperation) -> Bool
    /// Whether the job was waiting. If so it never starts, and the caller settles it.
    func withdraw(_ job: JobOperation) -> Bool
    /// Whether the job was running. If so the caller settles it.
    func finish(_ job: JobOperation) -> Bool
    /// Whether the job still runs. If so it counts as stuck until it finishes.
    func markStuck(_ job: JobOperation) -> Bool
    /// Whether the channel that delivered the job is still open.
    func canSettle(_ job: JobOperation) -> Bool
    /// Calls `work` where the queue's operations start, since it leads to a handler's code.
    func dispatch(_ work: @escaping @Sendable () -> Void)
    /// Takes no jobs for a while, because of one that this worker cannot run.
    func halt(over job: JobOperation, because reason: String)
    /// Frees the slot, and acknowledges the message or sends it back.
    func settle(_ job: JobOperation, as settlement: Settlement)
}
