//! The plain form of the screen, for terminals and fonts that have only ASCII.

use ratatui::buffer::Buffer;

/// Rewrites a finished frame, so that no panel has to know about it.
pub fn flatten(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        if !cell.symbol().is_ascii() {
            cell.set_char(cell.symbol().chars().next().map_or('?', plain));
        }
    }
}

fn plain(glyph: char) -> char {
    match glyph {
        '╭' | '╮' | '╰' | '╯' | '▒' => '+',
        '─' | '▃' | '▄' | '−' => '-',
        '━' | '▅' | '▆' => '=',
        '│' | '▏' => '|',
        '░' => ':',
        '▓' => '%',
        '█' | '▇' => '#',
        '▁' | '▂' => '_',
        '·' | '…' => '.',
        '╲' => '\\',
        '◆' => '@',
        '●' | '•' | '■' => '*',
        '×' => 'x',
        '÷' => '/',
        '▲' | '↑' => '^',
        '↓' => 'v',
        '←' => '<',
        '→' | '›' | '≥' => '>',
        'µ' => 'u',
        _ => '?',
    }
}
