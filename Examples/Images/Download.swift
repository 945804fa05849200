import Foundation
import Warren

#if canImport(FoundationNetworking)
import FoundationNetworking
#endif

/// Fetches a URL. Its errors tell a worker whether another try can help.
final class Download: AsyncOperation<Data>, @unchecked Sendable {
    private let url: URL

    init(_ url: URL) {
        self.url = url
    }

    override func main() {
        let task = URLSession.shared.dataTask(with: url) { [self] data, response, error in
            let status = (response as? HTTPURLResponse)?.statusCode ?? 0
            let problem = "\(url.lastPathComponent) answered \(status)"
            switch status {
            case 200 where error == nil: finish(returning: data ?? Data())
            case 400..<500 where status != 408 && status != 429: finish(throwing: JobError.fail(problem))
            default: finish(throwing: error ?? Unavailable(description: problem))
            }
        }
        task.resume()
        onCancel { task.cancel() }
    }
}

/// Like any error but a `JobError`, it means a retry.
private struct Unavailable: Error, CustomStringConvertible {
    let description: String
}
