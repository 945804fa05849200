import Foundation
import WarrenAMQP
import WarrenSupport

/// A RabbitMQ broker or cluster. Its description leaves the password out.
public struct Broker: Sendable, CustomStringConvertible {
    package let transport: any Transport
    package let runtime: any Runtime
    /// For the commands that an administrator is told to run.
    private(set) var login = (user: "guest", virtualHost: "/")
    /// Its virtual host. An embedded broker has its description here, and a test's broker has `nil`.
    package private(set) var virtualHost: String?
    /// Its host, if the URL names only one.
    package private(set) var server: BrokerAddress.Host?
    /// The broker's URL without its password.
    public let description: String

    /// Reads a URL such as `amqps://user:password@host1,host2/vhost?heartbeat=10`. It does not connect.
    ///
    /// The first line of `passwordFile` takes the place of the URL's password. It is read again for each connection.
    public init(url: String, passwordFile: String? = nil) throws(WarrenError) {
        try self.init(url: url, named: "the broker URL", passwordFile: passwordFile)
    }

    /// Reads `WARREN_URL` or `AMQP_URL`, and `WARREN_PASSWORD_FILE`. With no URL, it is guest at localhost.
    public static func fromEnvironment() throws(WarrenError) -> Broker {
        try Broker(from: SettingSource())
    }

    package init(from source: SettingSource) throws(WarrenError) {
        let url = source["url"] ?? source.variable("AMQP_URL")
        try self.init(
            url: url?.text ?? "amqp://localhost", named: url?.origin ?? "the broker URL",
            passwordFile: source["password-file"]?.text)
    }

    package init(transport: any Transport, runtime: any Runtime, description: String) {
        self.transport = transport
        self.runtime = runtime
        self.description = description
    }

    package static let embeddedPrefix = "the embedded broker"

    /// Whether it is embedded or a test's, so that no other process can use it.
    package var isInProcess: Bool { !(transport is AMQPTransport) }

    /// A broker inside this process. `place` tells it from others.
    package init(embedding transport: any Transport, at place: String) {
        self.init(
            transport: transport, runtime: SystemRuntime(), description: "\(Self.embeddedPrefix) of \(place)")
        virtualHost = description
    }

    private init(url: String, named origin: String, passwordFile: String?) throws(WarrenError) {
        let address: BrokerAddress
        do {
            address = try BrokerAddress(url: url)
        } catch {
            throw WarrenError(.invalidSetting, "\(origin) is not valid: \(error.reason)")
        }
        let file = try passwordFile.map { path throws(WarrenError) in
            try SecretFile(path, called: "a password")
        }
        self.init(
            transport: AMQPTransport(address) { file?.current }, runtime: SystemRuntime(),
            description: address.description)
        (login, virtualHost) = ((address.user, address.virtualHost), address.virtualHost)
        server = address.hosts.count == 1 ? address.hosts.first : nil
    }
}

extension Broker {
    /// A command for the broker's administrator, on this virtual host.
    func rabbitmqctl(_ action: String, _ words: String...) -> String {
        (["rabbitmqctl", action, "-p", login.virtualHost] + words).map(\.shellQuoted).joined(separator: " ")
    }
}
