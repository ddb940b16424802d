//! The parts that views are made of.

pub mod cursor_line;
pub mod events;
pub mod footer;
pub mod graphs;
pub mod header;
pub mod headline;
pub mod heatmap;
pub mod labels;
pub mod legend;
pub mod metric_menu;
pub mod notices;
pub mod power;
mod power_group;
pub mod tile;
mod tile_figure;
