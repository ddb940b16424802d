//! Agents that send nonsense: it is refused and reported, and never panics the head.

mod arbitrary;

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use crossterm::event::KeyCode;
use fabtop::model::settings::{Probes, Settings};
use fabtop::model::{
    Cluster, HostEvent, HostId, HostSpec, HostState, Incomplete, Kind, RunOutcome, validate,
};
use fabtop::report::{self, Format, Output, Report, metrics};
use fabtop::survey::{Action, Event, Mode, Survey, SurveyError, TICK};
use fabtop::tui::theme::{Charset, Depth, Palette, Theme};
use fabtop::tui::{DisplayMode, Playback, Screen, Snapshot};
use fabtop::units::{BitsPerSec, Bytes, Moment, Nanos, Share, Watts};
use fabtop::wire::facts::{HostFacts, Link, PortFacts};
use fabtop::wire::ports::{PortSample, PortsSample, Traffic};
use fabtop::wire::power::{Draw, PowerSample, PowerScope};
use fabtop::wire::probe::{
    Burst, Delivery, FlowRate, MAX_HOPS, Measurement, Method, Outcome, Path, Probe, ProbeId, Train,
};
use fabtop::wire::{Command, Message};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use self::arbitrary::Arbitrary;

const HOSTS: usize = 4;
const BROKEN: HostId = HostId(2);
/// Hosts in one subnet, and so on one leaf.
const FLAT: u32 = HOSTS as u32;
const ROUTED: u32 = 2;
const RATE: BitsPerSec = BitsPerSec::from_mbps(940);
const LINK: Link = Link {
    up: true,
    speed: Some(BitsPerSec::from_mbps(1000)),
    width: None,
    half_duplex: false,
    unmanaged: false,
};

/// A survey of agents that answer at once. The simulator's agents only ever tell the truth.
struct Run {
    survey: Survey,
    /// As a replay would build it.
    replayed: Cluster,
    now: Moment,
    /// What the agents are about to send.
    outbox: VecDeque<(HostId, Message)>,
}

impl Run {
    fn new(settings: Settings, mode: Mode, rack_size: u32) -> Self {
        let specs = (1..=HOSTS).map(|number| HostSpec::named(format!("n{number}")));
        let cluster = Cluster::new(specs.collect(), settings, SystemTime::UNIX_EPOCH);
        Self {
            replayed: cluster.clone(),
            survey: Survey::new(cluster, mode),
            now: Moment::START,
            outbox: HostId::all(HOSTS)
                .map(|host| (host, facts(host, rack_size)))
                .collect(),
        }
    }

    /// `garble` gives what arrives in place of each message.
    fn go_on(
        &mut self,
        seconds: u32,
        mut garble: impl FnMut(HostId, Message) -> Vec<HostEvent>,
    ) -> Result<(), SurveyError> {
        let ticks_per_second = Duration::from_secs(1).div_duration_f64(TICK) as u32;
        for tick in 0..seconds * ticks_per_second {
            if self.survey.is_finished() {
                break;
            }
            if tick % ticks_per_second == 0 {
                let samples = [ports(self.now), power()];
                let all = itertools::iproduct!(HostId::all(HOSTS), samples);
                self.outbox.extend(all);
            }
            for (host, message) in std::mem::take(&mut self.outbox) {
                for news in garble(host, message) {
                    self.handle(Event::Host(host, news))?;
                }
            }
            self.handle(Event::Tick)?;
            self.now = self.now + TICK;
        }
        Ok(())
    }

    fn handle(&mut self, event: Event) -> Result<(), SurveyError> {
        self.survey.handle(event, self.now)?;
        while let Some(action) = self.survey.next_action() {
            match action {
                Action::LookUp(address) => {
                    let name = format!("\x1b[2J\n界<b>\"{address}");
                    self.survey
                        .handle(Event::LookedUp(address, Some(name)), self.now)?;
                }
                Action::Send(host, command) => {
                    let answer = answer(command, self.now);
                    self.outbox.extend(answer.map(|message| (host, message)));
                }
                // Whatever the survey has taken, a replay must take too.
                Action::Record(change) => {
                    validate::change(&self.replayed, &change).unwrap();
                    self.replayed.apply(&change, self.now);
                }
            }
        }
        Ok(())
    }
}

fn facts(host: HostId, rack_size: u32) -> Message {
    let address = format!("10.0.{}.{}/24", host.0 / rack_size, host.0 + 1);
    let port = PortFacts {
        name: "eth0".into(),
        addresses: vec![address.parse().unwrap()],
        pci: Some("0000:11:00.0".into()),
        mtu: Some(1500),
        link: LINK,
        ..PortFacts::default()
    };
    Message::Facts(Box::new(HostFacts {
        cpus: 8,
        ports: vec![port],
        ..HostFacts::default()
    }))
}

