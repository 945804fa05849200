/// The source of the modules that speak a long-lived program's protocol, without the last line feed.
package enum ProgramModule {
    package static var python: String { text(of: PackageResources.warren_py) }
    package static var node: String { text(of: PackageResources.warren_js) }

    private static func text(of bytes: [UInt8]) -> String {
        String(decoding: bytes.dropLast(), as: UTF8.self)
    }
}
