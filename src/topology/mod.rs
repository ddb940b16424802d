//! How the hosts are connected.

pub mod rails;
pub mod switches;
