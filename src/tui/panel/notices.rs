//! What the user should know, in words: findings first, and then why something is missing.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::Widget;

use crate::model::{
    Finding, Host, HostId, HostState, Incomplete, Kind, Note, Sentence, Topic, sentence,
};
use crate::text::printable;
use crate::tui::DisplayMode;
use crate::tui::context::{ViewContext, culprits};
use crate::tui::text_fit::wrap_indented;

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

    pub fn aside(context: &ViewContext, text: String) -> Self {
        Self::new(
            context.faint("· "),
            text,
            Style::new().fg(context.theme.faint),
        )
    }

    pub fn lines(&self, width: u16, most: usize) -> Vec<Line<'static>> {
        wrap_indented(self.lead.clone(), &self.text, self.style, width, most)
    }
}

/// Each notice gets a line, and spare lines go to the first that need more. Gives the lines used.
pub fn draw(context: &ViewContext, with_watts: bool, area: Rect, buffer: &mut Buffer) -> usize {
    let room = usize::from(area.height);
    let (notices, count) = gather(context, with_watts, room);
    let mut spare = room.saturating_sub(count);
    let mut lines = Vec::new();
    for (place, notice) in notices.iter().enumerate().take(room) {
        let more = match context.display_mode {
            _ if place + 1 < room || count <= room => String::new(),
            DisplayMode::Interactive => format!("  +{} (v)", count - room),
            DisplayMode::Kiosk => format!("  +{}", count - room),
        };
        let mut own = notice.lines(area.width.saturating_sub(more.len() as u16), 1 + spare);
        spare -= own.len().saturating_sub(1);
        if let Some(last) = own.last_mut() {
            last.push_span(more.fg(context.theme.accent));
        }
        lines.append(&mut own);
    }
    let used = lines.len();
    Text::from(lines).render(area, buffer);
    used
}

/// The notices, of which those past `room` may be left out, and how many there are in all.
fn gather(context: &ViewContext, with_watts: bool, room: usize) -> (Vec<Notice>, usize) {
    let (theme, verdict) = (context.theme, context.cluster.verdict());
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
        .partition(|note| note.topic == Topic::RecordingStopped);
    let mut notices: Vec<_> = urgent
        .iter()
        .map(|note| warning(context.names.sentence(&note.text)))
        .collect();

    let active: Vec<_> = verdict.active().map(|seen| &seen.finding).collect();
    let chosen = active
        .iter()
        .position(|finding| context.state.has_chosen(finding));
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
            summary(context, finding),
            style,
        ));
        if is_chosen && context.display_mode == DisplayMode::Interactive {
            let advice = context.names.flag_hints.apply(&printable(&finding.advice));
            notices.push(Notice::new(
                "  → ".fg(theme.accent),
                advice,
                Style::new().fg(theme.accent),
            ));
        }
    }
    let down = |text| Notice::new("× ".fg(theme.bad), text, Style::new());
    notices.extend(unblamed_down(context).into_iter().map(down));
    // The header shows the progress of the first sweep.
    let incomplete = context.cluster.why_incomplete().into_iter();
    let incomplete = incomplete.filter(|reason| *reason != Incomplete::FirstSweep);
    let reasons = incomplete.map(|reason| describe_incomplete(context, &reason));
    notices.extend(reasons.filter(|text| !text.is_empty()).map(warning));

    let asides = input_notes(context)
        .chain(
            with_watts
                .then(|| missing_watts(context))
                .into_iter()
                .flatten(),
        )
        .chain(shown(context, notes))
        .chain(
            not_tested(context)
                .into_iter()
                .map(|what| format!("not tested: {what}")),
        );
    notices.extend(asides.map(|text| Notice::aside(context, text)));
    let count = notices.len() + left_out;
    (notices, count)
}

pub fn summary(context: &ViewContext, finding: &Finding) -> String {
    let names = context.names;
    let is_kiosk = context.display_mode == DisplayMode::Kiosk;
    if finding.kind == Kind::Unreachable && is_kiosk {
        format!("{} can't be reached", names.folded(&finding.hosts))
    } else if names.hides(&finding.summary) {
        match finding.blamed_hosts() {
            [] => finding.kind.to_string(),
            hosts => format!("{}: {}", names.folded(hosts), finding.kind),
        }
    } else {
        names.sentence(&finding.summary)
    }
}

/// How the user's flags and files were read. These notes may name anything.
pub fn input_notes(context: &ViewContext) -> impl Iterator<Item = String> {
    let notes = context.notes.iter();
    let notes = notes.filter(|_| context.display_mode == DisplayMode::Interactive);
    notes.map(|note| printable(note).into_owned())
}

/// The notes' texts, but for those of which a mask would leave nothing.
pub fn shown<'a>(
    context: &ViewContext,
    notes: impl IntoIterator<Item = &'a Note>,
) -> impl Iterator<Item = String> {
    let texts = notes.into_iter().map(|note| &note.text);
    let texts = texts.filter(|text| !context.names.hides(text));
    let texts = texts.map(|text| context.names.sentence(text));
    texts.filter(|text| !text.is_empty())
}

pub fn describe_incomplete(context: &ViewContext, reason: &Incomplete) -> String {
    context.names.sentence(&reason.describe(context.cluster))
}

/// Why hosts are down, where no finding says so yet.
pub fn unblamed_down(context: &ViewContext) -> Vec<String> {
    let culprits = culprits(context.cluster);
    by_reason(context, "", |id, host| match &host.state {
        _ if culprits[id.index()] == Some(Kind::Unreachable) => None,
        HostState::Down { .. } if context.display_mode == DisplayMode::Kiosk => Some("down".into()),
        HostState::Down { reason, .. } => Some(Sentence::private(reason)),
        HostState::Connecting | HostState::Up | HostState::Alias { .. } => None,
    })
}

pub fn missing_watts(context: &ViewContext) -> Vec<String> {
    let notes = |lead, has_watts| {
        by_reason(context, lead, |_, host| {
            host.power
                .note()
                .filter(|_| host.power.watts().is_some() == has_watts)
                .map(Sentence::private)
        })
    };
    [notes("no watts for ", false), notes("the watts of ", true)].concat()
}

/// What the verdict doesn't cover, but for missing watts, which have been explained already.
pub fn not_tested(context: &ViewContext) -> Vec<String> {
    let all = context.cluster.verdict().not_tested.iter();
    shown(
        context,
        all.filter(|note| note.topic != Topic::MissingWatts),
    )
    .collect()
}

/// Each reason once, behind the folded names of the hosts that share it.
fn by_reason(
    context: &ViewContext,
    lead: &str,
    reason: impl Fn(HostId, &Host) -> Option<Sentence>,
) -> Vec<String> {
    let cluster = context.cluster;
    let groups = cluster.hosts_by(|host| reason(host, &cluster[host]));
    let line = |(reason, hosts): (Sentence, Vec<_>)| {
        let hosts = context.names.folded(&hosts);
        context
            .names
            .sentence(&sentence![lead, hosts, ": ", reason])
    };
    groups.map(line).collect()
}
