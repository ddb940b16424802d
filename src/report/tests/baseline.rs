//! The JSON report, read back as a baseline.

use tempfile::NamedTempFile;

use crate::input::baseline::load;
use crate::model::fixture::{self, RAIL, seconds};
use crate::model::{Baseline, Cluster, Direction, HostId, HostSpec, Kind, Pair, RunStage};
use crate::report::tests::formats;
use crate::report::{Report, json};
use crate::units::{BitsPerSec, Nanos};

fn report() -> String {
    let mut cluster = fixture::cluster(4);
    cluster.verdict_mut().findings.clear();
    report_of(&cluster)
}

fn report_of(cluster: &Cluster) -> String {
    formats::written(Report::new(cluster, seconds(4)), json::write)
}

fn saved(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

/// How many pairs are compared, and the note.
fn used(cluster: &Cluster) -> (usize, Option<String>) {
    let file = saved(report_of(cluster));
    let earlier = load(file.path(), &fixture::specs(4)).unwrap();
    (Vec::from(earlier.pairs).len(), earlier.note)
}

fn load_bytes(bytes: impl AsRef<[u8]>, names: &str) -> Result<Baseline, String> {
    let file = saved(bytes);
    let hosts: Vec<_> = names.split(' ').map(HostSpec::named).collect();
    let earlier = load(file.path(), &hosts).map_err(|error| format!("{error:#}"))?;
    Ok(earlier.pairs)
}

fn first_pair(baseline: &Baseline) -> (Option<BitsPerSec>, Option<Nanos>) {
    let pair = Pair::new(HostId(0), HostId(1));
    let old = baseline
        .get(&fixture::cluster(4)[RAIL].layout, pair)
        .unwrap();
    (old.rate, old.p50)
}

#[test]
fn figures_follow_their_hosts_by_name() {
    let baseline = load_bytes(report(), "n3 n1 n9").unwrap();
    assert_eq!(
        first_pair(&baseline),
        (Some(BitsPerSec(47_750_000)), Some(Nanos(21_000)))
    );
}

#[test]
fn figures_under_a_finding_are_left_out_with_a_note() {
    let mut cluster = fixture::cluster(4);
    let note = "the baseline has 1 finding (slow_host); 3 affected pairs will not be compared";
    assert_eq!(used(&cluster), (9, Some(note.to_owned())));
    let cases = [
        (Kind::Loss, vec![2], Some(Direction::Both), 6),
        (Kind::SlowLink, vec![1, 2], Some(Direction::Both), 10),
        (Kind::IdlePower, vec![2], None, 12),
        (Kind::SlowFabric, vec![0, 1, 2, 3], None, 0),
    ];
    for (kind, hosts, direction, compared) in cases {
        let finding = &mut cluster.verdict_mut().findings[0].finding;
        finding.hosts = hosts.into_iter().map(HostId).collect();
        (finding.kind, finding.direction) = (kind, direction);
        let (count, note) = used(&cluster);
        assert_eq!((count, note.is_some()), (compared, true), "{kind}");
    }
}

#[test]
fn a_run_that_was_cut_short_or_incomplete_is_used_with_a_note() {
    let mut cluster = fixture::cluster(4);
    cluster.verdict_mut().findings.clear();
    assert_eq!(used(&cluster), (12, None));
    cluster.verdict_mut().status.unexplained_pairs = 1;
    assert!(used(&cluster).1.unwrap().contains("is incomplete"));
    cluster.verdict_mut().status.stage = RunStage::CutShort;
    let (count, note) = used(&cluster);
    assert!(count == 12 && note.unwrap().contains("was cut short"));
}

#[test]
fn a_rate_that_a_cpu_limited_is_left_out() {
    let bound = report().replace(r#""cpu_bound":false"#, r#""cpu_bound":true"#);
    assert_eq!(first_pair(&load_bytes(bound, "n1 n2").unwrap()).0, None);
}

#[test]
fn a_report_that_was_saved_again_reads_the_same() {
    let windows = format!("\u{feff}{}", report().replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let respelled = report().replace("191000000", "1.91e8");
    for saved in [windows.into_bytes(), utf16, respelled.into_bytes()] {
        assert_eq!(load_bytes(saved, "n1 n2"), load_bytes(report(), "n1 n2"));
    }
}

#[test]
fn an_unfit_report_is_refused_with_the_cause() {
    let edited = |old, new| report().replace(old, new);
    let cases = [
        (String::new(), "n1 n2", "it is empty"),
        ("kind,host\n".into(), "n1 n2", "not a report"),
        (report()[..900].into(), "n1 n2", "cut off at line"),
        (
            edited(r#""schema": 1"#, r#""schema": 2"#),
            "n1 n2",
            "it has schema 2",
        ),
        (
            edited(r#""simulated": false"#, r#""simulated": true"#),
            "n1 n2",
            "simulated",
        ),
        (edited("191000000", r#""fast""#), "n1 n2", "at line 21"),
        (report(), "n4 n5 n6 n7", "from other hosts"),
        (
            edited("rtt_us", "a").replace("bits_per_second", "b"),
            "n1 n2",
            "no measured figure",
        ),
    ];
    for (text, names, cause) in cases {
        let error = load_bytes(text, names).unwrap_err();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}
