//! The parts that views are made of.

pub mod cursor_line;
pub mod footer;
pub mod header;
pub mod heatmap;
pub mod labels;
pub mod legend;
pub mod notices;
pub mod power;
