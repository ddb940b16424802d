//! The cabling, for people, for Graphviz and for Slurm.

pub mod dot;
pub mod slurm;
pub mod summary;

/// Up to this many hosts are shown one by one.
const FEW_HOSTS: usize = 64;
