//! The plain form of the screen, for terminals and fonts that have only ASCII.

use ratatui::buffer::Buffer;

use crate::text::ascii;

/// Rewrites a finished frame, so that no panel has to know about it.
pub fn flatten(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        if !cell.symbol().is_ascii() {
            cell.set_char(cell.symbol().chars().next().map_or('?', ascii));
        }
    }
}
