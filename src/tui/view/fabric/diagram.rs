//! Boxes for switches, lines for cables, and under each leaf a mark for each host.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::symbols::Marker;
use ratatui::text::{Line, Span};
use ratatui::widgets::canvas::{self, Canvas};
use ratatui::widgets::{Block, BorderType, Widget};

use super::placement::{Placement, SwitchBox};
use crate::hostlist;
use crate::model::cabling::SwitchIndex;
use crate::model::grade::{GradedFabric, Health, SwitchLink};
use crate::model::{HostId, Kind, RailId, Sentence};
use crate::text::counted;
use crate::tui::context::{ViewContext, culprits};
use crate::tui::panel::labels;
use crate::tui::text_fit::{cut_start, first_fitting};
use crate::tui::theme::Heat;

/// From this width on, the tiers have their names at the left.
const TIER_NAMES_WIDTH: u16 = 110;
const GUTTER: u16 = 7;
/// So many cables at fault have their switches' names on them.
const MOST_CABLE_LABELS: usize = 3;

pub fn symbol(health: Health) -> char {
    match health {
        Health::Untested | Health::NoFinding => '·',
        Health::Suspect => '△',
        Health::Faulty => '▲',
    }
}

pub struct Diagram<'a> {
    context: &'a ViewContext<'a>,
    fabric: &'a GradedFabric,
    paths: &'a HashSet<SwitchLink>,
    area: Rect,
    tier_names: Rect,
    placement: Placement,
}

/// How a line is drawn. A later one lies on top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stroke {
    Plain(Health),
    OnPath,
    Bad(Health),
}

impl<'a> Diagram<'a> {
    pub fn new(
        context: &'a ViewContext<'a>,
        rail: RailId,
        fabric: &'a GradedFabric,
        paths: &'a HashSet<SwitchLink>,
        area: Rect,
    ) -> Self {
        let gutter = if area.width >= TIER_NAMES_WIDTH {
            GUTTER
        } else {
            0
        };
        let [tier_names, room] =
            Layout::horizontal([Constraint::Length(gutter), Constraint::Fill(1)]).areas(area);
        Self {
            context,
            fabric,
            paths,
            area,
            tier_names,
            placement: Placement::new(context.cluster, rail, fabric, context.state.cursor(), room),
        }
    }

    pub fn draw(&self, buffer: &mut Buffer) {
        let lines = self.lines();
        self.draw_lines(&lines, buffer);
        let culprits = culprits(self.context.cluster);
        for switch_box in &self.placement.boxes {
            self.draw_box(switch_box, buffer);
            if switch_box.area.bottom() == self.placement.host_lines.y {
                self.draw_hosts(switch_box, &culprits, buffer);
            }
        }
        for &(tier, y) in &self.placement.tiers {
            let line = Rect {
                y,
                height: 1,
                ..self.tier_names
            };
            let name = self.context.faint(tier_name(tier));
            name.render(line.intersection(self.area), buffer);
        }
        self.mark_bad_lines(&lines, buffer);
    }

    /// By the places of their two boxes, each with the link that decides how it looks.
    fn lines(&self) -> BTreeMap<[usize; 2], (Stroke, SwitchLink)> {
        let places = self.placement.boxes.iter().enumerate();
        let places =
            places.flat_map(|(place, it)| it.switches.iter().map(move |&switch| (switch, place)));
        let places: HashMap<_, _> = places.collect();
        let mut lines = BTreeMap::new();
        for (&link, &health) in &self.fabric.links {
            let stroke = match health {
                Health::Suspect | Health::Faulty => Stroke::Bad(health),
                _ if self.paths.contains(&link) => Stroke::OnPath,
                _ => Stroke::Plain(health),
            };
            if let [Some(&lower), Some(&upper)] = link.map(|end| places.get(&end)) {
                let known = lines.entry([lower, upper]).or_insert((stroke, link));
                *known = (stroke, link).max(*known);
            }
        }
        lines
    }

