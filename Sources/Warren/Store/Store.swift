/// A database in which Warren remembers jobs. `WarrenStore` opens one; give it to each worker's and publisher's settings.
///
/// Share one store in a process: it keeps a few connections. Its description leaves the password out.
public final class Store: Sendable, CustomStringConvertible {
    package let engine: any StoreEngine

    package init(engine: any StoreEngine) {
        self.engine = engine
    }

    /// Where the store is.
    public var description: String { engine.description }

    /// Creates the store's tables or brings them up to date, as the first worker or publisher to use it would.
    public func migrate() async throws(WarrenError) {
        _ = try await engine.migrate()
    }

    /// For settings that are read where `WarrenStore` is not imported. Going on without the store would strand its jobs.
    static func refuseVariable(in source: SettingSource) throws(WarrenError) {
        guard let url = source["store"] else { return }
        throw WarrenError(
            .invalidSetting,
            "\(url.origin) is set; to use that store, import WarrenStore where the settings are read")
    }
}
