//! The process's resource limits.

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};

use crate::units::Bytes;

/// Raises the soft limit to the hard one, for this process and its children.
pub fn raise(resource: Resource) {
    if let Ok((_, hard)) = getrlimit(resource) {
        // If the limit stays low, whatever runs into it reports the error.
        let _ = setrlimit(resource, hard, hard);
    }
}

/// The limit on locked memory, which RDMA's buffers and queues count against; `None` if unlimited.
pub fn memlock() -> Option<Bytes> {
    let (soft, _) = getrlimit(Resource::RLIMIT_MEMLOCK).ok()?;
    (soft != RLIM_INFINITY).then_some(Bytes(soft))
}

/// The cause and the remedy, where the limit on locked memory is too low.
pub fn low_memlock(limit: Bytes) -> String {
    format!(
        "`ulimit -l` allows only {} KiB of locked memory: set memlock to unlimited in \
         /etc/security/limits.conf, or LimitMEMLOCK for slurmd",
        limit.0 / 1024
    )
}
