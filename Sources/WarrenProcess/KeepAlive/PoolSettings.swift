/// When to give up on a process of a long-lived program, and when to replace one.
package struct PoolSettings: Sendable {
    package var startTimeout = Duration.seconds(60)
    package var maxJobs: Int?
    package var maxMemory: Int?

    package init() {}
}
