//! What is left to say when nothing fits.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::{Paragraph, Widget, Wrap};

use crate::model::settings::Origin;
use crate::tui::layout::SMALLEST;
use crate::tui::scene::Scene;

pub fn draw(scene: &Scene, area: Rect, buffer: &mut Buffer) {
    let simulated = scene.cluster.settings.origin == Origin::Simulated;
    let label = if simulated { "simulated; " } else { "" };
    let text = format!(
        "{label}the terminal is {}, and fabtop needs {SMALLEST}",
        area.as_size()
    );
    Paragraph::new(text)
        .wrap(Wrap { trim: true })
        .render(area, buffer);
}
