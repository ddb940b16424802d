//! The same two hosts over RDMA, to set beside TCP.

use std::time::Duration;

use super::headings;
use crate::study::conclusion::{Conclusion, Record};
use crate::study::cost::{Cost, Currency};
use crate::study::meter::Meter;
use crate::study::passes::Passes;
use crate::study::{Bench, Halt, Moved};

const STAGE: &str = "RDMA beside TCP";

#[derive(Default)]
pub struct Rdma {
    cost: Cost,
    failure: Option<String>,
}

impl Rdma {
    pub async fn measure(
        &mut self,
        bench: &mut impl Bench,
        meter: &Meter,
        share: f64,
    ) -> Result<(), Halt> {
        let mut passes = Passes::begin(bench, STAGE, share);
        while self.failure.is_none() && passes.another(bench, self.is_precise()) {
            let work = meter.measure(bench, async |bench| stream(bench, meter.window).await);
            match work.await? {
                // perftest's CPU time is not the agent's to count.
                (Ok(moved), reading) => self.cost.add(moved, None, reading),
                (Err(reason), _) => self.failure = Some(reason),
            }
        }
        Ok(())
    }

    fn is_precise(&self) -> bool {
        match self.cost.currency() {
            Currency::Energy => self.cost.is_precise(),
            Currency::Cpu => self.cost.bits_per_second.is_precise(),
        }
    }

    pub fn record(&self) -> Option<Record> {
        self.cost.is_measured().then(|| self.cost.record())
    }

    pub fn conclude(&self, tcp: &Cost, conclusion: &mut Conclusion) {
        if self.cost.is_measured() {
            let rows = [tcp.row("TCP".to_owned()), self.cost.row("RDMA".to_owned())];
            conclusion.table("Large messages", &headings("over"), rows);
            conclusion
                .advice
                .extend(self.cost.compare("RDMA", tcp, "TCP"));
        } else {
            conclusion.missing.push(match &self.failure {
                Some(reason) => format!("{STAGE}: {reason}"),
                None => STAGE.to_owned(),
            });
        }
    }
}

/// Probes back to back, for at least `span`.
async fn stream(bench: &mut impl Bench, span: Duration) -> Result<Result<Moved, String>, Halt> {
    let (mut all, until) = (Moved::default(), bench.elapsed() + span);
    while bench.elapsed() < until {
        match bench.rdma_burst(0, 1).await? {
            Ok(moved) => {
                all.bytes += moved.bytes;
                all.elapsed += moved.elapsed;
            }
            Err(reason) => return Ok(Err(reason)),
        }
    }
    Ok(Ok(all))
}
