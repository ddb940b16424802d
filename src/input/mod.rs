//! What users write: files, YAML, quantities and baselines, and the errors in them.

mod bad_input;
pub mod baseline;
pub mod file;
pub mod quantity;
pub mod yaml;

pub use self::bad_input::{BadInput, nearest, quoted};
