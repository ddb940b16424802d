//! The maps of the screen, the text report and the HTML report, read back from what each draws.

use std::fs;
use std::time::{Duration, SystemTime};

use crossterm::event::{Event, KeyCode};
use fabtop::model::expect::RATE_SCATTER;
use fabtop::model::grade::{Level, State};
use fabtop::model::settings::Settings;
use fabtop::model::{BaselinePair, Change, Cluster, Direction, Gap, HostId, Metric, Pair, RailId};
use fabtop::report::{self, Output, Report};
use fabtop::sim::{Effect, Fault, Place, Setup, Site};
use fabtop::survey::Mode;
use fabtop::text::ascii;
use fabtop::tui::theme::{Charset, Depth, Palette, Theme};
use fabtop::tui::{DisplayMode, Playback, Screen, Snapshot};
use fabtop::units::{BitsPerSec, Bytes, Moment, Share};
use fabtop::wire::probe::Failure;
use fastrand::Rng;
use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;
use strum::VariantArray;

use crate::{check, lines, second, start};

/// Three racks, and few enough hosts that no map folds them into blocks.
const HOSTS: usize = 12;
const RACK_SIZE: usize = 4;

/// The latency map and the bandwidth map, each a row of ASCII symbols for each sender.
type Maps = [Vec<String>; 2];

fn is_fault(symbol: char) -> bool {
    let levels = Level::VARIANTS[1..].iter().map(|level| level.symbol());
    let states = State::VARIANTS.iter().filter(|state| state.is_fault());
    (levels.chain(states.map(|state| state.symbol()))).any(|fault| ascii(fault) == symbol)
}

/// The column and line of each cell of two maps that stand side by side, going by their diagonals.
fn locate_cells(lines: &[Vec<char>]) -> [Vec<Vec<(usize, usize)>>; 2] {
    let diagonals = lines.iter().enumerate().filter_map(|(y, line)| {
        let on_diagonal = line.iter().positions(|symbol| matches!(symbol, '\\' | '@'));
        Some((y, on_diagonal.collect_array::<2>()?))
    });
    let diagonals = diagonals.collect_vec();
    assert_eq!(diagonals.len(), HOSTS);
    [0, 1].map(|map| {
        let row = |&(y, _): &(usize, _)| diagonals.iter().map(|(_, x)| (x[map], y)).collect();
        diagonals.iter().map(row).collect()
    })
}

fn read_maps(lines: &[Vec<char>]) -> Maps {
    let symbol = |&(x, y): &(usize, usize)| match lines[y][x] {
        '@' => '\\',
        symbol => symbol,
    };
    locate_cells(lines).map(|map| {
        map.iter()
            .map(|row| row.iter().map(symbol).collect())
            .collect()
    })
}

/// Also checks each figure's colour against its symbol.
fn on_screen(cluster: &Cluster, now: Moment, rail: Option<RailId>) -> Maps {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "calm: ['#0000ff']\nalarm: ['#ff0000']").unwrap();
    let palette = Palette::load(file.path().to_str().unwrap()).unwrap();
    let theme = Theme::new(&palette, Depth::Full, Charset::Ascii);
    let mut screen = Screen::new(cluster, theme, DisplayMode::Interactive, Vec::new());
    let snapshot = Snapshot {
        cluster,
        now,
        playback: Playback::Live { recording: false },
        paused: false,
    };
    // On the diagonal the cursor hides no reading.
    let keys = "h".to_owned() + &"]".repeat(rail.map_or(0, |rail| rail.index() + 1));
    for key in keys.chars() {
        screen.handle(&Event::Key(KeyCode::Char(key).into()), snapshot);
    }
    let mut buffer = Buffer::empty(Rect::new(0, 0, 80, 24));
    screen.draw(snapshot, Duration::ZERO, &mut buffer);

    let rows = buffer.content.chunks(80).collect_vec();
    let symbols = rows
        .iter()
        .map(|row| row.iter().flat_map(|cell| cell.symbol().chars()));
    let lines = symbols.map(Iterator::collect).collect_vec();
    for &(x, y) in locate_cells(&lines).iter().flatten().flatten() {
        let color = rows[y][x].fg;
        match lines[y][x] {
            ':' => assert_eq!(color, Color::Rgb(0, 0, 255)),
            '+' | '%' | '#' => assert_eq!(color, Color::Rgb(255, 0, 0)),
            _ => {}
        }
    }
    read_maps(&lines)
}