fn ports(now: Moment) -> Message {
    Message::Ports(PortsSample {
        uptime: now.since_start(),
        ports: vec![PortSample {
            name: "eth0".into(),
            link: LINK,
            traffic: Some(Traffic::default()),
            ..PortSample::default()
        }],
    })
}

fn power() -> Message {
    Message::Power(Box::new(PowerSample {
        span: Duration::from_secs(1),
        draw: Draw::Known {
            watts: Watts(200.0),
            scope: PowerScope::Node,
        },
        cpu_busy: Some(Share(0.0)),
        ..PowerSample::default()
    }))
}

fn train() -> Measurement {
    Measurement::Train(Train {
        round_trips: vec![Nanos::from_micros(20); 4],
        delivery: Some(Delivery::default()),
        ..Train::default()
    })
}

fn burst() -> Measurement {
    burst_with(FlowRate::Alone(RATE))
}

fn burst_with(flow: FlowRate) -> Measurement {
    Measurement::Burst(Burst {
        rate: RATE,
        streams: 1,
        flow: Some(flow),
        ..Burst::default()
    })
}

/// Over one of two spines.
fn path(probe: &Probe, source_port: u16) -> Measurement {
    let leaf = |host| match host {
        IpAddr::V4(host) => IpAddr::from([10, 1, 0, host.octets()[2]]),
        IpAddr::V6(_) => unreachable!("the hosts have no IPv6 address"),
    };
    let spine = IpAddr::from([10, 2, 0, (source_port % 2) as u8]);
    let (from, to) = (probe.route.source.address, probe.route.target.ip());
    Measurement::Path(Path {
        hops: [leaf(from), spine, leaf(to)].map(Some).into(),
        arrived: true,
    })
}

fn answer(command: Command, now: Moment) -> Option<Message> {
    Some(match command {
        Command::Ping => Message::Pong,
        Command::Listen(endpoint) => Message::Listening(endpoint.address, Ok(4000)),
        Command::SamplePorts => ports(now),
        Command::Probe(id, probe) => {
            let source_port = probe.source_port.unwrap_or(id.0 as u16 | 1 << 15);
            let measurement = match probe.method {
                Method::Burst(_) | Method::RdmaBandwidth(..) | Method::Load(..) => burst(),
                Method::Train(_) | Method::RdmaLatency(..) => train(),
                Method::Trace(_) => path(&probe, source_port),
            };
            let outcome = Outcome {
                result: Ok(measurement),
                traffic: Bytes(10_000),
                load: Duration::from_millis(20),
                source_port: Some(source_port),
            };
            Message::Outcome(id, outcome)
        }
        _ => return None,
    })
}

/// A check in which `spoil` alters each message of one host. It must end before any probe times out.
fn check_with(settings: Settings, spoil: impl Fn(&mut Message)) -> Cluster {
    let mut run = Run::new(settings, Mode::Once, FLAT);
    let garble = |host, mut message| {
        if host == BROKEN {
            spoil(&mut message);
        }
        vec![HostEvent::Message(message)]
    };
    run.go_on(25, garble).unwrap();
    assert!(run.survey.is_finished());
    run.survey.into_cluster()
}

#[track_caller]
fn assert_told_once(cluster: &Cluster, cause: &str) {
    let notes = &cluster.verdict().notes;
    let refusals = notes
        .iter()
        .filter(|note| note.text.contains("invalid data"));
    let is_right = |note: &str| note.starts_with("n3: ") && note.contains(cause);
    assert!(
        matches!(Vec::from_iter(refusals)[..], [note] if is_right(&note.text)),
        "{notes:?}"
    );
}

#[test]
fn valid_messages_draw_no_note() {
    let cluster = check_with(Settings::default(), |_| {});
    assert_eq!(cluster.outcome(), RunOutcome::Clean);
    assert_eq!(cluster.verdict().notes, []);
}

#[test]
fn a_refused_result_fails_its_probe_at_once_and_is_told_once() {
    type Spoil = fn(&mut Outcome);
    let cases: [(Spoil, &str); 6] = [
        (|outcome| outcome.load = Duration::MAX, "a probe's duration"),
        (
            |outcome| outcome.result = Ok(Measurement::Train(Train::default())),
            "the number of round trips",
        ),
        (
            |outcome| outcome.result = Ok(train()),
            "belongs to no probe",
        ),
        (
            |outcome| outcome.result = Ok(Measurement::Path(Path::default())),
            "belongs to no probe",
        ),
        (
            |outcome| {
                let (hops, arrived) = (vec![None; usize::from(MAX_HOPS) + 1], true);
                outcome.result = Ok(Measurement::Path(Path { hops, arrived }));
            },
            "the number of hops",
        ),
        (
            |outcome| outcome.result = Ok(burst_with(FlowRate::Lagging(BitsPerSec(u64::MAX)))),
            "a rate",
        ),
    ];
    for (spoil, cause) in cases {
        let cluster = check_with(Settings::default(), |message| {
            if let Message::Outcome(_, outcome) = message {
                spoil(outcome);
            }
        });
        assert_told_once(&cluster, cause);
        let finding = &cluster.verdict().findings[0].finding;
        assert_eq!(
            (finding.kind, &*finding.hosts),
            (Kind::Blocked, &[BROKEN][..])
        );
        assert!(finding.summary.contains(cause), "{}", finding.summary);
    }
}

