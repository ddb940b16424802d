//! Max-min fairness: the tightest bottleneck fixes its streams' rates, and the rest share what is left.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A link or other limit, and the streams that share it.
pub struct Bottleneck {
    pub mbps_left: f64,
    pub streams: Vec<usize>,
}

/// By stream.
pub fn fair_rates(mut bottlenecks: Vec<Bottleneck>, streams: usize) -> Vec<f64> {
    let mut crossed = vec![Vec::new(); streams];
    for (place, bottleneck) in bottlenecks.iter().enumerate() {
        (bottleneck.streams.iter()).for_each(|&stream| crossed[stream].push(place));
    }
    let mut open = Vec::from_iter(bottlenecks.iter().map(|it| it.streams.len()));
    let mut rates = vec![None; streams];
    // A share only grows, so one that has is queued again. Floats that aren't negative sort as their bits do.
    let mut queue = BinaryHeap::from_iter((0..open.len()).map(|place| Reverse((0, place))));
    while let Some(Reverse((queued, place))) = queue.pop() {
        if open[place] == 0 {
            continue;
        }
        let share = (bottlenecks[place].mbps_left / open[place] as f64)
            .max(0.0)
            .abs();
        if share.to_bits() > queued {
            queue.push(Reverse((share.to_bits(), place)));
            continue;
        }
        for stream in std::mem::take(&mut bottlenecks[place].streams) {
            if rates[stream].is_none() {
                rates[stream] = Some(share);
                for &other in &crossed[stream] {
                    bottlenecks[other].mbps_left -= share;
                    open[other] -= 1;
                }
            }
        }
    }
    rates.into_iter().map(Option::unwrap_or_default).collect()
}
