//! Whether the verbs helper reads like perftest, and how much sooner.

use fabtop::units::median;
use serde_json::Value;

use crate::scorecard::Scorecard;
use crate::support::SoftRoce;

const ROUNDS: usize = 5;
/// Two hosts, so that each probe has the guest to itself, as `ib_write_bw` by hand has.
const SCRIPT: &str = "
for round in $(seq $rounds); do
    by_hand by-hand-$round
    without_perftest check verbs-$round 2 --record verbs-$round.jsonl
    without_verbs check perftest-$round 2 --record perftest-$round.jsonl
done
";

/// The median time between one probe's result and the next, in seconds: of trains, and of bursts.
fn probe_times(guest: &SoftRoce, tool: &str) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for round in 1..=ROUNDS {
        let recording = guest.read(&format!("{tool}-{round}.jsonl"));
        let entries: Vec<Value> = recording
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        for (kind, times) in ["train", "burst"].into_iter().zip(&mut times) {
            let own = entries
                .iter()
                .filter(|entry| entry["change"].get(kind).is_some());
            let ends: Vec<_> = own
                .map(|entry| entry["at"].as_f64().unwrap() / 1e6)
                .collect();
            times.push(ends[1] - ends[0]);
        }
    }
    times.map(|times| median(times).unwrap())
}

pub fn soft_roce(card: &mut Scorecard) -> Option<()> {
    let guest = SoftRoce::run(&format!("rounds={ROUNDS}\n{SCRIPT}"))?;
    let by_hand = (1..=ROUNDS).map(|round| guest.rate_by_hand(&format!("by-hand-{round}")));
    let rates = (1..=ROUNDS).flat_map(|round| {
        let report = guest.report(&format!("verbs-{round}"));
        Vec::from_iter(
            report
                .pairs()
                .iter()
                .map(|pair| pair["bits_per_second"].as_f64().unwrap()),
        )
    });
    let (rate, by_hand) = (median(rates)?, median(by_hand)?);
    card.show("fabtop's rate", rate / 1e6, "Mb/s");
    card.show("that of ib_write_bw by hand", by_hand / 1e6, "Mb/s");
    card.at_least("rate over that by hand", rate / by_hand, "×", 0.7);
    card.at_most("rate over that by hand", rate / by_hand, "×", 1.5);

    let [verbs, perftest] = ["verbs", "perftest"].map(|tool| probe_times(&guest, tool));
    for (tool, [latency, bandwidth]) in [("verbs", verbs), ("perftest", perftest)] {
        card.show(&format!("a latency probe with {tool}"), latency * 1e3, "ms");
        card.show(
            &format!("a bandwidth probe with {tool}"),
            bandwidth * 1e3,
            "ms",
        );
    }
    let pair = |times: [f64; 2]| times.iter().sum::<f64>();
    card.at_least(
        "a pair is measured sooner",
        pair(perftest) / pair(verbs),
        "×",
        5.0,
    );
    Some(())
}
