import Warren
import WarrenStore

extension Arguments {
    var store: Store? {
        get throws(WarrenError) {
            guard let url = settings["store"], !url.text.isEmpty else { return nil }
            return try Store(url)
        }
    }

    var session: Session {
        get throws(WarrenError) { Session(try publisherSettings) }
    }

    var publisherSettings: PublisherSettings {
        get throws(WarrenError) {
            var publisher = try PublisherSettings(from: settings)
            publisher.store = try store
            return publisher
        }
    }
}
