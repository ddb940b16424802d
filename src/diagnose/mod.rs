//! From what is known of the cluster to findings, and the retests that would settle them.

pub mod ports;
pub mod power;
