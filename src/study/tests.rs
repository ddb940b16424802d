//! What holds for every study: advice comes first, none comes from noise, and time is kept.

use std::time::Duration;

use clap::ValueEnum;

use super::conclusion::AdviceKind;
use super::simulated::{Qdisc, SimTestbed, finish};
use super::{Abort, Conclusion, StudyKind, TextStyle};

fn every_study() -> impl Iterator<Item = StudyKind> {
    StudyKind::value_variants().iter().copied()
}

/// Every study has something to advise here.
fn with_a_slow_host() -> SimTestbed {
    SimTestbed::at_mbps(&[1000, 1000, 1000, 200])
}

fn run(kind: StudyKind, testbed: &mut SimTestbed) -> (Conclusion, Option<Abort>) {
    finish(kind.run(testbed.options.clone(), testbed))
}

fn text(conclusion: &Conclusion) -> String {
    conclusion.to_text("Study", TextStyle::default())
}

fn advises_action(conclusion: &Conclusion) -> bool {
    let mut advice = conclusion.advice.iter();
    advice.any(|advice| advice.kind == AdviceKind::Action)
}

#[test]
fn the_text_leads_with_what_to_do() {
    for kind in every_study() {
        let (_, conclusion) = with_a_slow_host().study(kind);
        let (text, first) = (text(&conclusion), &conclusion.advice[0]);
        assert_eq!(first.kind, AdviceKind::Action, "{text}");
        assert!(text.starts_with(&format!("Advice: {first}\n")), "{text}");
    }
}

#[test]
fn a_study_that_measured_nothing_says_so_first() {
    for kind in every_study() {
        let mut testbed = with_a_slow_host();
        testbed.abort = Some((0, Abort::Interrupted));
        let text = text(&testbed.study(kind).1);
        assert!(text.starts_with("Advice: none"), "{text}");
    }
}

#[test]
fn noise_alone_gives_no_advice() {
    const RUNS: u64 = 20;
    for kind in every_study() {
        let conclusions = (0..RUNS).map(|seed| {
            let mut testbed = SimTestbed::at_mbps(&[200; 3]).with_sensors();
            (testbed.call_us, testbed.wake_up_us) = (0.0, 0.0);
            testbed.qdisc = Qdisc::Isolated;
            testbed.noise = 1.0;
            testbed.random.seed(seed);
            testbed.options.dvfs = true;
            testbed.max_time = kind.default_max_time(&testbed.options);
            testbed.study(kind).1
        });
        let (false_alarms, others): (Vec<_>, Vec<_>) = conclusions.partition(advises_action);
        // A 95% interval is wrong once in 20, and a study makes two or three comparisons.
        assert!(
            false_alarms.len() <= 2,
            "{kind}: {:#?}",
            false_alarms
                .iter()
                .map(|one| &one.advice)
                .collect::<Vec<_>>()
        );
        for text in others.iter().map(text) {
            assert!(text.contains("was measurable between"), "{text}");
        }
    }
}

#[test]
fn a_single_repeat_gives_no_advice_however_large_the_difference() {
    // The trials up to the end of the first pass, or to the middle of it for jitter, where the
    // quiet and the loaded trial each count as a repeat of the arrival times.
    let first_pass = |kind| match kind {
        StudyKind::Energy | StudyKind::Priority => 7,
        StudyKind::Wait => 13,
        StudyKind::Jitter => 1,
        StudyKind::Model => 40,
    };
    for kind in every_study() {
        let mut testbed = with_a_slow_host();
        testbed.abort = Some((first_pass(kind), Abort::Interrupted));
        let (_, conclusion) = testbed.study(kind);
        let text = text(&conclusion);
        assert!(!advises_action(&conclusion), "{text}");
        assert!(text.contains("too few or too noisy"), "{text}");
        assert!(text.contains("raise --max-time"), "{text}");
    }
}

#[test]
fn a_study_is_complete_before_max_time_however_slow_the_sensors() {
    for kind in every_study() {
        for (sensor_lag, seconds) in itertools::iproduct!([0, 1, 5, 14, 300], [15, 40, 90]) {
            let mut testbed = with_a_slow_host().with_sensors();
            testbed.sensor_lag = sensor_lag;
            testbed.rdma = true;
            testbed.options.dvfs = true;
            testbed.max_time = Duration::from_secs(seconds);
            let (conclusion, abort) = run(kind, &mut testbed);
            let case = format!("{kind} in {seconds} s, with a lag of {sensor_lag} s");
            assert_eq!((abort, conclusion.missing), (None, vec![]), "{case}");
        }
    }
}

#[test]
fn sensors_too_slow_for_max_time_get_a_note_with_a_time_that_is_enough() {
    let study = |minutes: u64| {
        let mut testbed = SimTestbed::at_mbps(&[200; 2]).with_sensors();
        testbed.sensor_lag = 5;
        testbed.max_time = Duration::from_secs(60 * minutes);
        testbed.study(StudyKind::Energy)
    };
    let (found, conclusion) = study(2);
    assert!(found["rows"][0]["joules_per_gb"].is_null());
    assert!(
        conclusion.notes[0].ends_with("give --max-time 8m."),
        "{conclusion:?}"
    );
    assert!(study(8).0["rows"][0]["joules_per_gb_ci95"].is_array());
}

#[test]
fn trials_too_long_for_max_time_end_the_study_and_are_listed_as_missing() {
    for kind in every_study() {
        let mut testbed = SimTestbed::at_mbps(&[1; 3]);
        testbed.max_time = Duration::from_secs(5);
        let (conclusion, abort) = run(kind, &mut testbed);
        assert_eq!(abort, Some(Abort::OutOfTime), "{kind}");
        assert!(!conclusion.missing.is_empty(), "{kind}");
    }
}

#[test]
fn running_out_of_time_during_a_repeat_leaves_the_study_complete() {
    let mut testbed = with_a_slow_host();
    testbed.abort = Some((3, Abort::OutOfTime));
    let (conclusion, abort) = run(StudyKind::Jitter, &mut testbed);
    assert_eq!((abort, conclusion.missing), (None, vec![]));
}