fn in_text(cluster: &Cluster, now: Moment) -> Maps {
    let output = Output {
        ascii: true,
        ..Output::default()
    };
    let mut bytes = Vec::new();
    Report::new(cluster, now)
        .write(&output, &mut bytes)
        .unwrap();
    // The report has colours if the test runs in a terminal.
    let text = String::from_utf8(bytes).unwrap();
    let mut runs = text.split('\x1b');
    let first = runs.next().into_iter();
    let plain = first
        .chain(runs.map(|run| run.split_once('m').unwrap().1))
        .join("");
    read_maps(
        &plain
            .lines()
            .map(|line| line.chars().collect())
            .collect_vec(),
    )
}

/// By rail.
fn in_html(cluster: &Cluster, now: Moment) -> Vec<Maps> {
    let directory = tempfile::tempdir().unwrap();
    let [_, path] = report::save(cluster, now, directory.path()).unwrap();
    let symbol = |tile: &str| {
        let (class, rest) = tile.split_once('"').unwrap();
        let level = Level::VARIANTS
            .iter()
            .find(|level| level.to_string() == class);
        let text = || match rest.split_once("</text>").unwrap().0 {
            figure if figure.contains('≥') => State::CpuBound.symbol(),
            text => text.chars().next_back().unwrap(),
        };
        let symbol = ascii(level.map_or_else(text, |level| level.symbol()));
        assert_eq!(class == "fault", level.is_none() && is_fault(symbol));
        symbol
    };
    let map = |svg: &str| {
        let tiles = svg
            .split_once("</svg>")
            .unwrap()
            .0
            .split("<g class=\"")
            .skip(1);
        let symbols = tiles.map(symbol).collect_vec();
        symbols.chunks(HOSTS).map(String::from_iter).collect_vec()
    };
    let html = fs::read_to_string(path).unwrap();
    let maps = html.split("<svg class=\"map\"").skip(1).map(map);
    maps.tuples::<(_, _)>().map(<[_; 2]>::from).collect()
}

/// The maps of the worst rail, once all three have been seen to draw the same.
#[track_caller]
fn agreed_maps(cluster: &Cluster, now: Moment) -> Maps {
    let by_rail = cluster
        .rail_ids()
        .map(|rail| on_screen(cluster, now, Some(rail)));
    assert_eq!(in_html(cluster, now), by_rail.collect_vec());
    let maps = on_screen(cluster, now, None);
    assert_eq!(in_text(cluster, now), maps);
    maps
}

fn random_site(rng: &mut Rng) -> Site {
    Site {
        hosts: HOSTS,
        rack_size: RACK_SIZE,
        racks_configured: rng.bool(),
        rails: rng.usize(1..=2),
        rdma: rng.u8(..4) == 0,
        port_mbps: 100_000,
        ..Site::default()
    }
}

/// The pairs whose packets pass through a fault.
fn pairs_through(fault: &Fault) -> impl Iterator<Item = Pair> {
    let pairs = HostId::all(HOSTS).cartesian_product(HostId::all(HOSTS));
    let pairs = pairs.filter(|(from, to)| from != to);
    pairs.map(|(from, to)| Pair::new(from, to)).filter(|pair| {
        let [leaves, enters] = match fault.at {
            Place::Host(own) => pair.hosts().map(|host| host.0 + 1 == own),
            Place::Link(from, to) => [(pair.from.0 + 1, pair.to.0 + 1) == (from, to), false],
            Place::Uplink(rack) | Place::Rack(rack) => {
                let [from, to] = pair
                    .hosts()
                    .map(|host| host.index() / RACK_SIZE + 1 == rack);
                [from && !to, to && !from]
            }
            Place::Fabric => [true; 2],
            place => unreachable!("a flat site has no {place:?}"),
        };
        match fault.direction {
            Direction::Out => leaves,
            Direction::In => enters,
            Direction::Both => leaves || enters,
        }
    })
}

