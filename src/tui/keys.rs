//! What each key does. The help line and the help view are made from this table.

use crossterm::event::KeyCode::{
    self, Backspace, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Up,
};

use super::context::Playback;
use super::state::{State, View};
use crate::model::Cluster;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Down(isize),
    Right(isize),
    Inspect,
    InspectHost,
    Back,
    NextFinding(isize),
    Retest,
    NextMeasure(isize),
    NextPanel(isize),
    NextRail(isize),
    NextSort,
    ReverseSort,
    FoldByGroup,
    Show(View),
    StopLoad,
    NextTheme,
    Filter,
    ZoomIn,
    ZoomOut,
    FullScreen,
    Toggle(View),
    Pause,
    Seek(f64),
    ChangeSpeed(f64),
    Save,
    Quit,
}

/// What decides whether a key applies.
#[derive(Clone, Copy)]
pub struct KeyContext {
    view: View,
    replay: bool,
    rails: usize,
    /// The map is filtered, zoomed or down to one panel.
    narrowed: bool,
    folded: bool,
    grouped: bool,
    loading: bool,
}

impl KeyContext {
    pub fn new(state: &State, cluster: &Cluster, playback: Playback) -> Self {
        Self {
            view: state.view,
            replay: matches!(playback, Playback::Replay { .. }),
            rails: cluster.rails().len(),
            narrowed: state.full_screen
                || state.zoom > 0
                || state.is_by_group
                || !state.filter.is_empty(),
            folded: state.is_folded() || state.zoom > 0,
            grouped: state.groups.len() > 1,
            loading: cluster.full_load().is_some_and(|load| load.is_running),
        }
    }

    fn on_map(self) -> bool {
        self.view == View::Map
    }

    fn on_pair(self) -> bool {
        matches!(self.view, View::Pair(..))
    }

    fn on_pairs(self) -> bool {
        self.on_map() || self.on_pair() || self.view == View::Fabric
    }

    fn on_hosts(self) -> bool {
        self.view == View::Hosts
    }

    fn has_cursor(self) -> bool {
        matches!(self.view, View::Map | View::Fabric | View::Hosts)
    }
}

pub struct Binding {
    pub label: &'static str,
    /// A word for the help line.
    pub hint: &'static str,
    /// A phrase for the help view.
    pub about: &'static str,
    keys: &'static [(KeyCode, Action)],
    /// How much the help line wants it, with 0 for always; none where the keys don't apply.
    pub rank: fn(KeyContext) -> Option<u8>,
}

const PAGE: isize = 10;
const FAR: isize = isize::MAX / 2;

