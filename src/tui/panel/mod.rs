//! The parts that views are made of.

pub mod footer;
pub mod header;
pub mod heatmap;
pub mod legend;
pub mod notices;
pub mod power;
pub mod readout;
pub mod rulers;
