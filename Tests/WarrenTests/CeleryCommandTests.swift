import Foundation
import Testing

@testable import Warren

struct CeleryCommandTests {
    private func read(_ json: String) -> CeleryCommand? {
        CeleryCommand(Data(json.utf8), node: "me", answers: "own.")
    }

    @Test(arguments: [#"["a","b"]"#, #"{"a":[1,"a"],"b":[2,"b"]}"#, #"["a",null,"","b"]"#])
    func anAnswerHasAListOrAnObject(ids: String) {
        #expect(read(#"{"celery@host":{"revoked":\#(ids),"clock":3}}"#)?.revoked == ["a", "b"])
    }

    @Test(arguments: [
        ("reply.celery.pidbox", "any", true), ("", "own.1", true), ("", "payments", false),
        ("events", "own.1", false),
    ])
    func aGreetingIsAnsweredOnlyWhereWorkersListen(exchange: String, key: String, isAnswered: Bool) {
        let greeting = read(
            #"{"method":"hello","arguments":{"from_node":"you"},"ticket":"t","reply_to":{"exchange":"\#(exchange)","routing_key":"\#(key)"}}"#
        )
        #expect((greeting?.caller != nil) == isAnswered)
    }

    @Test func onlyTheLatestIdsAreKept() {
        let (revoked, most) = (RevokedTasks(), RevokedTasks.most)
        for start in stride(from: 0, to: most * 3, by: most / 2) {
            revoked.add((start..<start + most / 2).map(String.init))
        }
        #expect(revoked.all == (most * 2..<most * 3).map(String.init))
        #expect(revoked.contains("\(most * 2)") && !revoked.contains("\(most * 2 - 1)"))
    }
}
