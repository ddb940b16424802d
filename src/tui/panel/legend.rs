//! What a heatmap's colours and symbols mean.

use itertools::Itertools;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use strum::VariantArray;

use crate::model::expect::LinkSpeed;
use crate::model::grade::{Grade, Measure, Scale, Severity, State};
use crate::model::{HostId, Metric};
use crate::tui::context::ViewContext;
use crate::tui::text_fit::join_fitting;
use crate::tui::theme::{Heat, Theme};

/// Expected figures that differ by more than this factor can't share one legend.
const ALIKE: f64 = 1.25;

/// Both ends of the scale with the ramp between them, in as full a form as fits.
pub fn scale(context: &ViewContext, measure: Measure, width: u16) -> Line<'static> {
    let [near, far] = match shared_scale(context, measure) {
        Some(scale) => [scale.expected, scale.worst].map(|figure| measure.format(figure)),
        None => ["normal", "worst"].map(str::to_owned),
    };
    let shared_unit = far
        .split_once(' ')
        .and_then(|(_, unit)| near.strip_suffix(unit));
    let bare = shared_unit.unwrap_or(&near).trim_end();
    let form = |near: &str, steps: u16, tail: &str| {
        let (near, far) = (
            context.faint(format!(" {near} ")),
            context.faint(format!(" {far}{tail} ")),
        );
        Line::from_iter(itertools::chain!([near], ramp(context.theme, steps), [far]))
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
            Some(step) => {
                let beyond = f32::from(step) / f32::from(steps - calm - 1);
                Heat::of(Severity(Severity::LIMIT.0.next_up() + beyond))
            }
        };
        let glyph = if theme.is_solid() {
            '■'
        } else {
            heat.level().symbol()
        };
        glyph.to_string().fg(theme.color(heat))
    })
}

/// The scale, if it is about the same for all pairs that are shown.
pub fn shared_scale(context: &ViewContext, measure: Measure) -> Option<Scale> {
    let cluster = context.cluster;
    // One host for each configured rate. Ports of other speeds have typical rates of their own.
    let hosts = cluster.host_ids().filter(|_| measure.is_rate());
    let hosts = hosts.dedup_by(|&a, &b| cluster.configured_rate(a) == cluster.configured_rate(b));
    let configured: Vec<HostId> = hosts
        .filter(|&host| cluster.configured_rate(host).is_some())
        .collect();
    let shown = |&rail: &_| context.state.rail.is_none_or(|only| only == rail);
    let mut scales = Vec::new();
    for rail in cluster.rail_ids().filter(shown) {
        let configured = (configured.iter()).map(|&host| LinkSpeed::of_host(cluster, rail, host));
        let typical = cluster[rail].typical.rates.iter();
        let reported = typical.map(|typical| LinkSpeed::reported(typical.line_rate));
        let speeds = configured
            .chain(reported)
            .unique_by(|speed| speed.line_rate);
        let speeds = speeds.pad_using(1, |_| LinkSpeed::default());
        scales.extend(speeds.filter_map(|speed| Scale::of(cluster, rail, measure, speed)));
    }
    let (least, most) = scales
        .iter()
        .map(|scale| scale.expected)
        .minmax()
        .into_option()?;
    (most <= least * ALIKE).then_some(scales[0])
}

/// The states that are on the map now, with their names. The most severe are the last to be left out.
pub fn states(context: &ViewContext, width: u16) -> Line<'static> {
    let mut present = [false; State::VARIANTS.len()];
    for metric in [Metric::Latency, Metric::Bandwidth] {
        for cell in context.grids.of(metric).rows().iter().flatten() {
            if let Grade::State(state) = cell.grade {
                present[state as usize] = state != State::SameHost;
            }
        }
    }
    let shown = (State::VARIANTS.iter()).filter(|&&state| present[state as usize]);
    let entry = |&state: &State| {
        let symbol = format!(" {}", state.symbol()).fg(context.theme.state_color(state));
        let rank = (State::VARIANTS.len() - state as usize) as u8;
        (
            rank,
            vec![symbol, context.faint(format!(" {state} "))].into(),
        )
    };
    join_fitting(shown.map(entry).collect(), &"".into(), width)
}
