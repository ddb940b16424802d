//! What a heatmap's colours and marks mean.

use itertools::Itertools;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use crate::model::Metric;
use crate::tui::measure::Measure;
use crate::tui::reading::{Mark, Reading};
use crate::tui::scene::Scene;
use crate::tui::theme::{Heat, Theme};
use crate::tui::words::squeeze;

/// Anchors further apart than this can't share one legend.
const ALIKE: f64 = 1.25;

/// Both ends of the scale with the ramp between them, in as full a form as fits.
pub fn scale(scene: &Scene, measure: Measure, width: u16) -> Line<'static> {
    let end = measure.scale(scene.cluster.settings.tolerance).end;
    let (near, far) = match anchor(scene, measure) {
        Some(anchor) => (
            measure.show(anchor),
            measure.show(measure.strained(anchor, end)),
        ),
        None if measure.metric() == Metric::Latency => ("typical".to_owned(), format!("×{end}")),
        None => ("typical".to_owned(), format!("÷{end}")),
    };
    let shared_unit = far
        .split_once(' ')
        .and_then(|(_, unit)| near.strip_suffix(unit));
    let bare = shared_unit.unwrap_or(&near).trim_end();
    let form = |near: &str, steps: u16, tail: &str| {
        let (near, far) = (
            scene.faint(format!(" {near} ")),
            scene.faint(format!(" {far}{tail} ")),
        );
        Line::from_iter(itertools::chain!([near], ramp(scene.theme, steps), [far]))
    };
    let forms = [
        form(&near, 12, ", log"),
        form(&near, 4, ", log"),
        form(&near, 4, ""),
        form(bare, 4, ""),
    ];
    let fitting = forms.into_iter().find(|form| form.width() <= width.into());
    fitting.unwrap_or_else(|| Line::from_iter(form(bare, 4, "").spans.iter().map(trimmed)))
}

fn trimmed(span: &Span) -> Span<'static> {
    Span::styled(span.content.replace(' ', ""), span.style)
}

/// A quarter calm, and the rest rising to the worst.
pub fn ramp(theme: &Theme, steps: u16) -> impl Iterator<Item = Span<'static>> {
    let calm = steps / 4;
    (0..steps).map(move |step| {
        let heat = match step.checked_sub(calm) {
            None => Heat::calm(f32::from(step) / f32::from(calm)),
            Some(step) => Heat::alarm(f32::from(step) / f32::from(steps - calm - 1)),
        };
        let glyph = if theme.is_solid() {
            '■'
        } else {
            heat.shade()
        };
        glyph.to_string().fg(theme.color(heat))
    })
}

/// What a healthy pair reads, if that is about the same for all that are shown.
fn anchor(scene: &Scene, measure: Measure) -> Option<f64> {
    let cluster = scene.cluster;
    let stated = cluster
        .host_ids()
        .map(|host| cluster.stated_rate(host))
        .dedup()
        .collect_vec();
    let mut anchors = Vec::new();
    for id in cluster
        .rail_ids()
        .filter(|&id| scene.state.rail.is_none_or(|only| only == id))
    {
        let rail = &cluster[id];
        let typical = rail
            .typical
            .rates
            .iter()
            .map(|typical| typical.rate)
            .filter(|_| stated.contains(&None));
        let rates = stated.iter().flatten().copied().chain(typical).map(Some);
        anchors.extend(
            rates
                .chain([None])
                .filter_map(|rate| measure.anchor(rail, rate)),
        );
    }
    let (least, most) = anchors.iter().minmax().into_option()?;
    (*most <= least * ALIKE).then_some(anchors[0])
}

/// The marks that are on the map now, and what each means. The gravest are the last to be left out.
pub fn marks(scene: &Scene, width: u16) -> Line<'static> {
    let mut present = [false; Mark::ALL.len()];
    for metric in [Metric::Latency, Metric::Bandwidth] {
        for spot in scene.grids.of(metric).spots() {
            if let Reading::Quiet(mark) | Reading::Loud(mark) = spot.reading {
                present[mark as usize] = mark != Mark::Diagonal;
            }
        }
    }
    let shown = Mark::ALL.into_iter().filter(|&mark| present[mark as usize]);
    let entry = |mark: Mark| {
        let glyph = format!(" {}", mark.glyph()).fg(mark.color(scene.theme));
        let rank = (Mark::ALL.len() - mark as usize) as u8;
        (
            rank,
            vec![glyph, scene.faint(format!(" {} ", mark.name()))].into(),
        )
    };
    squeeze(shown.map(entry).collect(), &"".into(), width)
}
