//! How the hosts are connected.

pub mod rails;
pub mod read;
pub mod switches;
pub mod wiring;
