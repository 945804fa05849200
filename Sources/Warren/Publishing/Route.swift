import Foundation
import WarrenAMQP

/// Where a publish goes, and so what must exist before it is sent.
struct Route: Hashable, Sendable {
    let layout: QueueLayout
    /// The job queue of `layout`, or one of its companions.
    let queue: String
    /// The level at which a delayed job enters the chain.
    var delayLevel: Int?
}

/// A message that is ready to be sent.
package struct Parcel: Sendable {
    private(set) var route: Route
    package private(set) var envelope: Envelope

    init(
        _ envelope: Envelope, to queue: String, of layout: QueueLayout, at now: Date,
        after delay: Duration = .zero
    ) {
        route = Route(layout: layout, queue: queue)
        self.envelope = envelope
        if queue != layout.dead {
            self.envelope.headers.entries.append(
                .init(JobRecord.readyAtHeader, .int(now.millisecondsSince1970 + delay.milliseconds)))
        }
        guard delay > .zero else { return }
        let levels = DelayChain.levels(for: delay)
        route.delayLevel = levels.first
        self.envelope.setPriorityAside()
        self.envelope.headers.entries += levels.map(DelayChain.header)
    }

    func publication(token: Int) -> Publication {
        Publication(
            token: token, exchange: route.delayLevel.map(DelayChain.name) ?? "", routingKey: route.queue,
            envelope: envelope)
    }
}
