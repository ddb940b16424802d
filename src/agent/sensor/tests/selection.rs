//! Which sensor is chosen, and what happens to a sensor that hangs or fails.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::{figure, sample_of};
use crate::agent::fake_root::FakeRoot;
use crate::agent::sensor::polling::PolledSensor;
use crate::agent::sensor::reading::{RawReading, Sensor, SensorInfo, SensorValue};
use crate::agent::sensor::{HostSensors, hwmon, total};
use crate::units::Watts;
use crate::wire::power::{Gpu, PowerScope, PowerSource};

struct FakeSensor(PowerScope, Box<dyn FnMut() -> RawReading + Send>);

impl Sensor for FakeSensor {
    fn info(&self) -> SensorInfo {
        SensorInfo {
            backoff: Duration::from_secs(60),
            ..SensorInfo::new("the fake sensor", PowerSource::Hwmon, self.0)
        }
    }

    fn read(&mut self) -> RawReading {
        (self.1)()
    }
}

fn giving(scope: PowerScope, reading: impl Into<RawReading>) -> FakeSensor {
    let reading = reading.into();
    FakeSensor(scope, Box::new(move || reading.clone()))
}

fn steady(scope: PowerScope, watts: f64) -> FakeSensor {
    giving(scope, SensorValue::Known(Watts(watts)))
}

fn failing(scope: PowerScope, reason: &str) -> FakeSensor {
    giving(scope, SensorValue::Unknown(reason.to_owned()))
}

#[test]
fn a_whole_is_never_added_to_its_parts_nor_a_part_twice() {
    let parts = || {
        [
            steady(PowerScope::Cpu, 100.0),
            steady(PowerScope::Cpu, 99.0),
            steady(PowerScope::Gpu, 70.0),
            steady(PowerScope::Other, 5.0),
        ]
    };
    let with = |wholes: Vec<FakeSensor>| figure(&sample_of(parts().into_iter().chain(wholes)));
    assert_eq!(with(vec![]), "170 W cpu+gpu");
    assert_eq!(
        with(vec![steady(PowerScope::Module, 200.0)]),
        "200 W module"
    );
    assert_eq!(
        with(vec![
            steady(PowerScope::Module, 200.0),
            steady(PowerScope::Node, 300.0)
        ]),
        "300 W node"
    );
    assert_eq!(
        with(vec![failing(PowerScope::Node, "broken")]),
        "170 W cpu+gpu"
    );
    assert_eq!(
        with(vec![giving(PowerScope::Node, SensorValue::Pending)]),
        "170 W cpu+gpu"
    );
}

#[test]
fn a_figure_says_which_part_it_lacks() {
    let sample = sample_of([
        failing(PowerScope::Cpu, "only root may"),
        steady(PowerScope::Gpu, 70.0),
    ]);
    assert_eq!(
        (figure(&sample).as_str(), sample.caveat.as_deref()),
        ("70 W gpu", Some("only root may"))
    );
    assert_eq!(
        sample_of([
            failing(PowerScope::Cpu, "only root may"),
            steady(PowerScope::Node, 300.0)
        ])
        .caveat,
        None
    );
}

#[test]
fn an_unreliable_figure_is_chosen_last_and_marked() {
    let doubtful = || {
        let reading = RawReading {
            caveat: Some("deactivated".to_owned()),
            ..SensorValue::Known(Watts(300.0)).into()
        };
        giving(PowerScope::Node, reading)
    };
    assert_eq!(
        figure(&sample_of([doubtful(), steady(PowerScope::Cpu, 100.0)])),
        "100 W cpu"
    );
    let alone = sample_of([doubtful()]);
    assert_eq!(
        (figure(&alone).as_str(), alone.doubtful),
        ("300 W node", true)
    );
}

#[test]
fn a_host_with_no_sensor_of_known_scope_says_so_at_once() {
    assert!(figure(&sample_of([steady(PowerScope::Other, 5.0)])).starts_with("no power sensor"));
    let mut host = HostSensors::new(FakeRoot::new().path(), Vec::new()).unwrap();
    assert!(figure(&host.sample(Instant::now())).starts_with("no power sensor"));
}

#[test]
fn a_sensor_that_hangs_becomes_unknown() {
    let (_never, wait) = mpsc::channel();
    let hanging = FakeSensor(
        PowerScope::Node,
        Box::new(move || wait.recv().unwrap_or_default()),
    );
    let mut host = HostSensors::new(FakeRoot::new().path(), vec![Box::new(hanging)]).unwrap();
    let start = Instant::now();
    assert_eq!(figure(&host.sample(start)), "pending");
    assert_eq!(
        figure(&host.sample(start + Duration::from_secs(3))),
        "the fake sensor timed out"
    );
}

#[test]
fn a_broken_meter_is_left_alone_after_a_few_reads() {
    let reads = Arc::new(AtomicU32::new(0));
    let counted = Arc::clone(&reads);
    let read = move || {
        counted.fetch_add(1, Ordering::SeqCst);
        SensorValue::Unknown("broken".to_owned()).into()
    };
    let mut meter =
        PolledSensor::start(Box::new(FakeSensor(PowerScope::Node, Box::new(read)))).unwrap();
    let start = Instant::now();
    let mut reads_after = |seconds: std::ops::Range<u64>| {
        for now in seconds.map(|second| start + Duration::from_secs(second)) {
            meter.request(now);
            meter.wait(now, Instant::now() + Duration::from_secs(30));
        }
        reads.load(Ordering::SeqCst)
    };
    assert_eq!(reads_after(0..60), 3);
    assert_eq!(reads_after(60..120), 4);
}

#[test]
fn a_meter_that_averages_over_minutes_is_the_last_choice() {
    let root = FakeRoot::new();
    let files = [
        ("name", "power_meter"),
        ("power1_average", "900000000"),
        ("power1_average_interval", "300000"),
    ];
    root.put("sys/class/hwmon/hwmon0", &files);
    let mut meter = hwmon::gauges(&hwmon::chips(root.path())).remove(0);
    let mut beside = |mut other: FakeSensor| {
        let (first, second) = (meter.info(), other.info());
        figure(&total::of(&[
            (&first, meter.read()),
            (&second, other.read()),
        ]))
    };
    assert_eq!(beside(steady(PowerScope::Node, 300.0)), "300 W node");
    assert_eq!(beside(steady(PowerScope::Cpu, 100.0)), "100 W cpu");
    assert_eq!(
        beside(giving(PowerScope::Cpu, SensorValue::Pending)),
        "pending"
    );
    assert_eq!(
        beside(failing(PowerScope::Cpu, "only root may")),
        "900 W node"
    );
}

#[test]
fn gpus_are_stale_for_the_later_part_of_a_long_pause_between_polls() {
    let reading = RawReading {
        gpus: vec![Gpu::default()],
        valid_for: Duration::from_secs(10),
        ..SensorValue::Known(Watts(70.0)).into()
    };
    let mut sensor = PolledSensor::start(Box::new(giving(PowerScope::Gpu, reading))).unwrap();
    let start = Instant::now();
    sensor.request(start);
    let completed_at = start + Duration::from_secs(30);
    sensor.wait(start, completed_at);
    let stale =
        [1, 6].map(|seconds| sensor.has_stale_gpus(completed_at + Duration::from_secs(seconds)));
    assert_eq!(stale, [false, true]);
}