    /// From the top of the lower box to the bottom of the upper one. Within a tier, side to side.
    fn ends(&self, places: [usize; 2]) -> [Position; 2] {
        let [lower, upper] = places.map(|place| self.placement.boxes[place].area);
        let centre = |area: Rect| i32::from(area.x + area.width / 2);
        // Cables fan out along the side of a box, each towards its other end.
        let port = |own: Rect, other: Rect, y| {
            let towards = (centre(other) - centre(own)) * i32::from(own.width / 2);
            Position::new(
                (centre(own) + towards / i32::from(self.area.width.max(1))) as u16,
                y,
            )
        };
        match lower.y > upper.y {
            true => [
                port(lower, upper, lower.y - 1),
                port(upper, lower, upper.bottom()),
            ],
            false => [lower, upper].map(|it| port(it, it, it.y + it.height / 2)),
        }
    }

    fn draw_lines(&self, lines: &BTreeMap<[usize; 2], (Stroke, SwitchLink)>, buffer: &mut Buffer) {
        let (theme, area) = (self.context.theme, self.area);
        let by_stroke = lines.iter().map(|(&places, &(stroke, _))| (stroke, places));
        let by_stroke = by_stroke.sorted().collect_vec();
        for lines in by_stroke.chunk_by(|a, b| a.0 == b.0) {
            let (stroke, _) = lines[0];
            let (color, marker) = match stroke {
                Stroke::Plain(health) => (theme.health_color(health), Marker::Braille),
                // Without colours, only heavier dots can set a line apart.
                Stroke::OnPath if theme.is_solid() => (theme.accent, Marker::Braille),
                Stroke::OnPath => (theme.accent, Marker::Dot),
                Stroke::Bad(health) if theme.is_solid() => {
                    (theme.health_color(health), Marker::Quadrant)
                }
                Stroke::Bad(health) => (theme.health_color(health), Marker::Block),
            };
            let paint = |canvas: &mut canvas::Context| {
                for &(_, places) in lines {
                    let [from, to] = self.ends(places);
                    let x = |at: Position| f64::from(at.x - area.x) + 0.5;
                    let y =
                        |at: Position, within| f64::from(area.bottom()) - f64::from(at.y) - within;
                    canvas.draw(&canvas::Line::new(
                        x(from),
                        y(from, 0.85),
                        x(to),
                        y(to, 0.15),
                        color,
                    ));
                }
            };
            Canvas::default()
                .x_bounds([0.0, area.width.into()])
                .y_bounds([0.0, area.height.into()])
                .background_color(theme.background)
                .marker(marker)
                .paint(paint)
                .render(area, buffer);
        }
    }

    fn mark_bad_lines(
        &self,
        lines: &BTreeMap<[usize; 2], (Stroke, SwitchLink)>,
        buffer: &mut Buffer,
    ) {
        let theme = self.context.theme;
        let bad = lines
            .iter()
            .filter_map(|(&places, &(stroke, link))| match stroke {
                Stroke::Bad(health) => Some((health, places, link)),
                _ => None,
            });
        let bad = bad.sorted().collect_vec();
        let faulty = bad
            .iter()
            .filter(|(health, ..)| *health == Health::Faulty)
            .count();
        for (place, &(health, places, link)) in bad.iter().enumerate() {
            let text = match health {
                Health::Faulty if faulty <= MOST_CABLE_LABELS => {
                    let [lower, upper] = link.map(|switch| self.name(switch));
                    format!(" {} {lower} ↔ {upper} ", symbol(health))
                }
                _ => symbol(health).to_string(),
            };
            let label = Span::styled(text, theme.badge(theme.health_color(health)));
            // Labels stand at different heights, since lines often cross in the middle.
            let along = [0.5, 0.3, 0.7][place % MOST_CABLE_LABELS];
            let [from, to] = self.ends(places);
            let between = |from: u16, to: u16| {
                (f64::from(from) * (1.0 - along) + f64::from(to) * along).round() as u16
            };
            let width = label.width() as u16;
            let x = between(from.x, to.x).saturating_sub(width / 2);
            let line = Rect::new(x, between(from.y, to.y), width, 1).clamp(self.area);
            label.render(line, buffer);
        }
    }

