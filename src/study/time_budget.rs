//! Fits the repeats of a study's stage into its share of `--max-time`.

use std::time::Duration;

use super::Testbed;

/// An interval that is still wide by now narrows too slowly to be worth the load.
const MAX_PASSES: u32 = 10;

/// Trials are shortened to leave time for this many passes, since advice needs intervals.
const WANTED_PASSES: u32 = 5;
/// A shorter trial would measure mostly its own start.
const MIN_TRIAL_SPAN: Duration = Duration::from_millis(100);

/// The `usual` span of a trial, or a shorter one if time is short for passes of that many `trials`.
pub fn trial_span(testbed: &impl Testbed, usual: Duration, trials: usize) -> Duration {
    let affordable = testbed.time_left() / (trials as u32 * WANTED_PASSES);
    affordable.max(MIN_TRIAL_SPAN).min(usual)
}

/// One stage's passes over its experiments. The first may use the time of later stages.
pub struct Passes {
    until: Duration,
    last_began: Option<Duration>,
    begun: u32,
}

impl Passes {
    /// Announces a stage, and allows it this share of the time that is left.
    pub fn begin(testbed: &mut impl Testbed, stage: &str, share: f64) -> Self {
        testbed.announce(stage);
        Self {
            until: testbed.elapsed() + testbed.time_left().mul_f64(share),
            last_began: None,
            begun: 0,
        }
    }

    /// Whether another pass is needed, and would end in time if it takes as long as the last.
    pub fn another(&mut self, testbed: &impl Testbed, precise: bool) -> bool {
        let now = testbed.elapsed();
        let last = self.last_began.replace(now);
        self.begun += 1;
        let needed = !precise && self.begun <= MAX_PASSES;
        last.is_none_or(|began| needed && now + (now - began) <= self.until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::study::simulated::SimTestbed;

    /// Passes of 10 s each.
    fn count(max_time: u64, precise: bool) -> usize {
        let mut testbed = SimTestbed::at_mbps(&[]);
        testbed.max_time = Duration::from_secs(max_time);
        let mut passes = Passes::begin(&mut testbed, "", 0.5);
        let mut count = 0;
        while passes.another(&testbed, precise) {
            testbed.now += Duration::from_secs(10);
            count += 1;
        }
        count
    }

    #[test]
    fn passes_end_at_precision_or_before_their_share_of_the_time_is_over() {
        assert_eq!(count(78, false), 3);
        assert_eq!(count(78, true), 1);
        assert_eq!(count(1, false), 1);
        assert_eq!(count(9000, false), 10);
    }
}
