//! How the hosts are connected.

pub mod rails;
