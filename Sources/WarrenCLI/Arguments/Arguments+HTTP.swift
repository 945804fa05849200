import WarrenHTTP

extension Arguments {
    var httpAddress: HTTPAddress? { settings["http"].map { HTTPAddress($0.text) } }
}
