//! What counts as idle, and when probes may start.

use super::*;
use crate::units::BitsPerSec;
use crate::wire::facts::PortFacts;
use crate::wire::power::PowerScope;

const SECOND: Duration = Duration::from_secs(1);

fn quiet(watts: f64) -> PowerSample {
    PowerSample {
        span: SECOND,
        draw: Draw::Known {
            watts: Watts(watts),
            scope: PowerScope::Cpu,
        },
        cpu_busy: Some(Share(0.016)),
        ..PowerSample::default()
    }
}

fn with(watts: f64, change: impl Fn(&mut PowerSample)) -> PowerSample {
    let mut sample = quiet(watts);
    change(&mut sample);
    sample
}

fn gpu(state: GpuState) -> Gpu {
    Gpu {
        state,
        ..Gpu::default()
    }
}

fn after(samples: &[PowerSample]) -> Power {
    let (mut power, mut now) = (Power::default(), Moment::START);
    for sample in samples {
        now = now + sample.span;
        power.record(sample, &[], false, now);
    }
    power
}

#[test]
fn only_quiet_readings_make_the_idle_figure() {
    let disturbances: [fn(&mut PowerSample); 7] = [
        |sample| sample.probing = true,
        |sample| sample.gpus_stale = true,
        |sample| sample.doubtful = true,
        |sample| sample.cpu_busy = Some(Share(0.05)),
        |sample| sample.cpu_busy = None,
        |sample| sample.gpus = vec![gpu(GpuState::Computing)],
        |sample| sample.gpus = vec![gpu(GpuState::Unknown)],
    ];
    for disturb in disturbances {
        let power = after(&[quiet(140.0), with(150.0, disturb), with(150.0, disturb)]);
        assert_eq!(
            (power.watts(), power.idle_watts()),
            (Some(Watts(150.0)), Some(Watts(140.0)))
        );
    }
    assert_eq!(
        after(&[quiet(138.0), quiet(400.0), quiet(142.0)]).idle_watts(),
        Some(Watts(140.0))
    );
}

#[test]
fn others_traffic_makes_a_host_busy() {
    let mut port = Port::new(PortFacts::default());
    port.load = Some(crate::model::port::Load {
        foreign: BitsPerSec::from_mbps(300),
        ..Default::default()
    });
    let mut power = Power::default();
    power.record(&quiet(200.0), &[port], false, Moment::START);
    assert_eq!(
        (power.activity(), power.idle_watts()),
        (Activity::Busy, None)
    );
}

#[test]
fn a_slow_sensor_is_not_believed_just_after_a_job() {
    let slow = |watts| with(watts, |sample| sample.lag = 3 * SECOND);
    let job = with(480.0, |sample| sample.cpu_busy = Some(Share(1.0)));
    let power = after(&[job, slow(400.0), slow(300.0), slow(200.0), slow(140.0)]);
    assert_eq!(power.idle_watts(), Some(Watts(140.0)));
}

#[test]
fn figures_of_two_scopes_are_never_mixed() {
    let node = with(0.0, |sample| {
        sample.draw = Draw::Known {
            watts: Watts(155.0),
            scope: PowerScope::Node,
        };
    });
    assert_eq!(
        after(&[quiet(140.0), quiet(140.0), node]).idle_watts(),
        Some(Watts(155.0))
    );
}

#[test]
fn probes_wait_only_for_readings_that_will_come() {
    let waits = |samples: &[PowerSample]| after(samples).wants_quiet();
    let half = || with(140.0, |sample| sample.span = SECOND / 2);
    assert!(waits(&[]) && waits(&[PowerSample::default()]) && waits(&[half()]));
    assert!(!waits(&[half(), half()]));
    assert!(!waits(&[
        with(0.0, |sample| sample.draw = Draw::Unknown(String::new()))
    ]));
    assert!(!waits(&[
        with(480.0, |sample| sample.cpu_busy = Some(Share(0.9)))
    ]));
    assert!(waits(&vec![
        with(140.0, |sample| sample.gpus_pending = true);
        6
    ]));
    assert!(!waits(&vec![
        with(140.0, |sample| sample.cpu_busy = None);
        4
    ]));
}

#[test]
fn a_gpu_job_outlasts_its_pauses() {
    let mut samples = vec![with(600.0, |sample| {
        sample.gpus = vec![gpu(GpuState::Computing)]
    })];
    samples.extend(vec![
        with(90.0, |sample| sample.gpus =
            vec![gpu(GpuState::Idle)]);
        6
    ]);
    assert!(after(&samples[..3]).gpu_computing());
    assert!(!after(&samples).gpu_computing());
}

#[test]
fn a_job_on_a_few_of_many_cpus_is_not_idle() {
    for (threads, activity) in [
        (1.0, Activity::Idle),
        (1.99, Activity::Busy),
        (12.0, Activity::Busy),
    ] {
        let sample = with(300.0, |sample| {
            (sample.cpus, sample.cpu_busy) = (256, Some(Share(threads / 256.0)))
        });
        let power = after(&[sample]);
        assert_eq!(power.activity(), activity, "{threads}");
        assert_eq!(power.idle.is_some(), activity == Activity::Idle);
    }
}

#[test]
fn probes_wait_out_a_lag_of_seconds_but_not_one_of_minutes() {
    let lagging = |lag, count| {
        after(&vec![
            with(140.0, |sample| sample.lag = lag * SECOND);
            count
        ])
    };
    assert_eq!(lagging(5, 5).idle_watts(), None);
    assert!(lagging(5, 7).wants_quiet() && !lagging(5, 8).wants_quiet());
    assert_eq!(lagging(5, 8).idle_watts(), Some(Watts(140.0)));
    assert!(!lagging(300, 1).wants_quiet());
}

#[test]
fn no_duration_is_too_long() {
    for lag in [Duration::ZERO, Duration::MAX] {
        let endless = with(140.0, |sample| {
            (sample.span, sample.lag) = (Duration::MAX, lag)
        });
        let power = after(&[endless.clone(), endless, quiet(140.0)]);
        assert!(!power.wants_quiet());
        assert!(power.idle_watts().unwrap().0.is_finite());
    }
}
