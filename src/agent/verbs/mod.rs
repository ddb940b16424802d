//! RDMA through the host's own libibverbs.
//!
//! The static agent can't load a library, so a dynamically linked helper does, and lives as long as
//! the agent. The helper has no network socket: the agent passes it one end of a socket pair for
//! each probe, and tells it where the peer's queue pairs are.

mod connection;
mod failure;
pub mod helper;
mod process;
pub(super) mod protocol;
mod sys;
mod transfer;

pub(super) use self::process::{HelperProcess, Session};
