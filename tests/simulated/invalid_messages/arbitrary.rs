//! Random messages, made by altering any part of a valid one, so that new fields are covered too.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use fabtop::model::settings::{Probes, Settings};
use fabtop::model::{HostEvent, HostId};
use fabtop::survey::Mode;
use fabtop::units::{BitsPerSec, Bytes, Nanos, Share, Watts};
use fabtop::wire::Message;
use fabtop::wire::facts::{Pcie, PcieLink, RdmaPort};
use fabtop::wire::ports::Counter;
use fabtop::wire::power::{CStates, Draw, Gpu, GpuState, PowerScope, SensorReading};
use fabtop::wire::probe::{Failure, FlowRate, MAX_HOPS, Measurement, Protocol};
use fastrand::Rng;
use serde_json::{Value, json};

/// Each type's ends, and the last values that the range checks let through.
const INTEGERS: [u64; 12] = [
    0,
    1,
    255,
    65_535,
    86_399,
    31_535_999,
    10_000_000,
    u32::MAX as u64,
    10_000_000_000_000,
    u32::MAX as u64 * 1_000_000,
    i64::MAX as u64,
    u64::MAX,
];
const FLOATS: [f64; 7] = [0.0, -1.0, 1.0, 1e-300, 100.0, 1e7, f64::MAX];
/// A leaf, a spine, a host, and addresses that no router should answer from.
const HOPS: [&str; 7] = [
    "10.1.0.0",
    "10.2.0.1",
    "10.0.0.1",
    "0.0.0.0",
    "255.255.255.255",
    "::1",
    "silent",
];
const TEXTS: [&str; 8] = [
    "",
    "eth0",
    "\x1b[2J\n界",
    "0.0.0.0/0",
    "10.0.0.1/32",
    "10.0.0.1/24",
    "::/0",
    "loopback",
];

pub struct Arbitrary {
    rng: Rng,
    /// The share of messages that are altered.
    rate: f64,
    /// With a seed, each host alters all messages of one type alike, so that findings are
    /// confirmed, and worded with the extreme figures.
    persistent: Option<u64>,
    /// To send again, late or from another host.
    earlier: Vec<Message>,
}

