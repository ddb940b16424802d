//! The views: each fills the room between the header and the help line.

mod help;
mod host;
mod log;
mod map;
mod page;
mod pair;
mod verdict;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::layout::MapLayout;
use super::scene::Scene;
use super::state::View;

/// Draws the open view. Gives the lines that it has scrolled by, which stop at its end.
pub fn draw(scene: &Scene, layout: &MapLayout, area: Rect, buffer: &mut Buffer) -> usize {
    match scene.state.view {
        View::Map => map::draw(scene, layout, buffer),
        View::Pair(rail, pair) => pair::draw(scene, rail, pair, area, buffer),
        View::Host(host) => return host::draw(scene, host, area, buffer),
        View::Verdict => return verdict::draw(scene, area, buffer),
        View::Log => return log::draw(scene, area, buffer),
        View::Help => return help::draw(scene, area, buffer),
    }
    0
}
