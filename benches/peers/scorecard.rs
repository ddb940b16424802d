//! Figures, and whether they meet their targets.

use std::process::ExitCode;

use fabtop::units::median;

#[derive(Default)]
pub struct Scorecard {
    met: usize,
    missed: usize,
}

impl Scorecard {
    /// A figure that has no target of its own.
    pub fn show(&self, what: &str, value: f64, unit: &str) {
        println!("{}", figure(what, value, unit).trim_end());
    }

    pub fn at_least(&mut self, what: &str, value: f64, unit: &str, least: f64) {
        let line = format!("{} at least {least}", figure(what, value, unit));
        self.score(&line, value >= least);
    }

    pub fn at_most(&mut self, what: &str, value: f64, unit: &str, most: f64) {
        let line = format!("{} at most {most}", figure(what, value, unit));
        self.score(&line, value <= most);
    }

    pub fn require(&mut self, what: &str, holds: bool) {
        self.score(&format!("  {what}"), holds);
    }

    fn score(&mut self, line: &str, met: bool) {
        println!("{line:<78}{}", if met { "met" } else { "NOT MET" });
        *if met { &mut self.met } else { &mut self.missed } += 1;
    }

    pub fn finish(self) -> ExitCode {
        println!("\n{} met, {} not met", self.met, self.missed);
        ExitCode::from(u8::from(self.missed > 0))
    }
}

fn figure(what: &str, value: f64, unit: &str) -> String {
    format!("  {what:<44}{value:>9.2} {unit:<6}")
}

/// Takes `rounds` turns at some measurements, so that a noisy period affects all alike.
pub fn medians<const N: usize>(rounds: usize, mut measure: impl FnMut() -> [f64; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..rounds).map(|_| measure()).collect();
    std::array::from_fn(|index| {
        median(rounds.iter().map(|round| round[index])).expect("there are rounds")
    })
}
