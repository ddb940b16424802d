//! Each view, with its colours. `cargo insta review` shows what a change does to them.

use itertools::Itertools;
use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use ratatui::style::Modifier;

use super::fixture::{RATE, ROUND_TRIP, at, burst, connecting, healthy, noise, train};
use super::incident::{every_state, incident, on_leaves};
use super::{TestScreen, text_of};
use crate::model::settings::Origin;
use crate::tui::theme::{Charset, Depth};
use crate::tui::{DisplayMode, Playback};

const SIZES: [(u16, u16); 2] = [(80, 24), (200, 50)];

/// The text; then the same cells with a letter for each style; then what the letters stand for.
fn with_colours(buffer: &Buffer) -> String {
    let style = |cell: &Cell| {
        let modifiers = cell
            .modifier
            .iter_names()
            .map(|(name, _)| format!(" {name}"))
            .join("");
        format!("{} on {}{modifiers}", cell.fg, cell.bg)
    };
    let background = buffer[(0, 0)].bg;
    let is_blank = |cell: &Cell| {
        cell.symbol() == " " && cell.bg == background && !cell.modifier.contains(Modifier::REVERSED)
    };
    let inked = buffer.content.iter().filter(|cell| !is_blank(cell));
    let styles = inked.map(style).unique().collect_vec();
    let letters = || ('a'..='z').chain('A'..='Z').chain('0'..='9').chain('À'..);
    let letter = |cell: &Cell| match styles
        .iter()
        .zip(letters())
        .find(|(known, _)| **known == style(cell))
    {
        Some((_, letter)) if !is_blank(cell) => letter,
        _ => ' ',
    };
    let line = |row: Rect| String::from_iter(row.positions().map(|at| letter(&buffer[at])));
    let map = buffer
        .area
        .rows()
        .map(|row| line(row).trim_end().to_owned())
        .join("\n");
    let key = styles
        .iter()
        .zip(letters())
        .map(|(style, letter)| format!("{letter} {style}"))
        .join("\n");
    format!("{}\n\n{map}\n\n{key}", text_of(buffer))
}

fn snapshot(name: &str, ui: &mut TestScreen) {
    let name = format!("{name}_{}", ui.area.as_size());
    let picture = with_colours(&ui.frame());
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, picture);
    });
}

#[test]
fn each_view() {
    for (name, keys) in [
        ("map", ""),
        ("finding", "n"),
        ("host", "ni"),
        ("verdict", "v"),
        ("log", "e"),
        ("help", "?"),
        ("one_panel", "mmmf"),
    ] {
        for (width, height) in SIZES {
            snapshot(
                name,
                TestScreen::new(incident(16, 1))
                    .sized(width, height)
                    .press(keys),
            );
        }
    }
}

#[test]
fn the_views_of_leaves_and_spines() {
    for (name, hosts, keys) in [
        ("fabric", 32, "n"),
        ("fabric_folded", 512, "n"),
        ("table", 32, "3"),
        ("by_leaf", 64, "g"),
        ("metric_menu", 16, "m"),
    ] {
        let cluster = on_leaves(hosts);
        for (width, height) in SIZES {
            let mut ui = TestScreen::new(cluster.clone()).sized(width, height);
            snapshot(name, ui.press(keys));
        }
    }
    let (plain, interactive) = (Charset::Ascii, DisplayMode::Interactive);
    let mut ui = TestScreen::with(on_leaves(32), Depth::None, plain, interactive);
    snapshot("fabric_ascii", ui.press("n"));
    let ui = TestScreen::with(
        on_leaves(32),
        Depth::Full,
        Charset::Unicode,
        DisplayMode::Kiosk,
    );
    snapshot("kiosk", &mut ui.sized(160, 45));
}

#[test]
fn a_pair_with_its_history() {
    for (width, height) in SIZES {
        let mut ui = TestScreen::new(incident(16, 1)).sized(width, height);
        let (rail, pair) = ui.press("n\n").screen.inspected().unwrap();
        ui.cluster.inspect(Some((rail, pair)));
        for step in 0..60 {
            let spread = 0.7 + noise(step, 0).powi(8) * 4.0 + noise(step, 1) * 0.6;
            for (pair, share) in [
                (pair, if step < 45 { 1.0 } else { 0.25 }),
                (pair.reversed(), 1.0),
            ] {
                ui.cluster
                    .apply(&train(rail, pair, ROUND_TRIP * spread, 0), at(12));
                ui.cluster.apply(&burst(rail, pair, RATE * share), at(12));
            }
        }
        snapshot("pair", &mut ui);
    }
}

#[test]
fn few_hosts_and_many() {
    for (width, height) in SIZES {
        for (size, rails) in [(4, 1), (64, 2), (1024, 1)] {
            let mut ui = TestScreen::new(incident(size, rails)).sized(width, height);
            snapshot(&format!("hosts_{size}"), &mut ui);
        }
    }
}

#[test]
fn fewer_colours_and_plain_glyphs() {
    for (name, depth, charset) in [
        ("256_colours", Depth::Indexed, Charset::Unicode),
        ("16_colours", Depth::Basic, Charset::Unicode),
        ("no_colour", Depth::None, Charset::Unicode),
        ("ascii", Depth::None, Charset::Ascii),
    ] {
        snapshot(
            name,
            &mut TestScreen::with(incident(16, 1), depth, charset, DisplayMode::Interactive),
        );
    }
}

#[test]
fn other_situations() {
    let mut marks = TestScreen::new(every_state());
    marks.now = at(75);
    snapshot("marks", &mut marks);
    snapshot("connecting", &mut TestScreen::new(connecting(8)));
    snapshot("healthy", &mut TestScreen::new(healthy(8, 1, 7)));
    snapshot("light", TestScreen::new(incident(16, 1)).press("t"));
    snapshot(
        "narrow",
        &mut TestScreen::new(incident(16, 1)).sized(50, 16),
    );

    let mut cluster = incident(16, 1);
    cluster.settings_mut().origin = Origin::Simulated;
    let mut kiosk = TestScreen::with(cluster, Depth::Full, Charset::Unicode, DisplayMode::Kiosk);
    kiosk.playback = Playback::Replay {
        length: at(90),
        speed: 2.0,
    };
    snapshot("kiosk_replay", &mut kiosk);
}
