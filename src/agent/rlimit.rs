//! The limit on locked memory, which RDMA's buffers and queues count against.

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};

use crate::units::Bytes;

/// Raises the soft limit to the hard one, for this process and those that it starts.
pub fn raise() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_MEMLOCK) {
        // If it fails, perftest may too, and its complaint then names the limit.
        let _ = setrlimit(Resource::RLIMIT_MEMLOCK, hard, hard);
    }
}

/// `None` if there is no limit.
pub fn memlock() -> Option<Bytes> {
    let (soft, _) = getrlimit(Resource::RLIMIT_MEMLOCK).ok()?;
    (soft != RLIM_INFINITY).then_some(Bytes(soft))
}
