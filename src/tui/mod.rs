//! The live screen.
//!
//! [`session`] is the loop, and with [`terminal`] does all the I/O. It hands keys to a [`Screen`],
//! which keeps what the user is looking at. Each file in `view/` and `panel/` is a function from a
//! borrowed view context to the cells of a buffer.

mod axis;
mod chart;
mod context;
mod flag_hints;
mod grid;
mod host_order;
mod host_table;
mod input;
mod keys;
mod layout;
mod names;
mod next_finding;
mod panel;
mod screen;
pub mod session;
mod state;
pub mod terminal;
#[cfg(test)]
mod tests;
mod text_fit;
pub mod theme;
mod tiling;
mod tour;
mod view;

pub use self::context::{Playback, Snapshot};
pub use self::input::UserRequest;
pub use self::screen::{DisplayMode, Screen};
