//! When blocking pays.

use crate::study::conclusion::Unit;
use crate::study::cost::CostBasis;
use crate::study::stats::Difference;

/// What blocking costs in time, and what it saves per second.
#[derive(Clone, Copy)]
pub struct BreakEven {
    pub basis: CostBasis,
    pub delay_us: f64,
    pub spinning: f64,
    pub blocking: f64,
    /// Of blocking against spinning.
    pub difference: Difference,
}

impl BreakEven {
    /// d·P_spin / (P_spin − P_block), since the delay is spent at full power.
    pub fn break_even_us(self) -> Option<f64> {
        let saved = self.spinning - self.blocking;
        let real = saved > 0.0 && self.difference != Difference::Negligible;
        real.then(|| self.delay_us.max(0.0) * self.spinning / saved)
    }

    pub fn advice(self) -> String {
        let (what, delay) = (self.basis.name(), Unit::Micros.show(self.delay_us));
        let advice = match self.break_even_us() {
            None if self.delay_us <= 0.0 => {
                format!("No difference: blocking adds no delay and saves no {what} here.")
            }
            None => format!("Spin: blocking adds {delay} to a round trip, and saves no {what}."),
            Some(_) if self.delay_us <= 0.0 => {
                format!("Block: it saves {what}, and adds no delay here.")
            }
            Some(gap) => format!(
                "Block when messages are over {} apart: it adds {delay} to a round trip, and from there on saves {what}.",
                Unit::Micros.show(gap)
            ),
        };
        match self.difference {
            Difference::Undecided => format!("{advice} It takes more repeats to confirm that."),
            _ => advice,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocking_pays_once_the_gap_covers_its_delay() {
        let mut break_even = BreakEven {
            basis: CostBasis::Energy,
            delay_us: 20.0,
            spinning: 110.0,
            blocking: 100.0,
            difference: Difference::Undecided,
        };
        assert_eq!(break_even.break_even_us(), Some(220.0));
        break_even.difference = Difference::Negligible;
        assert!(break_even.advice().starts_with("Spin"));
    }
}
