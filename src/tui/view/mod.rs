//! The views: each fills the room between the header and the help line.

mod fabric;
mod help;
mod host;
pub mod hosts;
mod log;
mod map;
mod pair;
mod text_panel;
mod verdict;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::context::ViewContext;
use super::layout::MapLayout;
use super::state::View;

/// Draws the open view. Gives the lines that it has scrolled by, which stop at its end.
pub fn draw(context: &ViewContext, layout: &MapLayout, area: Rect, buffer: &mut Buffer) -> usize {
    match context.state.view {
        View::Map => map::draw(context, layout, buffer),
        View::Fabric => fabric::draw(context, area, buffer),
        View::Hosts => hosts::draw(context, area, buffer),
        View::Pair(rail, pair) => pair::draw(context, rail, pair, area, buffer),
        View::Host(host) => return host::draw(context, host, area, buffer),
        View::Verdict => return verdict::draw(context, area, buffer),
        View::Log => return log::draw(context, area, buffer),
        View::Help => return help::draw(context, area, buffer),
    }
    0
}
