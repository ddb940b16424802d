//! What the user should know, in words: findings first, and then why something is missing.

use std::collections::BTreeMap;

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::Widget;

use crate::model::{Finding, Host, HostState, Incomplete, Kind, Verdict};
use crate::tui::Audience;
use crate::tui::scene::{Scene, culprits};
use crate::tui::words::hang;

/// A mark, and words that are fit for the screen.
pub struct Notice {
    lead: Span<'static>,
    text: String,
    style: Style,
}

impl Notice {
    pub fn new(lead: Span<'static>, text: String, style: Style) -> Self {
        Self { lead, text, style }
    }

    pub fn aside(scene: &Scene, text: String) -> Self {
        Self::new(scene.faint("· "), text, Style::new().fg(scene.theme.faint))
    }

    pub fn lines(&self, width: u16, most: usize) -> Vec<Line<'static>> {
        hang(self.lead.clone(), &self.text, self.style, width, most)
    }
}

/// Each notice gets a line, and spare lines go to the first that need more. Gives the lines used.
pub fn draw(scene: &Scene, with_watts: bool, area: Rect, buffer: &mut Buffer) -> usize {
    let room = usize::from(area.height);
    let (notices, count) = gather(scene, with_watts, room);
    let mut spare = room.saturating_sub(count);
    let mut lines = Vec::new();
    for (place, notice) in notices.iter().enumerate().take(room) {
        let more = match scene.audience {
            _ if place + 1 < room || count <= room => String::new(),
            Audience::Operator => format!("  +{} (v)", count - room),
            Audience::Public => format!("  +{}", count - room),
        };
        let mut own = notice.lines(area.width.saturating_sub(more.len() as u16), 1 + spare);
        spare -= own.len().saturating_sub(1);
        if let Some(last) = own.last_mut() {
            last.push_span(more.fg(scene.theme.accent));
        }
        lines.append(&mut own);
    }
    let used = lines.len();
    Text::from(lines).render(area, buffer);
    used
}

/// The notices, of which those past `room` may be left out, and how many there are in all.
fn gather(scene: &Scene, with_watts: bool, room: usize) -> (Vec<Notice>, usize) {
    let (theme, verdict) = (scene.theme, &scene.cluster.verdict);
    let warning = |text| {
        Notice::new(
            "! ".bold().fg(theme.warning),
            text,
            Style::new().fg(theme.warning),
        )
    };
    let (urgent, notes): (Vec<_>, Vec<_>) = verdict
        .notes
        .iter()
        .partition(|note| note.starts_with(Verdict::RECORDING_STOPPED));
    let mut notices: Vec<_> = urgent
        .iter()
        .map(|note| warning(scene.names.text(note)))
        .collect();

    let active: Vec<_> = verdict.active().map(|seen| &seen.finding).collect();
    let chosen = active
        .iter()
        .position(|finding| scene.state.has_chosen(finding));
    // The list scrolls to keep the chosen finding and its advice in sight.
    let skipped = chosen.map_or(0, |place| {
        (place + notices.len() + 2).saturating_sub(room).min(place)
    });
    let in_sight = active.iter().enumerate().skip(skipped).take(room);
    let left_out = active.len() - in_sight.len();
    for (place, finding) in in_sight {
        let is_chosen = chosen == Some(place);
        let style = if is_chosen {
            Style::new().bold()
        } else {
            Style::new()
        };
        notices.push(Notice::new(
            "▲ ".fg(theme.bad),
            summary(scene, finding),
            style,
        ));
        if is_chosen && scene.audience == Audience::Operator {
            let advice = scene.names.text(&finding.advice);
            notices.push(Notice::new(
                "  → ".fg(theme.accent),
                advice,
                Style::new().fg(theme.accent),
            ));
        }
    }
    let down = |text| Notice::new("× ".fg(theme.bad), text, Style::new());
    notices.extend(unblamed_down(scene).into_iter().map(down));
    // The header shows the progress of the first sweep.
    let incomplete = scene.cluster.why_incomplete().into_iter();
    let incomplete = incomplete.filter(|reason| *reason != Incomplete::FirstSweep);
    notices.extend(incomplete.map(|reason| warning(describe_incomplete(scene, &reason))));

    let masked = |text: &String| scene.names.text(text);
    let asides = (scene.notes.iter().map(masked))
        .chain(
            with_watts
                .then(|| missing_watts(scene))
                .into_iter()
                .flatten(),
        )
        .chain(notes.into_iter().map(masked))
        .chain(
            not_tested(scene)
                .into_iter()
                .map(|what| format!("not tested: {what}")),
        );
    notices.extend(asides.map(|text| Notice::aside(scene, text)));
    let count = notices.len() + left_out;
    (notices, count)
}

pub fn summary(scene: &Scene, finding: &Finding) -> String {
    // ssh's words may name jump hosts and users that the mask has never heard of.
    if finding.kind == Kind::Unreachable && scene.audience == Audience::Public {
        return format!("{} can't be reached", scene.names.folded(&finding.hosts));
    }
    scene.names.text(&finding.summary)
}

pub fn describe_incomplete(scene: &Scene, reason: &Incomplete) -> String {
    scene.names.text(&reason.describe(scene.cluster))
}

/// Why hosts are down, where no finding says so yet.
pub fn unblamed_down(scene: &Scene) -> Vec<String> {
    let culprits = culprits(scene.cluster);
    by_reason(scene, "", |place, host| match &host.state {
        _ if culprits[place] == Some(Kind::Unreachable) => None,
        HostState::Down { .. } if scene.audience == Audience::Public => Some("down"),
        HostState::Down { reason, .. } => Some(reason),
        HostState::Connecting | HostState::Up | HostState::Alias { .. } => None,
    })
}

pub fn missing_watts(scene: &Scene) -> Vec<String> {
    let notes = |lead, has_watts| {
        by_reason(scene, lead, |_, host| {
            host.power
                .note()
                .filter(|_| host.power.watts().is_some() == has_watts)
        })
    };
    [notes("no watts for ", false), notes("the watts of ", true)].concat()
}

/// What the verdict doesn't cover, but for missing watts, which have been explained already.
pub fn not_tested(scene: &Scene) -> Vec<String> {
    let hosts = scene.cluster.hosts.iter();
    let explained: Vec<_> = hosts.filter_map(|host| host.power.note()).dedup().collect();
    let all = scene.cluster.verdict.not_tested.iter();
    let rest = all.filter(|what| !explained.iter().any(|reason| what.contains(reason)));
    rest.map(|what| scene.names.text(what)).collect()
}

/// Each reason once, behind the folded names of the hosts that share it.
fn by_reason<'a>(
    scene: &Scene<'a>,
    lead: &str,
    reason: impl Fn(usize, &'a Host) -> Option<&'a str>,
) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (id, host) in scene.cluster.host_ids().zip(&scene.cluster.hosts) {
        if let Some(reason) = reason(id.index(), host) {
            groups.entry(reason).or_default().push(id);
        }
    }
    let line = |(reason, hosts): (&str, Vec<_>)| {
        format!(
            "{lead}{}: {}",
            scene.names.folded(&hosts),
            scene.names.text(reason)
        )
    };
    groups.into_iter().map(line).collect()
}