#[track_caller]
fn assert_shown(fault: &Fault, metric: Metric, cluster: &Cluster, now: Moment) -> Maps {
    let findings = lines(cluster, cluster.verdict().active());
    assert!(!findings.is_empty(), "no finding for {fault:?}");
    let maps = agreed_maps(cluster, now);
    for pair in pairs_through(fault) {
        let symbol = maps[metric as usize][pair.from.index()].as_bytes()[pair.to.index()];
        assert!(
            is_fault(symbol.into()),
            "{pair:?} under {fault:?}, {findings:?}: {maps:#?}"
        );
    }
    maps
}

#[test]
fn no_cell_that_a_finding_covers_is_calm() {
    use Direction::{Both, In, Out};
    use Metric::{Bandwidth, Latency};
    for seed in 0..3 {
        let mut rng = Rng::with_seed(seed);
        let host = Place::Host(rng.u32(1..=HOSTS as u32));
        let way = [Out, In, Both][seed as usize % 3];
        let slows = Effect::SlowsTo(0.2 + 0.5 * rng.f64());
        for (at, does, direction, metric, state) in [
            (host, slows, way, Bandwidth, None),
            (Place::Link(2, 7), slows, Out, Bandwidth, None),
            (Place::Uplink(2), slows, way, Bandwidth, None),
            (host, Effect::TrainsTo(0.5), Both, Bandwidth, None),
            (host, Effect::DelaysMicros(400), Both, Latency, None),
            (host, Effect::Loses(0.01), way, Latency, Some(State::Loss)),
            (
                host,
                Effect::DropsPacketsOver(1400),
                way,
                Latency,
                Some(State::Mtu),
            ),
            (host, Effect::Corrupts, Both, Latency, None),
            (host, Effect::Firewall, In, Latency, Some(State::Blocked)),
            (
                host,
                Effect::CableOut,
                Both,
                Bandwidth,
                Some(State::LinkDown),
            ),
            (
                host,
                Effect::NicMissing,
                Both,
                Bandwidth,
                Some(State::LinkMissing),
            ),
            (host, Effect::Dies, Both, Bandwidth, Some(State::HostDown)),
        ] {
            let fault = Fault {
                rail: Some(0),
                ..Fault::new(at, does, direction)
            };
            let (cluster, now) =
                check(Setup::new(random_site(&mut rng), vec![fault.clone()], seed));
            let maps = assert_shown(&fault, metric, &cluster, now);
            let shows = |state: State| {
                maps[metric as usize]
                    .concat()
                    .contains(ascii(state.symbol()))
            };
            assert!(state.is_none_or(shows), "{fault:?}: {maps:#?}");
        }
    }
}

fn one_rail() -> Site {
    Site {
        hosts: HOSTS,
        ..Site::default()
    }
}

#[test]
fn a_shortfall_within_scatter_is_shown_once_a_finding_confirms_it() {
    let fault = Fault::new(Place::Host(3), Effect::SlowsTo(0.91), Direction::Out);
    let mut setup = Setup::new(one_rail(), vec![fault.clone()], 0);
    setup.settings.tolerance = Some(Share(0.05));
    let (cluster, now) = check(setup);
    assert_shown(&fault, Metric::Bandwidth, &cluster, now);
}

