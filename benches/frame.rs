//! What the screen costs at scale: `cargo bench --bench frame`.
//!
//! A frame here is all that the head does for one: a slice of folding, drawing, comparing with the
//! last frame, and encoding the difference for the terminal.

#[path = "../src/tui/tests/fixture.rs"]
mod fixture;

use std::io::{self, Sink};
use std::time::Duration;

use criterion::{BatchSize, Criterion, SamplingMode, criterion_group, criterion_main};
use crossterm::event::{Event, KeyCode};
use fabtop::model::Cluster;
use fabtop::tui::theme::{Charset, Depth, Palette, Theme};
use fabtop::tui::{DisplayMode, Playback, Screen, Snapshot};
// The fixture finds these at the root of the crate.
use fabtop::{model, units, wire};
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui::{Terminal, TerminalOptions, Viewport};

struct BenchScreen<'a> {
    snapshot: Snapshot<'a>,
    screen: Screen,
    terminal: Terminal<CrosstermBackend<Sink>>,
}

impl<'a> BenchScreen<'a> {
    /// A screen on which `keys` have been pressed, and whose map is whole.
    fn new(cluster: &'a Cluster, (width, height): (u16, u16), keys: &str) -> Self {
        let theme = Theme::new(&Palette::default(), Depth::Full, Charset::Unicode);
        let viewport = Viewport::Fixed(Rect::new(0, 0, width, height));
        let backend = CrosstermBackend::new(io::sink());
        let terminal = Terminal::with_options(backend, TerminalOptions { viewport });
        let mut ui = Self {
            snapshot: Snapshot {
                cluster,
                now: fixture::at(14),
                playback: Playback::Live { recording: false },
                paused: false,
            },
            screen: Screen::new(cluster, theme, DisplayMode::Interactive, Vec::new()),
            terminal: terminal.expect("a fixed viewport asks nothing of a terminal"),
        };
        keys.chars().for_each(|key| ui.press(key));
        ui.finish();
        ui
    }

    fn frame(&mut self) {
        let (screen, snapshot) = (&mut self.screen, self.snapshot);
        let drawn = self
            .terminal
            .draw(|frame| screen.draw(snapshot, Duration::ZERO, frame.buffer_mut()));
        drawn.expect("a sink takes everything");
    }

    fn press(&mut self, key: char) {
        self.screen
            .handle(&Event::Key(KeyCode::Char(key).into()), self.snapshot);
        self.frame();
    }

    fn finish(&mut self) {
        self.frame();
        while self.screen.is_unfinished() {
            self.frame();
        }
    }
}

const LARGE: (u16, u16) = (200, 50);

/// All 1,047,552 pairs are measured.
fn frames(criterion: &mut Criterion) {
    let mut cluster = fixture::healthy(1024, 1, 1023);
    fixture::add_switches(&mut cluster, 8);
    let mut group = criterion.benchmark_group("frame, 1024 hosts");
    for (name, size, keys) in [
        ("80x24", (80, 24), ""),
        ("200x50", LARGE, ""),
        ("300x80", (300, 80), ""),
        ("200x50, asymmetry", LARGE, "mmmmm"),
        ("200x50, a host", LARGE, "i"),
        ("200x50, by leaf", LARGE, "g"),
        ("200x50, the fabric", LARGE, "2"),
        ("300x80, the fabric", (300, 80), "2"),
        ("200x50, the table", LARGE, "3"),
    ] {
        let mut ui = BenchScreen::new(&cluster, size, keys);
        group.bench_function(name, |bencher| bencher.iter(|| ui.frame()));
    }
    // A new theme changes every character, which no real frame does.
    let mut ui = BenchScreen::new(&cluster, LARGE, "");
    group.bench_function("200x50, all repainted", |bencher| {
        bencher.iter(|| ui.press('t'))
    });
}

/// Each host has 256 partners. A time is from the key to the end of the frame that answers it.
fn keys(criterion: &mut Criterion) {
    let cluster = fixture::healthy(4096, 1, 256);
    let mut group = criterion.benchmark_group("key, 4096 hosts");
    group.sampling_mode(SamplingMode::Flat);
    for (name, keys) in [
        ("table", "3s1"),
        ("move", "jk"),
        ("zoom", "+-"),
        ("metric", "m"),
        ("sort", "s"),
    ] {
        let (mut ui, mut keys) = (BenchScreen::new(&cluster, LARGE, ""), keys.chars().cycle());
        group.bench_function(name, |bencher| {
            bencher.iter(|| keys.next().map(|key| ui.press(key)))
        });
    }
    let mut ui = BenchScreen::new(&cluster, LARGE, "");
    group.bench_function("pause, which copies the cluster", |bencher| {
        let pause = |()| (cluster.clone(), ui.frame());
        bencher.iter_batched(|| (), pause, BatchSize::PerIteration);
    });
    let mut keys = "mM".chars().cycle();
    group.bench_function("metric, until every block is folded", |bencher| {
        bencher.iter(|| (keys.next().map(|key| ui.press(key)), ui.finish()));
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    targets = frames, keys
}
criterion_main!(benches);
