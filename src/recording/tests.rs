use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::*;
use crate::model::fixture::{self, seconds};
use crate::model::{Cluster, HostId, LogTopic, Pair, RailId, RunStage, SwitchSpec};
use crate::report::tests::formats;
use crate::sim::Simulation;
use crate::units::{BitsPerSec, Bytes};

struct TempRecording {
    _directory: TempDir,
    path: PathBuf,
}

impl TempRecording {
    fn blank() -> Self {
        Self::named("run.jsonl")
    }

    fn named(name: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self {
            path: directory.path().join(name),
            _directory: directory,
        }
    }

    /// Four hosts, and a change each second.
    fn of(changes: impl IntoIterator<Item = Change>) -> Self {
        Self::blank().with(changes)
    }

    fn with(self, changes: impl IntoIterator<Item = Change>) -> Self {
        let mut recorder = Recorder::create(&self.path, &fixture::empty(4)).unwrap();
        for (second, change) in (1..).zip(changes) {
            recorder.record(change, seconds(second)).unwrap();
        }
        recorder.finish().unwrap();
        self
    }

    fn text(&self) -> String {
        std::fs::read_to_string(&self.path).unwrap()
    }

    fn play(&self, content: impl AsRef<[u8]>) -> Result<Player, String> {
        std::fs::write(&self.path, content).unwrap();
        let mut player = Player::open(&self.path).map_err(|error| format!("{error:#}"))?;
        player.seek(player.length()).unwrap();
        Ok(player)
    }
}

fn filler(bytes: usize) -> Change {
    Change::Log {
        topic: LogTopic::Info,
        text: "x".repeat(bytes).into(),
    }
}

fn figures(cluster: &Cluster) -> impl PartialEq + std::fmt::Debug + use<> {
    let cells = cluster.rails().iter().flat_map(|rail| rail.matrix.iter());
    let cells: Vec<_> = cells.map(|(pair, cell)| (pair, *cell)).collect();
    (
        cells,
        cluster.traffic(),
        cluster.verdict().findings.clone(),
        cluster.log().len(),
    )
}

#[test]
fn seeking_either_way_gives_the_cluster_as_it_was() {
    for name in ["run.jsonl", "run.jsonl.zst"] {
        assert_seeks(TempRecording::named(name));
    }
}

fn assert_seeks(recording: TempRecording) {
    // Long enough for several checkpoints.
    let changes = fixture::incident(4).into_iter();
    let changes: Vec<_> = changes
        .flat_map(|change| [change, filler(80_000)])
        .collect();
    let recording = recording.with(changes.clone());
    let mut player = Player::open(&recording.path).unwrap();
    assert_eq!(player.length(), seconds(changes.len() as u64));
    assert!(!player.is_truncated());

    let mut random = fastrand::Rng::with_seed(1);
    let jumps = (0..20).map(|_| random.usize(..=changes.len()));
    for count in jumps.chain([changes.len(), 0, 1, 2]) {
        let mut expected = fixture::empty(4);
        for (second, change) in (1..).zip(&changes[..count]) {
            expected.apply(change, seconds(second));
        }
        player.seek(seconds(count as u64)).unwrap();
        assert_eq!(
            figures(player.cluster()),
            figures(&expected),
            "at {count} s"
        );
        assert_eq!(player.cluster().started(), expected.started());
    }
}

#[test]
fn cables_switches_and_flows_play_as_they_were_recorded() {
    let pair = Pair::new(HostId(1), HostId(3));
    let mut burst = fixture::burst(pair, BitsPerSec::from_mbps(19));
    if let Change::Burst { source_port, .. } = &mut burst {
        *source_port = Some(40312);
    }
    let changes = [fixture::incident(4), vec![burst], fixture::switch_faults()].concat();
    let (recording, mut live) = (TempRecording::blank(), fixture::empty(4));
    live.settings_mut().switches = vec![SwitchSpec {
        name: "leaf2".into(),
        addresses: vec!["10.91.35.0/32".parse().unwrap()],
    }];
    let mut recorder = Recorder::create(&recording.path, &live).unwrap();
    for change in changes {
        live.apply(&change, seconds(1));
        recorder.record(change, seconds(1)).unwrap();
    }
    recorder.finish().unwrap();

    let player = recording.play(recording.text()).unwrap();
    let played = player.cluster();
    assert_eq!(figures(played), figures(&live));
    let reports = |cluster| formats::in_every_format(cluster, seconds(1));
    assert_eq!(reports(played), reports(&live));
    assert_eq!(
        played.configured_switch([10, 91, 35, 0].into()),
        Some("leaf2")
    );
    assert_eq!(played.dns_name([10, 91, 35, 1].into()), Some("spine3"));
}

