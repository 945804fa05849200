import WarrenAMQP

extension JobOperation {
    /// Does the work in a task that begins on this thread, which is already one of Dispatch's, and saves a hop.
    func runNow(_ body: @escaping @Sendable (JobContext) async throws -> Void) {
        #if compiler(>=6.2)
        if #available(macOS 26, *) {
            Task.immediate { [self] in
                let end = adoptCurrentTask()
                do {
                    try await body(JobContext(self))
                    end(nil)
                } catch {
                    end(error)
                }
            }
            return
        }
        #endif
        run(task: { try await body(JobContext(self)) })
    }

    /// Has cancellation reach the current task, whose handle would come only at its first suspension.
    ///
    /// The task must call the result as it ends. That drops the unsafe reference, which is used only under its lock.
    private func adoptCurrentTask() -> ((any Error)?) -> Void {
        let task = Locked(withUnsafeCurrentTask { $0 })
        onCancel { task.withLock { $0?.cancel() } }
        return { error in
            task.withLock { $0 = nil }
            self.finish(with: error.map(Result.failure) ?? .success(()))
        }
    }
}