#[test]
fn a_fabric_that_is_evenly_slower_than_its_baseline_is_not_calm() {
    let (before, _) = check(Setup::new(one_rail(), Vec::new(), 0));
    let rail = &before.rails()[0];
    let baseline = rail.matrix.iter().map(|(pair, cell)| BaselinePair {
        pair,
        network: rail.layout.network.clone(),
        from_port: None,
        transport: rail.layout.transport,
        rate: cell.bandwidth.measured().map(|burst| burst.rate()),
        p50: None,
    });
    let fault = Fault::new(Place::Fabric, Effect::SlowsTo(0.7), Direction::Both);
    let mut setup = Setup::new(one_rail(), vec![fault.clone()], 1);
    setup.settings.baseline = Some(baseline.collect_vec().into());
    let (cluster, now) = check(setup);
    assert_shown(&fault, Metric::Bandwidth, &cluster, now);
}

#[test]
fn a_fabric_that_slows_down_is_not_calm_once_its_new_rate_is_typical() {
    let fault = Fault {
        from_second: 20.0,
        ..Fault::new(Place::Fabric, Effect::SlowsTo(0.5), Direction::Both)
    };
    let setup = Setup::new(one_rail(), vec![fault.clone()], 0);
    let mut simulation = start(setup, Mode::Watch(None));
    simulation.run_until(second(300.0)).unwrap();
    let cluster = simulation.survey().cluster();
    assert_shown(&fault, Metric::Bandwidth, cluster, simulation.now());
}

#[test]
fn a_pair_with_no_route_is_not_calm() {
    let (mut cluster, now) = check(Setup::new(one_rail(), Vec::new(), 0));
    let no_route = Change::Missed {
        rail: RailId(0),
        pair: Pair::new(HostId(0), HostId(1)),
        metric: Metric::Latency,
        gap: Gap::Probe(Failure::NoRoute),
        traffic: Bytes(0),
        source_port: None,
    };
    cluster.apply(&no_route, now);
    let [latency, _] = agreed_maps(&cluster, now);
    assert!(
        latency[0].starts_with("\\R:") && is_fault('R'),
        "{latency:#?}"
    );
}

#[test]
fn a_healthy_fabric_is_calm_at_any_tolerance() {
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let mut site = random_site(&mut rng);
        // Oversubscribed racks and slow CPUs are no faults.
        match seed % 4 {
            0 => site.uplink_mbps = Some(site.port_mbps),
            1 => site.cpu_mbps = Some(site.port_mbps / 2).filter(|_| !site.rdma),
            _ => {}
        }
        // There RDMA retests run out of time, which may leave a disturbed probe as the latest one.
        if site.rdma && site.uplink_mbps.is_some() {
            site.glitches = 0.0;
        }
        let is_configured = site.cpu_mbps.is_none() && rng.bool();
        let mut setup = Setup::new(site.clone(), Vec::new(), seed);
        setup.settings.expect_bandwidth = is_configured.then_some(BitsPerSec::from_mbps(100_000));
        setup.settings.tolerance = [None, Some(Share(0.05)), Some(Share(0.1))][seed as usize % 3];
        let mut simulation = start(setup.clone(), Mode::Once);
        let mut changes = Vec::new();
        while !simulation.survey().is_finished() {
            let record = |change, at| changes.push((change, at));
            simulation.step(record).unwrap();
        }
        let now = simulation.now();
        // A run under a tolerance tighter than the scatter would have findings, so only the maps get it.
        // A looser run does not retest all that those maps would show.
        let own = setup.settings.pair_tolerance();
        let tighter = (own <= RATE_SCATTER).then_some(Share(0.01));
        for tolerance in [own, Share(0.99)].into_iter().chain(tighter) {
            let settings = Settings {
                tolerance: Some(tolerance),
                ..setup.settings.clone()
            };
            let mut cluster = Cluster::new(site.specs(), settings, SystemTime::UNIX_EPOCH);
            for (change, at) in &changes {
                cluster.apply(change, *at);
            }
            assert_eq!(lines(&cluster, cluster.verdict().active()), [""; 0]);
            let maps = agreed_maps(&cluster, now);
            let is_calm = !maps.iter().flatten().any(|row| row.contains(is_fault));
            assert!(is_calm, "seed {seed} at {tolerance}, {site:?}: {maps:#?}");
        }
    }
}
