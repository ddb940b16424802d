//! The maps of the demo, whose faults come and go, against its verdict.

use std::time::{Duration, SystemTime};

use itertools::{Itertools, iproduct};

use super::TestScreen;
use super::fixture::at;
use crate::model::grade::{Grade, State};
use crate::model::{Culprit, Direction, Finding, HostId, Kind, Metric};
use crate::sim::Simulation;

impl TestScreen {
    /// The senders, the receivers and the grade of each block.
    fn blocks(&self, metric: Metric) -> impl Iterator<Item = (&[HostId], &[HostId], Grade)> {
        let (state, grid) = (&self.screen.state, self.screen.grids.of(metric));
        let [rows, columns] = [&state.rows, &state.columns].map(|it| 0..it.window().fit.blocks);
        iproduct!(rows, columns).map(|(row, column)| {
            let grade = grid.get(row, column).unwrap().grade;
            (
                state.rows.blocks(row, 1),
                state.columns.blocks(column, 1),
                grade,
            )
        })
    }
}

fn covers(finding: &Finding, senders: &[HostId], receivers: &[HostId]) -> bool {
    let [sends, receives] =
        [senders, receivers].map(|it| it.iter().any(|host| finding.hosts.contains(host)));
    match (&finding.culprit, finding.direction) {
        (Culprit::Cable, _) => sends != receives,
        (_, Some(Direction::Out)) => sends,
        (_, Some(Direction::In)) => receives,
        _ => sends || receives,
    }
}

#[test]
fn few_blocks_wait_and_a_findings_area_is_bright_until_it_clears_and_then_calm() {
    let mut demo = Simulation::demo(256, 1, Default::default(), SystemTime::UNIX_EPOCH);
    let mut ui = TestScreen::new(demo.survey().cluster().clone()).sized(240, 67);
    let mut checked = Vec::new();
    for second in (20..=85).step_by(5) {
        demo.run_until(at(second)).unwrap();
        (ui.cluster, ui.now) = (demo.survey().cluster().clone(), demo.now());
        ui.frame();
        let verdict = ui.cluster.verdict();
        for metric in [Metric::Latency, Metric::Bandwidth] {
            let grades = ui.blocks(metric).map(|(.., grade)| grade).collect_vec();
            let waiting = grades
                .iter()
                .filter(|&&it| it == Grade::State(State::NotMeasured));
            assert!(waiting.count() * 20 < grades.len(), "at {second} s");
        }
        for seen in &verdict.findings {
            let metric = match seen.finding.kind {
                Kind::SlowHost | Kind::SlowUplink => Metric::Bandwidth,
                Kind::Latency => Metric::Latency,
                _ => continue,
            };
            if ui.now.since(seen.changed()) > Duration::from_secs(15) && !seen.is_active() {
                continue;
            }
            for (senders, receivers, grade) in ui.blocks(metric) {
                let is_covered = |finding| covers(finding, senders, receivers);
                let is_bright = matches!(grade, Grade::Figure(_) | Grade::State(State::Affected))
                    && grade.is_fault();
                let agrees = match seen.is_active() {
                    true => grade.is_fault(),
                    false => !is_bright || verdict.active().any(|other| is_covered(&other.finding)),
                };
                assert!(
                    agrees || !is_covered(&seen.finding),
                    "at {second} s, {grade:?} from {senders:?} to {receivers:?}: {seen:?}"
                );
            }
            checked.push((seen.finding.kind, seen.is_active()));
        }
    }
    for case in iproduct!(
        [Kind::SlowHost, Kind::SlowUplink, Kind::Latency],
        [true, false]
    ) {
        assert!(checked.contains(&case), "the demo had no {case:?}");
    }
}