#[rustfmt::skip]
pub const BINDINGS: &[Binding] = &[
    Binding {
        label: "x", hint: "stop load", about: "stop the full load",
        keys: &[(Char('x'), Action::StopLoad)],
        rank: |at| (at.loading && !at.replay).then_some(0),
    },
    Binding {
        label: "esc", hint: "back", about: "go back; undo full screen, fold, zoom, filter",
        keys: &[(Esc, Action::Back), (Backspace, Action::Back)],
        rank: |at| (!at.on_map() || at.narrowed).then_some(1),
    },
    Binding {
        label: "↑↓←→", hint: "move", about: "move or scroll; also hjkl, PgUp, PgDn",
        keys: &[
            (Up, Action::Down(-1)), (Char('k'), Action::Down(-1)),
            (Down, Action::Down(1)), (Char('j'), Action::Down(1)),
            (Left, Action::Right(-1)), (Char('h'), Action::Right(-1)),
            (Right, Action::Right(1)), (Char('l'), Action::Right(1)),
            (PageUp, Action::Down(-PAGE)), (PageDown, Action::Down(PAGE)),
            (Home, Action::Down(-FAR)), (End, Action::Down(FAR)),
        ],
        rank: |at| (!at.on_pair()).then_some(4),
    },
    Binding {
        label: "1", hint: "maps", about: "show the maps",
        keys: &[(Char('1'), Action::Show(View::Map))],
        rank: |at| (!at.on_map()).then_some(8),
    },
    Binding {
        label: "2", hint: "fabric", about: "show the switches and cables",
        keys: &[(Char('2'), Action::Show(View::Fabric))],
        rank: |at| (at.view != View::Fabric).then_some(if at.has_cursor() { 2 } else { 8 }),
    },
    Binding {
        label: "3", hint: "hosts", about: "show the table of hosts",
        keys: &[(Char('3'), Action::Show(View::Hosts))],
        rank: |at| (!at.on_hosts()).then_some(if at.has_cursor() { 2 } else { 8 }),
    },
    Binding {
        label: "enter", hint: "inspect", about: "inspect the pair, or the host",
        keys: &[(Enter, Action::Inspect)],
        rank: |at| at.has_cursor().then_some(1),
    },
    Binding {
        label: "i", hint: "host", about: "inspect the sender",
        keys: &[(Char('i'), Action::InspectHost)],
        rank: |at| at.on_pairs().then_some(if at.on_pair() { 2 } else { 7 }),
    },
    Binding {
        label: "n", hint: "finding", about: "go to the next finding; N goes back",
        keys: &[(Char('n'), Action::NextFinding(1)), (Char('N'), Action::NextFinding(-1))],
        rank: |_| Some(2),
    },
    Binding {
        label: "r", hint: "retest", about: "retest the pair now, both ways and alone",
        keys: &[(Char('r'), Action::Retest)],
        rank: |at| (at.on_pairs() && !at.replay).then_some(if at.on_pair() { 3 } else { 5 }),
    },
    Binding {
        label: "m", hint: "metric", about: "list the metrics, and go to the next; M goes back",
        keys: &[(Char('m'), Action::NextMeasure(1)), (Char('M'), Action::NextMeasure(-1))],
        rank: |at| at.on_map().then_some(3),
    },
    Binding {
        label: "[ ]", hint: "rail", about: "step through the rails",
        keys: &[(Char('['), Action::NextRail(-1)), (Char(']'), Action::NextRail(1))],
        rank: |at| ((at.on_pairs() || at.on_hosts()) && at.rails > 1).then_some(2),
    },
    Binding {
        label: "+ -", hint: "zoom", about: "zoom in and out; also z and Z",
        keys: &[
            (Char('+'), Action::ZoomIn), (Char('='), Action::ZoomIn), (Char('z'), Action::ZoomIn),
            (Char('-'), Action::ZoomOut), (Char('Z'), Action::ZoomOut),
        ],
        rank: |at| at.on_map().then_some(if at.folded { 2 } else { 7 }),
    },
    Binding {
        label: "g", hint: "group", about: "fold the maps to a cell for each pair of leaves or racks",
        keys: &[(Char('g'), Action::FoldByGroup)],
        rank: |at| (at.on_map() && at.grouped).then_some(if at.folded { 3 } else { 6 }),
    },
    Binding {
        label: "/", hint: "filter", about: "filter by name, glob, range, rack or leaf",
        keys: &[(Char('/'), Action::Filter)],
        rank: |at| (at.on_map() || at.on_hosts()).then_some(if at.on_map() { 5 } else { 1 }),
    },
    Binding {
        label: "s", hint: "sort", about: "sort in the next order; in the table, by the next column",
        keys: &[(Char('s'), Action::NextSort)],
        rank: |at| (at.on_map() || at.on_hosts()).then_some(if at.on_map() { 7 } else { 1 }),
    },
    Binding {
        label: "S", hint: "reverse", about: "reverse the table's order",
        keys: &[(Char('S'), Action::ReverseSort)],
        rank: |at| at.on_hosts().then_some(3),
    },
    Binding {
        label: "tab", hint: "panel", about: "focus the next panel",
        keys: &[(KeyCode::Tab, Action::NextPanel(1)), (KeyCode::BackTab, Action::NextPanel(-1))],
        rank: |at| at.on_map().then_some(8),
    },
    Binding {
        label: "f", hint: "full", about: "show that panel full screen",
        keys: &[(Char('f'), Action::FullScreen)],
        rank: |at| at.on_map().then_some(8),
    },
    Binding {
        label: "v", hint: "verdict", about: "findings in full, notes, what was not tested",
        keys: &[(Char('v'), Action::Toggle(View::Verdict))],
        rank: |_| Some(6),
    },
    Binding {
        label: "e", hint: "log", about: "show the event log",
        keys: &[(Char('e'), Action::Toggle(View::Log))],
        rank: |_| Some(6),
    },
    Binding {
        label: "p", hint: "pause", about: "pause the display; also space",
        keys: &[(Char('p'), Action::Pause), (Char(' '), Action::Pause)],
        rank: |at| Some(if at.replay { 2 } else { 7 }),
    },
    Binding {
        label: ", .", hint: "seek", about: "in a replay, seek 10 s; { } a minute; 0 restarts",
        keys: &[
            (Char(','), Action::Seek(-10.0)), (Char('.'), Action::Seek(10.0)),
            (Char('{'), Action::Seek(-60.0)), (Char('}'), Action::Seek(60.0)),
            (Char('0'), Action::Seek(f64::NEG_INFINITY)),
        ],
        rank: |at| at.replay.then_some(1),
    },
    Binding {
        label: "< >", hint: "speed", about: "in a replay, play slower or faster",
        keys: &[(Char('<'), Action::ChangeSpeed(0.5)), (Char('>'), Action::ChangeSpeed(2.0))],
        rank: |at| at.replay.then_some(1),
    },
    Binding {
        label: "w", hint: "save", about: "write a report here, as JSON and HTML",
        keys: &[(Char('w'), Action::Save)],
        rank: |_| Some(9),
    },
    Binding {
        label: "t", hint: "theme", about: "try the next theme",
        keys: &[(Char('t'), Action::NextTheme)],
        rank: |_| Some(9),
    },
    Binding {
        label: "?", hint: "help", about: "this help",
        keys: &[(Char('?'), Action::Toggle(View::Help)), (KeyCode::F(1), Action::Toggle(View::Help))],
        rank: |_| Some(0),
    },
    Binding {
        label: "q", hint: "quit", about: "quit; also Ctrl-C",
        keys: &[(Char('q'), Action::Quit)],
        rank: |_| Some(0),
    },
];

pub fn action(key: KeyCode, context: KeyContext) -> Option<Action> {
    let applying = BINDINGS
        .iter()
        .filter(|binding| (binding.rank)(context).is_some());
    let mut keys = applying.flat_map(|binding| binding.keys);
    keys.find(|(code, _)| *code == key)
        .map(|(_, action)| *action)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn no_key_has_two_meanings() {
        let keys = BINDINGS.iter().flat_map(|binding| binding.keys);
        assert!(keys.map(|(code, _)| code).all_unique());
    }

    #[test]
    fn the_manual_lists_every_key() {
        let manual = include_str!("../../docs/screen.md");
        for Binding { label, .. } in BINDINGS {
            let cell = label.split(' ').map(|key| format!("`{key}`")).join(" ");
            let mut first_cells = manual.lines().filter_map(|line| line.split('|').nth(1));
            assert!(first_cells.any(|keys| keys.contains(&cell)), "{cell}");
        }
    }
}
