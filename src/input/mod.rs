//! Parses user input (files, YAML, quantities and baselines), and describes the errors in it.

mod bad_input;
pub mod baseline;
pub mod file;
pub mod old_report;
pub mod quantity;
mod run_figures;
pub mod yaml;

pub use self::bad_input::{BadInput, nearest, quoted};