#[test]
fn an_inspection_outlasts_a_rewind_to_before_its_rail() {
    let recording = TempRecording::of(fixture::incident(4));
    let mut player = recording.play(recording.text()).unwrap();
    player.inspect(Some((RailId(0), Pair::new(HostId(0), HostId(1)))));
    player.seek(seconds(0)).unwrap();
    assert!(player.cluster().inspection().is_none());
    player.seek(player.length()).unwrap();
    let inspection = player.cluster().inspection().unwrap();
    assert_eq!(inspection.forward.rates.len(), 1);
}

#[test]
fn a_truncated_file_plays_up_to_the_cut() {
    let recording = TempRecording::of(fixture::incident(4).into_iter().chain([filler(40)]));
    let whole = recording.text();
    for cut in 2..70 {
        for ending in ["", "\n", "\r\n\r\n", "\0\0\0"] {
            let truncated = format!("{}{ending}", &whole[..whole.len() - cut]);
            let player = recording.play(truncated).unwrap();
            assert!(player.is_truncated());
            assert_eq!(player.cluster().verdict().findings.len(), 1);
        }
    }
}

#[test]
fn a_recording_is_cut_short_unless_it_holds_the_end_of_its_run() {
    let recording = TempRecording::of(fixture::incident(4).into_iter().chain([filler(40)]));
    let whole = recording.text();
    let stage = |text: &str| {
        recording
            .play(text)
            .unwrap()
            .cluster()
            .verdict()
            .status
            .stage
    };
    assert_eq!(stage(&whole), RunStage::Finished);
    assert_eq!(stage(&whole[..whole.len() - 9]), RunStage::CutShort);
    let verdict = whole.find(r#""verdict""#).unwrap();
    for (line_end, _) in whole[..verdict].match_indices('\n') {
        assert_eq!(stage(&whole[..=line_end]), RunStage::CutShort);
    }
}

#[test]
fn a_file_that_an_editor_saved_plays_like_the_original() {
    let recording = TempRecording::of(fixture::incident(4));
    let clean = recording.text();
    let expected = figures(recording.play(&clean).unwrap().cluster());
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n"));
    let player = recording.play(saved.trim_end()).unwrap();
    assert_eq!(figures(player.cluster()), expected);
    assert!(!player.is_truncated());
}

#[test]
fn damage_is_refused_with_its_line_and_cause() {
    let recording = TempRecording::of(fixture::incident(4));
    let clean = recording.text();
    let edits = [
        (
            r#"{"fabtop_recording":2"#,
            r#"{"fabtop_recording":3"#,
            "it has format 3, and this release of fabtop reads formats 1 to 2",
        ),
        (
            r#"{"fabtop_recording":2"#,
            r#"{"schema":1"#,
            "not a recording",
        ),
        (
            r#""started":"2027"#,
            r#""started":"9999"#,
            "line 1 is damaged: `started`",
        ),
        (
            r#""host":0"#,
            r#""host":4"#,
            "line 2 is damaged: there is no host 4",
        ),
        (r#""rail":0"#, r#""rail":1"#, "there is no rail 1"),
        (r#""lost":0"#, r#""lost":4"#, "lost packets is out of range"),
        (r#""watts":141.0"#, r#""watts":-1"#, "power reading is out"),
        (r#""to":1"#, r#""to":0"#, "a host probes itself"),
        (r#""hosts":[2]"#, r#""hosts":[9]"#, "there is no host 9"),
        (
            r#""at":2000000"#,
            r#""at":2"#,
            "line 3 is damaged: its time is before",
        ),
        (
            r#""at":2000000"#,
            r#""at":18446744073709551615"#,
            "a time is out of range",
        ),
        (r#""at":2000000"#, "\n\"at\":2000000", "line 3 is damaged"),
        (r#""facts""#, r#""\u001b[2J""#, "unknown variant `?[2J`"),
    ];
    for (old, new, expected) in edits {
        let error = recording.play(clean.replacen(old, new, 1)).err().unwrap();
        assert!(error.contains(expected), "{new}: {error}");
    }
    assert!(recording.play("").err().unwrap().contains("it is empty"));
    assert!(
        recording
            .play(&clean[..60])
            .err()
            .unwrap()
            .contains("cut off")
    );
}

#[test]
fn no_number_in_a_recording_makes_its_report_panic() {
    let recording = TempRecording::of(fixture::incident(4));
    let clean = recording.text();
    let numbers: Vec<_> = clean
        .match_indices(':')
        .map(|(colon, _)| colon + 1)
        .filter_map(|start| {
            let length = clean[start..].find(|c: char| !c.is_ascii_digit() && c != '.')?;
            (length > 0).then_some(start..start + length)
        })
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut played = 0;
    for _ in 0..150 {
        let extremes = [
            "0",
            "65535",
            "4294967295",
            "18446744073709551615",
            "1e308",
            "-1",
        ];
        let mut edited = clean.clone();
        edited.replace_range(
            random.choice(&numbers).unwrap().clone(),
            random.choice(extremes).unwrap(),
        );
        if let Ok(player) = recording.play(edited) {
            formats::in_every_format(player.cluster(), player.now());
            played += 1;
        }
    }
    assert!((20..130).contains(&played), "{played} played");
}

#[test]
fn a_recording_never_overwrites_a_file() {
    let recording = TempRecording::blank();
    std::fs::write(&recording.path, "precious").unwrap();
    let error = Recorder::create(&recording.path, &fixture::empty(2))
        .err()
        .unwrap();
    assert!(error.to_string().contains("already exists"));
    assert_eq!(recording.text(), "precious");
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_change_reaches_the_file_while_the_run_goes_on() {
    let recording = TempRecording::blank();
    let mut recorder = Recorder::create(&recording.path, &fixture::empty(2)).unwrap();
    recorder.record(filler(3), seconds(1)).unwrap();
    eventually(|| recording.text().contains("xxx").then_some(()));
}

#[test]
fn a_full_disk_stops_the_recording_and_says_so_once() {
    let disk = Box::new(io::BufWriter::new(io::Cursor::new([0; 100])));
    let mut recorder = Recorder::onto(Path::new("run.jsonl"), disk).unwrap();
    let error = eventually(|| recorder.record(filler(200), seconds(1)).err());
    assert!(error.to_string().contains("can't write run.jsonl"));
    recorder.record(filler(200), seconds(2)).unwrap();
    recorder.finish().unwrap();
}

#[test]
fn a_stuck_disk_stops_the_recording_within_a_bound_on_memory() {
    struct Stuck(mpsc::Receiver<()>);
    impl Write for Stuck {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            self.0.recv().map(|()| 0).map_err(io::Error::other)
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let (_release, held) = mpsc::channel();
    let disk = Box::new(io::BufWriter::new(Stuck(held)));
    let mut recorder = Recorder::onto(Path::new("run.jsonl"), disk).unwrap();
    let mut taken = Bytes(0);
    let error = loop {
        match recorder.record(filler(1 << 20), seconds(1)) {
            Ok(()) => taken += Bytes(1 << 20),
            Err(error) => break error,
        }
        assert!(taken.0 <= recorder::MAX_BACKLOG as u64);
    };
    assert!(error.to_string().contains("does not keep up"));
}

#[test]
fn a_compressed_demo_is_a_third_of_the_size_or_less_and_has_the_same_findings() {
    let mut demo = Simulation::demo(16, 1, Settings::default(), SystemTime::UNIX_EPOCH);
    let recordings = ["run.jsonl", "run.zst"].map(TempRecording::named);
    let mut recorders = (recordings.each_ref())
        .map(|recording| Recorder::create(&recording.path, demo.survey().cluster()).unwrap());
    while demo.now() < seconds(20) {
        let record = |change: Change, now| {
            (recorders.iter_mut()).for_each(|it| it.record(change.clone(), now).unwrap());
        };
        demo.step(record).unwrap();
    }
    recorders.into_iter().for_each(|it| it.finish().unwrap());

    let live = demo.survey().cluster();
    assert!(live.verdict().findings.len() >= 3);
    let [plain, compressed] = recordings.map(|recording| {
        let bytes = std::fs::read(&recording.path).unwrap();
        let player = recording.play(&bytes).unwrap();
        assert_eq!(figures(player.cluster()), figures(live));
        bytes
    });
    assert!(compressed.len() * 3 <= plain.len());
    assert_eq!(zstd::decode_all(&compressed[..]).unwrap(), plain);
}

#[test]
fn a_compressed_recording_plays_while_it_is_written_and_up_to_any_cut() {
    let (recording, copy) = (TempRecording::named("run.zst"), TempRecording::blank());
    let mut recorder = Recorder::create(&recording.path, &fixture::empty(2)).unwrap();
    let events = |bytes: &[u8]| copy.play(bytes).unwrap().cluster().log().len();
    let [one, two] = [1, 2].map(|count| {
        recorder.record(filler(3), seconds(1)).unwrap();
        eventually(|| {
            std::fs::read(&recording.path)
                .ok()
                .filter(|it| events(it) == count)
        })
    });
    for cut in one.len()..two.len() {
        assert_eq!(events(&two[..cut]), 1);
    }

    recorder.finish().unwrap();
    let mut whole = std::fs::read(&recording.path).unwrap();
    assert_eq!(events(&[&whole, &[0; 100][..]].concat()), 2);
    *whole.last_mut().unwrap() ^= 1;
    assert!(copy.play(whole).err().unwrap().contains("checksum"));
}