#[test]
fn a_result_for_a_probe_that_was_never_sent_is_told() {
    let mut run = Run::new(Settings::default(), Mode::Once, FLAT);
    let garble = |host, message: Message| match &message {
        Message::Outcome(_, outcome) if host == BROKEN => {
            let stray = Message::Outcome(ProbeId(1 << 40), outcome.clone());
            vec![HostEvent::Message(stray), HostEvent::Message(message)]
        }
        _ => vec![HostEvent::Message(message)],
    };
    run.go_on(25, garble).unwrap();
    assert_told_once(run.survey.cluster(), "belongs to no probe");
}

#[test]
fn refused_facts_take_the_host_down_with_the_reason() {
    let cluster = check_with(Settings::default(), |message| {
        if let Message::Facts(facts) = message {
            facts.ports[0].link.speed = Some(BitsPerSec(u64::MAX));
        }
    });
    let state = &cluster[BROKEN].state;
    assert!(matches!(state, HostState::Down { reason, .. } if reason.contains("a link speed")));
    assert_eq!(cluster.outcome(), RunOutcome::Findings);
}

#[test]
fn an_agent_that_sends_no_facts_is_not_waited_for() {
    let cluster = check_with(Settings::default(), |message| {
        if let Message::Facts(_) = message {
            *message = Message::Pong;
        }
    });
    let state = &cluster[BROKEN].state;
    assert!(matches!(state, HostState::Down { reason, .. } if reason.contains("first message")));
}

#[test]
fn a_refused_power_reading_is_unknown() {
    let cluster = check_with(Settings::default(), |message| {
        if let Message::Power(sample) = message {
            let (watts, scope) = (Watts(f64::NAN), PowerScope::Node);
            sample.draw = Draw::Known { watts, scope };
        }
    });
    assert_told_once(&cluster, "a power reading");
    assert_eq!(cluster[BROKEN].power.watts(), None);
}

#[test]
fn a_passive_run_with_refused_counters_has_no_verdict() {
    let settings = Settings {
        probes: Probes::Passive,
        ..Settings::default()
    };
    let cluster = check_with(settings, |message| {
        if let Message::Ports(sample) = message {
            sample.uptime = Duration::MAX;
        }
    });
    assert_told_once(&cluster, "the uptime");
    let reasons = cluster.why_incomplete();
    assert_eq!(reasons, [Incomplete::NoCounters(vec![BROKEN])]);
}

fn draw_every_view(cluster: &Cluster, now: Moment, display_mode: DisplayMode) {
    let theme = Theme::new(&Palette::default(), Depth::Full, Charset::Unicode);
    let mut screen = Screen::new(cluster, theme, display_mode, Vec::new());
    let snapshot = Snapshot {
        cluster,
        now,
        playback: Playback::Live { recording: false },
        paused: false,
    };
    let keys = "mmni".chars().map(KeyCode::Char);
    let views = [KeyCode::Right, KeyCode::Esc, KeyCode::Enter, KeyCode::Esc];
    for key in keys.chain(views).chain("ve".chars().map(KeyCode::Char)) {
        screen.handle(&crossterm::event::Event::Key(key.into()), snapshot);
        let mut buffer = Buffer::empty(Rect::new(0, 0, 120, 40));
        screen.draw(snapshot, Duration::ZERO, &mut buffer);
    }
}

fn survive(seed: u64) {
    let mut arbitrary = Arbitrary::new(seed);
    let (settings, mode) = arbitrary.flags();
    let mut run = Run::new(settings, mode, [FLAT, ROUTED][seed as usize / 2 % 2]);
    // An error, such as that no host was reached, is an orderly end.
    let _ = run.go_on(15, |host, message| arbitrary.garble(host, message));
    run.survey.stop(run.now);

    let (cluster, now) = (run.survey.cluster(), run.now);
    let report = Report::new(cluster, now);
    for format in [Format::Text, Format::Json, Format::Csv] {
        let output = Output {
            format,
            ..Output::default()
        };
        report.write(&output, &mut io::sink()).unwrap();
    }
    report::save(cluster, now, tempfile::tempdir().unwrap().path()).unwrap();
    metrics::render(cluster);
    let display_mode = match seed % 8 {
        0 => DisplayMode::Kiosk,
        _ => DisplayMode::Interactive,
    };
    draw_every_view(cluster, now, display_mode);
}

#[test]
fn no_message_panics_the_survey_its_reports_or_the_screen() {
    let panics = |&seed: &u64| std::panic::catch_unwind(|| survive(seed)).is_err();
    let failed: Vec<_> = (0..60).filter(panics).collect();
    assert!(failed.is_empty(), "seeds {failed:?}");
}