    fn name(&self, switch: SwitchIndex) -> String {
        let name = Sentence::switch(&self.context.cluster.cabling()[switch].name);
        self.context.names.sentence(&name)
    }

    fn draw_box(&self, switch_box: &SwitchBox, buffer: &mut Buffer) {
        let (theme, switches) = (self.context.theme, &switch_box.switches);
        let health = switches
            .iter()
            .map(|switch| self.fabric.switches[switch])
            .max();
        let is_on_path = self
            .paths
            .iter()
            .flatten()
            .any(|end| switches.contains(end));
        let (mark, color) = match health {
            Some(health @ (Health::Suspect | Health::Faulty)) => {
                (Some(symbol(health)), theme.health_color(health))
            }
            _ if is_on_path => (None, theme.accent),
            _ => (None, theme.faint),
        };
        let mut area = switch_box.area.intersection(self.area);
        let mut style = Style::new()
            .bold()
            .fg(if mark.is_some() { color } else { theme.text });
        if switch_box.area.height > 1 {
            let border = Block::bordered()
                .border_type(BorderType::Rounded)
                .border_style(color);
            let inner = border.inner(area);
            border.render(area, buffer);
            area = inner;
        } else {
            style = theme.badge(color);
        }
        let room = usize::from(area.width).saturating_sub(mark.into_iter().count());
        let names = switches
            .iter()
            .map(|&switch| self.name(switch))
            .collect_vec();
        let label = match &names[..] {
            [name] => cut_start(name, room),
            _ => {
                let count = names.len();
                let forms = [
                    hostlist::fold(names.iter().map(String::as_str)),
                    format!("{count} switches"),
                    format!("×{count}"),
                ];
                first_fitting(&forms, room).unwrap_or_default().to_owned()
            }
        };
        let label = String::from_iter(mark) + &label;
        let width = area.width.into();
        Span::styled(format!("{label:^width$}"), style).render(area, buffer);
    }

    /// With more hosts than marks, a mark shows the worst of several. Their names stand below.
    fn draw_hosts(&self, leaf: &SwitchBox, culprits: &[Option<Kind>], buffer: &mut Buffer) {
        let (context, theme) = (self.context, self.context.theme);
        let area = Rect {
            x: leaf.area.x,
            width: leaf.area.width,
            ..self.placement.host_lines
        };
        let mut lines = area.intersection(self.area).rows();
        let across = leaf.marks_across();
        let room = across * usize::from(area.height.saturating_sub(1).max(1));
        let pair = context.state.cursor();
        let mark = |hosts: &[HostId]| {
            let marked = |host: HostId| labels::host_mark(context, host, culprits[host.index()]);
            let has_end = pair.is_some_and(|pair| pair.hosts().iter().any(|it| hosts.contains(it)));
            (labels::most_blamed(hosts, culprits).and_then(marked))
                .or(has_end.then(|| '◆'.fg(theme.accent)))
                .or_else(|| hosts.iter().copied().find_map(marked))
                .unwrap_or('■'.fg(theme.color(Heat::LIMIT)))
        };
        let marks = leaf.hosts.chunks(leaf.hosts.len().div_ceil(room).max(1));
        let marks = marks.map(mark).collect_vec();
        let across = marks
            .len()
            .div_ceil(marks.len().div_ceil(across).max(1))
            .max(1);
        for (marks, line) in marks.chunks(across).zip(&mut lines) {
            let padded = marks.iter().cloned().pad_using(across, |_| " ".into());
            let spaced = Itertools::intersperse(padded, " ".into());
            Line::from_iter(spaced).centered().render(line, buffer);
        }
        if let Some(line) = lines.next().filter(|_| !marks.is_empty()) {
            let forms = [
                context.names.folded(&leaf.hosts),
                counted(leaf.hosts.len(), "host"),
            ];
            let label = first_fitting(&forms, area.width.into()).unwrap_or_default();
            Line::from(context.faint(label))
                .centered()
                .render(line, buffer);
        }
    }
}

fn tier_name(tier: u8) -> &'static str {
    match tier {
        ..=1 => "leaves",
        2 => "spines",
        _ => "cores",
    }
}