impl Arbitrary {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            rate: rng.choice([0.1, 0.4, 0.9]).unwrap(),
            persistent: rng.bool().then_some(seed),
            rng,
            earlier: Vec::new(),
        }
    }

    pub fn flags(&mut self) -> (Settings, Mode) {
        let settings = Settings {
            probes: self.pick([Probes::All, Probes::All, Probes::All, Probes::Passive]),
            max_traffic: self.pick([None, Some(Bytes(1 << 30))]),
            expect_bandwidth: self.pick([None, Some(BitsPerSec::from_mbps(1000))]),
            budget: Share(self.pick([1e-9, 0.02, 1.0])),
            force_load: self.rng.bool(),
            price_per_kwh: "$0.25".parse().ok(),
            ..Settings::default()
        };
        (settings, self.pick([Mode::Once, Mode::Watch(None)]))
    }

    /// What arrives in place of a valid message.
    pub fn garble(&mut self, host: HostId, message: Message) -> Vec<HostEvent> {
        if let Some(seed) = self.persistent {
            let key = (seed, host, std::mem::discriminant(&message));
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            self.rng.seed(hasher.hash_one(key));
        }
        self.earlier.push(message.clone());
        if self.rng.f64() > self.rate {
            return vec![HostEvent::Message(message)];
        }
        match self.rng.u8(..40) {
            0 => Vec::new(),
            1 => vec![HostEvent::Down(self.text()), HostEvent::Message(message)],
            2 => vec![HostEvent::Up { login: None }, HostEvent::Note(self.text())],
            3..8 => {
                let stray = self.rng.choice(&self.earlier).unwrap().clone();
                vec![
                    HostEvent::Message(self.altered(stray)),
                    HostEvent::Message(message),
                ]
            }
            _ => vec![HostEvent::Message(self.altered(message))],
        }
    }

    fn altered(&mut self, mut message: Message) -> Message {
        if self.rng.bool() {
            self.fill(&mut message);
        }
        for _ in 0..self.rng.u8(..6) {
            let mut value = serde_json::to_value(&message).unwrap();
            self.alter(&mut value);
            // The wire can't carry what doesn't fit the type.
            message = serde_json::from_value(value).unwrap_or(message);
        }
        // JSON has no such numbers, and the wire does.
        if let (Message::Power(sample), 0) = (&mut message, self.rng.u8(..8)) {
            let odd = self.pick([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]);
            match (&mut sample.draw, sample.gpus.first_mut()) {
                (_, Some(gpu)) => gpu.watts = Some(Watts(odd)),
                (Draw::Known { watts, .. }, _) if self.rng.bool() => *watts = Watts(odd),
                _ => sample.cpu_busy = Some(Share(odd)),
            }
        }
        message
    }

    /// Adds the parts that a plain host leaves out, and aims at the figures that are used most.
    fn fill(&mut self, message: &mut Message) {
        match message {
            Message::Facts(facts) => {
                let link = |lanes| PcieLink {
                    megatransfers: 16_000,
                    lanes,
                };
                let (current, max) = (link(self.pick([0, 8, 16])), link(16));
                facts.perftest = Some(self.text());
                facts.ports[0].pcie = Some(Pcie { current, max });
                facts.ports[0].rdma = Some(RdmaPort::default());
                facts.ports[0].master = self.pick([None, None, Some("eth0".into())]);
                facts.ports[0].parent = self.pick([None, None, Some("eth0".into())]);
            }
            Message::Ports(sample) => {
                let counter = self.pick([Counter::RxCrcErrors, Counter::PortXmitWait]);
                sample.ports[0].counters = vec![(counter, self.pick(INTEGERS))];
                sample.ports[0].link_losses = Some(self.pick(INTEGERS));
            }
            Message::Power(sample) => {
                sample.gpus = vec![Gpu {
                    watts: Some(Watts(70.0)),
                    clock: Some(Share(1.0)),
                    state: self.pick([GpuState::Idle, GpuState::Lost, GpuState::Computing]),
                    ..Gpu::default()
                }];
                sample.sensors = vec![SensorReading {
                    draw: sample.draw.clone(),
                    ..SensorReading::default()
                }];
                sample.evidence.cstates = Some(CStates {
                    residency: Some(Share(0.5)),
                    ..CStates::default()
                });
                let (watts, scope) = (Watts(self.pick(FLOATS)), PowerScope::Node);
                sample.draw = Draw::Known { watts, scope };
                sample.span = Duration::from_secs(self.pick(INTEGERS));
                sample.lag = Duration::from_secs(self.pick([0, 300]));
            }
            Message::Outcome(_, outcome) if self.rng.u8(..4) == 0 => {
                let (blocked, error) =
                    (Failure::Blocked(Protocol::Udp), Failure::Error(self.text()));
                outcome.result =
                    Err(self.pick([blocked, error, Failure::NoRoute, Failure::OverLimit]));
            }
            Message::Outcome(_, outcome) => {
                let figure = self.pick(INTEGERS);
                match (self.rng.u8(..6), &mut outcome.result) {
                    (0, _) => outcome.load = Duration::from_secs(figure),
                    (1, _) => outcome.traffic = Bytes(figure),
                    (2, _) => outcome.source_port = self.pick([None, Some(figure as u16)]),
                    (3, Ok(Measurement::Burst(burst))) => {
                        let flow =
                            self.pick([FlowRate::Alone, FlowRate::AtLeast, FlowRate::Lagging]);
                        burst.flow = Some(flow(BitsPerSec(figure)));
                    }
                    (_, Ok(Measurement::Path(path))) => {
                        let hops = 0..self.pick([0, 1, 2, 3, 5, MAX_HOPS]);
                        path.hops = hops.map(|_| self.pick(HOPS).parse().ok()).collect();
                        path.arrived = self.rng.bool();
                    }
                    (_, Ok(Measurement::Burst(burst))) => burst.rate = BitsPerSec(figure),
                    (_, Ok(Measurement::Train(train))) => train.round_trips = vec![Nanos(figure)],
                    _ => {}
                }
            }
            _ => {}
        }
    }

    fn alter(&mut self, value: &mut Value) {
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                let place = self.rng.usize(..fields.len());
                self.alter(fields.values_mut().nth(place).unwrap());
            }
            Value::Array(items) if !items.is_empty() => match self.rng.u8(..16) {
                0 => items.clear(),
                1 => {
                    // Only numbers are cheap enough to go past the limits.
                    let most = if items[0].is_number() { 70_000 } else { 40 };
                    items.resize(self.pick([2, 40, most]), items[0].clone());
                }
                _ => {
                    let place = self.rng.usize(..items.len());
                    self.alter(&mut items[place]);
                }
            },
            Value::Bool(flag) => *flag = !*flag,
            Value::String(text) => *text = self.text(),
            Value::Number(number) if number.is_f64() => *value = json!(self.pick(FLOATS)),
            _ if self.rng.u8(..8) == 0 => *value = Value::Null,
            _ => *value = json!(self.pick(INTEGERS)),
        }
    }

    fn text(&mut self) -> String {
        match self.rng.u8(..30) {
            0 => "x".repeat(70_000),
            _ => self.pick(TEXTS).to_owned(),
        }
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }
}
