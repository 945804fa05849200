import Foundation

/// A value behind a mutex. Copies share the value.
///
/// This is a pthread mutex because Thread Sanitizer cannot follow `Synchronization.Mutex` on Linux.
@usableFromInline
package struct Locked<Value>: @unchecked Sendable {
    /// One allocation has both, at fixed addresses, and the value is reached only under the mutex.
    @usableFromInline
    final class Storage: ManagedBuffer<Value, pthread_mutex_t> {
        @inlinable
        deinit {
            _ = withUnsafeMutablePointerToElements { pthread_mutex_destroy($0) }
        }
    }

    @usableFromInline let storage: ManagedBuffer<Value, pthread_mutex_t>

    @inlinable
    package init(_ initial: Value) {
        storage = Storage.create(minimumCapacity: 1) { _ in initial }
        _ = storage.withUnsafeMutablePointerToElements { pthread_mutex_init($0, nil) }
    }

    @inlinable
    package func withLock<Result>(_ body: (inout Value) throws -> Result) rethrows -> Result {
        try storage.withUnsafeMutablePointers { value, mutex in
            pthread_mutex_lock(mutex)
            defer { pthread_mutex_unlock(mutex) }
            return try body(&value.pointee)
        }
    }
}
