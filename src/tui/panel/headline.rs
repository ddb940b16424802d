//! A wall screen's verdict, in letters that read from across the room.

use font8x8::{BASIC_FONTS, UnicodeFonts};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect, Size};

use super::header;
use crate::tui::context::ViewContext;
use crate::tui::theme::{Charset, Theme};

/// By which quarters are set: from the lowest bit, the top left, top right, bottom left, bottom right.
const QUADRANTS: [char; 16] = [
    ' ', '▘', '▝', '▀', '▖', '▌', '▞', '▛', '▗', '▚', '▐', '▜', '▄', '▙', '▟', '█',
];
/// A letter of the font is so many pixels each way.
const PIXELS: u16 = 8;

/// A small terminal has large letters already, and needs all its lines.
pub fn height(size: Size, theme: &Theme) -> u16 {
    match size.height {
        _ if size.width < 60 || theme.charset == Charset::Ascii => 0,
        ..30 => 0,
        30..60 => PIXELS / 2 + 1,
        _ => PIXELS + 1,
    }
}

pub fn draw(context: &ViewContext, area: Rect, buffer: &mut Buffer) {
    if area.is_empty() {
        return;
    }
    let (verdict, color) = header::verdict(context);
    let letters = verdict.to_uppercase();
    let letters = Vec::from_iter(letters.chars().filter_map(|letter| BASIC_FONTS.get(letter)));
    let letters_across = letters.len() as u16 * PIXELS;
    // The quarters of a character that one pixel takes. Two across for each one down is square.
    let down = (area.height - 1) * 2 / PIXELS;
    let across = (area.width * 2 / letters_across.max(1)).clamp(1, 2 * down);
    let is_set = |x: u16, y: u16| {
        let (x, y) = (x / across, y / down);
        let letter = letters.get(usize::from(x / PIXELS));
        letter.is_some_and(|rows| rows[usize::from(y)] >> (x % PIXELS) & 1 == 1)
    };
    let under_gap = Rect {
        y: area.y + 1,
        height: area.height - 1,
        ..area
    };
    let text = under_gap.centered_horizontally(Constraint::Length(letters_across * across / 2));
    for position in text.positions() {
        let (x, y) = (2 * (position.x - text.x), 2 * (position.y - text.y));
        let quarters = (0..4).map(|bit| usize::from(is_set(x + bit % 2, y + bit / 2)) << bit);
        let glyph = QUADRANTS[quarters.sum::<usize>()];
        buffer[position].set_char(glyph).set_fg(color);
    }
}
