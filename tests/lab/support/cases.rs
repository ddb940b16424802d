//! Cluster sizes and places of faults that vary from round to round, and are the same in every run.

use std::env;
use std::ops::Range;

const SIZES: Range<usize> = 5..17;

pub struct Case {
    pub round: usize,
    /// How many hosts to start.
    pub size: usize,
    rng: fastrand::Rng,
}

/// One case of `size` hosts, or the rounds in `FABTOP_LAB_ROUNDS`: `20` for the first twenty, and
/// `7..8` for the eighth alone. Twelve rounds take a test through every size from 5 to 16.
pub fn cases(size: usize) -> impl Iterator<Item = Case> {
    let rounds = env::var("FABTOP_LAB_ROUNDS").unwrap_or_else(|_| "1".to_owned());
    let (first, end) = rounds.split_once("..").unwrap_or(("0", &rounds));
    let number = |text: &str| -> usize { text.parse().expect("FABTOP_LAB_ROUNDS") };
    (number(first)..number(end)).map(move |round| {
        println!("round {round}");
        Case {
            round,
            size: SIZES.start + (size - SIZES.start + 5 * round) % SIZES.len(),
            rng: fastrand::Rng::with_seed((100 * round + size) as u64),
        }
    })
}

impl Case {
    /// `N` different ones of `items`.
    pub fn pick<T: Copy, const N: usize>(&mut self, items: &[T]) -> [T; N] {
        let mut items = items.to_vec();
        self.rng.shuffle(&mut items);
        std::array::from_fn(|index| items[index])
    }
}
