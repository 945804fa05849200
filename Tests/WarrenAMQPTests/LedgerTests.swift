import TestSupport
import Testing

@testable import WarrenAMQP

struct AckLedgerTests {
    @Test func coalescesOnlyUpToTheFirstUnfinishedJob() {
        var ledger = AckLedger()
        for tag: UInt64 in 1...6 { ledger.delivered(tag) }
        for tag: UInt64 in [2, 1, 5, 3] { ledger.ack(tag) }
        #expect(ledger.takeAcks() == [.init(tag: 3, multiple: true), .init(tag: 5, multiple: false)])
        for tag: UInt64 in [6, 4] { ledger.ack(tag) }
        #expect(ledger.takeAcks() == [.init(tag: 6, multiple: true)])
    }

    @Test(arguments: 0..<50) func theBrokerSeesExactlyTheFinishedJobsAcked(seed: Int) {
        var random = Seeded(seed)
        var ledger = AckLedger()
        var (unacked, running, last) = (Set<UInt64>(), [UInt64](), UInt64(0))
        for _ in 0..<300 {
            for _ in 0..<random.int(0...4) {
                last += 1
                ledger.delivered(last)
                unacked.insert(last)
                running.append(last)
            }
            for _ in 0..<min(random.int(0...4), running.count) {
                let tag = running.remove(at: random.chance(70) ? 0 : random.int(0...running.count - 1))
                if random.chance(10) {
                    let wasUnsettled = ledger.remove(tag)
                    #expect(wasUnsettled)
                    unacked.remove(tag)
                }
                for _ in 0..<random.int(1...2) { ledger.ack(tag) }
            }
            for ack in ledger.takeAcks() {
                #expect(unacked.remove(ack.tag) != nil, "an unknown tag closes the channel")
                if ack.multiple { unacked = unacked.filter { $0 > ack.tag } }
            }
            #expect(unacked == Set(running))
        }
    }
}

struct ConfirmLedgerTests {
    @Test(arguments: 0..<50) func eachPublishGetsItsOwnFateOnce(seed: Int) {
        var random = Seeded(seed)
        var ledger = ConfirmLedger()
        var expected: [Int: Receipt.Fate] = [:]
        var open: [Int] = []
        var receipts: [Receipt] = []
        for number in 1...200 {
            // Ids repeat, and whether a message is routed depends on its queue.
            let queue = random.pick(["there", "gone"])
            let identity = ConfirmLedger.Identity(
                exchange: "", routingKey: queue, messageID: "\(random.int(1...3))")
            ledger.published(token: -number, as: identity)
            open.append(number)
            if queue == "gone" {
                ledger.returned(identity)
                expected[-number] = .unroutable
            }
            while !open.isEmpty, number == 200 || random.chance(30) {
                let (confirmed, multiple, positive) = (
                    random.pick(open), random.chance(50), random.chance(80)
                )
                let covered = open.filter { multiple ? $0 <= confirmed : $0 == confirmed }
                for each in covered where expected[-each] == nil {
                    expected[-each] = positive ? .stored : .refused
                }
                open.removeAll(where: covered.contains)
                receipts += ledger.confirmed(UInt64(confirmed), multiple: multiple, positive: positive)
            }
        }
        #expect(receipts.count == 200)
        #expect(receipts.allSatisfy { expected[$0.token] == $0.fate })
    }

    @Test func ignoresWhatWasNeverPublished() {
        var ledger = ConfirmLedger()
        ledger.returned(.init(exchange: "", routingKey: "q", messageID: nil))
        #expect(ledger.confirmed(.max, multiple: true, positive: true).isEmpty)
        #expect(ledger.confirmed(0, multiple: true, positive: true).isEmpty)
    }
}
