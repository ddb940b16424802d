//! Compares the cost of a ring all-gather with a direct one.

use std::time::Duration;

use itertools::Itertools;

use super::headings;
use crate::study::conclusion::{Conclusion, JsonObject, binary_size};
use crate::study::cost::Cost;
use crate::study::meter::EnergyMeter;
use crate::study::time_budget::Passes;
use crate::study::trial::plain;
use crate::study::{Abort, Testbed, Trial};
use crate::units::Bytes;
use crate::wire::script::{Rank, Step, Transfer};

const STAGE: &str = "ring and direct all-gather";
const BLOCK: Bytes = Bytes(256 << 10);

#[derive(Default)]
pub struct AllGather {
    ring: Cost,
    direct: Cost,
}

impl AllGather {
    pub async fn measure(
        &mut self,
        testbed: &mut impl Testbed,
        mut meter: EnergyMeter,
    ) -> Result<(), Abort> {
        let mut passes = Passes::begin(testbed, STAGE, 1.0);
        let hosts = (0..testbed.hosts().len()).collect_vec();
        // Opens every link, which is no part of the cost.
        testbed.run(&direct(hosts.len(), Duration::ZERO)).await?;
        if meter.measures_energy() {
            meter = EnergyMeter::calibrate(testbed, &hosts, 2).await?;
        }
        let (ring, direct) = (
            ring(hosts.len(), meter.window),
            direct(hosts.len(), meter.window),
        );
        while passes.another(testbed, self.ring.is_precise() && self.direct.is_precise()) {
            self.ring.measure(testbed, &meter, &ring, &hosts).await?;
            self.direct
                .measure(testbed, &meter, &direct, &hosts)
                .await?;
        }
        Ok(())
    }

    fn measured(&self) -> impl Iterator<Item = (&str, &Cost)> {
        let both = [("ring", &self.ring), ("direct", &self.direct)];
        both.into_iter().filter(|(_, cost)| cost.is_measured())
    }

    pub fn to_json(&self) -> Vec<JsonObject> {
        let to_json = |(name, cost): (&str, &Cost)| {
            cost.to_json()
                .with("algorithm", name)
                .with("size_bytes", BLOCK)
        };
        self.measured().map(to_json).collect()
    }

    pub fn conclude(&self, hosts: usize, conclusion: &mut Conclusion) {
        let title = format!(
            "All-gather of {} among {hosts} hosts: cost of all hosts",
            binary_size(BLOCK)
        );
        let rows = self
            .measured()
            .map(|(name, cost)| cost.row(name.to_owned()));
        conclusion.table(title, &headings("algorithm"), rows);
        let advice = self
            .ring
            .compare("a ring all-gather", &self.direct, "a direct all-gather");
        conclusion.advice.extend(advice);
        conclusion.missing_unless(self.direct.is_measured(), STAGE);
    }
}

/// A block to the host `distance` ahead, and one from as far behind.
fn shift(host: Rank, hosts: usize, distance: usize) -> [Transfer; 2] {
    let (ahead, behind) = ((host + distance) % hosts, (host + hosts - distance) % hosts);
    [
        Transfer::Out(plain(ahead), BLOCK),
        Transfer::In(plain(behind), BLOCK, None),
    ]
}

/// Each host passes on the block that it got last, until all have been round.
fn ring(hosts: usize, span: Duration) -> Trial {
    let round = |host| {
        let pass_on = Step::Exchange(shift(host, hosts, 1).to_vec());
        (
            host,
            vec![Step::Repeat(hosts as u32 - 1, vec![pass_on]), Step::Barrier],
        )
    };
    Trial::new(span, (0..hosts).map(round))
}

/// Each host sends its own block to all at once.
fn direct(hosts: usize, span: Duration) -> Trial {
    let round = |host| {
        let transfers = (1..hosts).flat_map(|distance| shift(host, hosts, distance));
        (
            host,
            vec![Step::Exchange(transfers.collect()), Step::Barrier],
        )
    };
    Trial::new(span, (0..hosts).map(round))
}
