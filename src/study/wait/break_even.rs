//! The gap between messages from which blocking is cheaper than spinning.

use super::case::WaitCase;
use crate::study::conclusion::{Advice, Unit};
use crate::study::cost::CostBasis;
use crate::study::stats::{Difference, Estimate};

/// Blocking compared with spinning, at one message size and gap.
#[derive(Clone, Copy)]
pub struct BreakEven {
    basis: CostBasis,
    spinning: Waiter,
    blocking: Waiter,
}

#[derive(Clone, Copy)]
struct Waiter {
    rtt_us: Estimate,
    /// Watts, or the share of a core.
    draw: Estimate,
}

impl BreakEven {
    pub fn new(spinning: &WaitCase, blocking: &WaitCase) -> Option<Self> {
        let basis = spinning.cost.basis();
        let waiter = |case: &WaitCase| {
            Some(Waiter {
                rtt_us: case.rtt_us.estimate()?,
                draw: case.draw(basis).estimate()?,
            })
        };
        Some(Self {
            basis,
            spinning: waiter(spinning)?,
            blocking: waiter(blocking)?,
        })
    }

    /// What blocking adds to a round trip.
    pub fn delay_us(self) -> f64 {
        self.blocking.rtt_us.value - self.spinning.rtt_us.value
    }

    /// d·P_spin / (P_spin − P_block), since the delay is spent at full power. There is none unless
    /// blocking measurably saves something.
    pub fn gap_us(self) -> Option<f64> {
        match self.blocking.draw.against(self.spinning.draw) {
            Difference::Lower(saving) => Some(self.delay_us().max(0.0) / saving.0),
            _ => None,
        }
    }

    pub fn advice(self) -> Advice {
        use Difference::{Higher, Lower, Undecided};

        let (what, delay) = (self.basis.name(), Unit::Micros.show(self.delay_us().abs()));
        let draw = self.blocking.draw.against(self.spinning.draw);
        let rtt = self.blocking.rtt_us.against(self.spinning.rtt_us);
        Advice::action(match (draw, rtt) {
            (Lower(saving), Higher(_)) => format!(
                "Block when messages are over {} apart: that saves up to {saving} of the {what}, and adds {delay} to a round trip.",
                Unit::Micros.cell(self.gap_us())
            ),
            (Lower(saving), Lower(_)) => {
                format!("Block: that saves {saving} of the {what}, and {delay} of a round trip.")
            }
            (Lower(saving), _) => format!(
                "Block: that saves {saving} of the {what}, and no difference in latency was measurable."
            ),
            (Higher(by), _) => format!("Spin: blocking takes {by} more {what}."),
            (_, Higher(_)) => format!(
                "Spin: blocking adds {delay} to a round trip, and no difference in {what} was measurable."
            ),
            (_, Lower(_)) => format!(
                "Block: a round trip is {delay} shorter, and no difference in {what} was measurable."
            ),
            _ => {
                let noise = if rtt == Undecided { rtt } else { draw };
                let figures = format!("latency or {what}");
                return Advice::no_difference(noise, &figures, "spinning and blocking");
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Blocking adds 20 µs and saves 10 of 110 W, with these margins.
    fn break_even(margin_us: f64, margin_watts: f64) -> BreakEven {
        let estimate = |value, margin| Estimate {
            value,
            margin: Some(margin),
        };
        let waiter = |rtt_us, watts| Waiter {
            rtt_us: estimate(rtt_us, margin_us),
            draw: estimate(watts, margin_watts),
        };
        BreakEven {
            basis: CostBasis::Energy,
            spinning: waiter(30.0, 110.0),
            blocking: waiter(50.0, 100.0),
        }
    }

    #[test]
    fn blocking_pays_once_the_gap_covers_its_delay() {
        let advice = break_even(1.0, 1.0).advice().text;
        assert!(advice.starts_with("Block when messages are over 220 µs apart"));
    }

    #[test]
    fn neither_a_saving_nor_a_delay_within_its_noise_counts() {
        assert_eq!(break_even(1.0, 9.0).gap_us(), None);
        let advice = |margin_us, margin_watts| break_even(margin_us, margin_watts).advice().text;
        assert!(advice(1.0, 9.0).starts_with("Spin:"));
        assert!(advice(30.0, 1.0).ends_with("no difference in latency was measurable."));
        assert!(advice(30.0, 9.0).starts_with("No difference"));
    }
}
