//! When to stop repeating.

use std::time::Duration;

use super::Bench;

/// An interval that is still wide by now narrows too slowly to be worth the load.
const MAX_PASSES: u32 = 10;

/// One stage's passes over its experiments. The first always runs.
pub struct Passes {
    until: Duration,
    last_began: Option<Duration>,
    begun: u32,
}

impl Passes {
    /// Announces a stage, and allows it this share of the time that is left.
    pub fn begin(bench: &mut impl Bench, stage: &str, share: f64) -> Self {
        bench.announce(stage);
        let left = bench.cap().saturating_sub(bench.elapsed());
        Self {
            until: bench.elapsed() + left.mul_f64(share),
            last_began: None,
            begun: 0,
        }
    }

    /// Whether another pass is needed, and would end in time if it is like the last.
    pub fn another(&mut self, bench: &impl Bench, precise: bool) -> bool {
        let now = bench.elapsed();
        let last = self.last_began.replace(now);
        self.begun += 1;
        let needed = !precise && self.begun <= MAX_PASSES;
        last.is_none_or(|began| needed && now + (now - began) <= self.until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::study::fake::Fake;

    /// Passes of 10 s each.
    fn count(cap: u64, precise: bool) -> usize {
        let mut bench = Fake::at_mbps(&[]);
        bench.cap = Duration::from_secs(cap);
        let mut passes = Passes::begin(&mut bench, "", 0.5);
        let mut count = 0;
        while passes.another(&bench, precise) {
            bench.now += Duration::from_secs(10);
            count += 1;
        }
        count
    }

    #[test]
    fn passes_end_at_precision_or_before_the_cap_but_never_before_the_first() {
        assert_eq!(count(78, false), 3);
        assert_eq!(count(78, true), 1);
        assert_eq!(count(1, false), 1);
        assert_eq!(count(9000, false), 10);
    }
}
