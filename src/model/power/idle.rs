//! What a host draws while it is idle.

use std::cmp::Reverse;
use std::time::Duration;

use crate::model::Ring;
use crate::units::{Joules, Watts, median};
use crate::wire::power::{Gpu, IdleEvidence, PowerSample, PowerScope};

/// A reading further than this share from the median is a passing event, not the idle draw.
const OUTLIER: f64 = 0.15;

/// The latest idle readings, all of one scope.
#[derive(Clone, Debug, Default)]
pub struct Idle {
    pub scope: PowerScope,
    pub watts: Watts,
    /// The lowest of them: a draw above this may have been a passing one.
    pub floor: Watts,
    /// The idle time that was seen, in all.
    pub watched: Duration,
    /// As of the last idle moment.
    pub evidence: IdleEvidence,
    /// Likewise; each with the lower of its last two draws.
    pub gpus: Vec<Gpu>,
    last_gpu_watts: Vec<Option<Watts>>,
    readings: Ring<(Watts, Duration), 8>,
}

impl Idle {
    pub(super) fn new(scope: PowerScope) -> Self {
        Self {
            scope,
            ..Self::default()
        }
    }

    pub(super) fn record(&mut self, watts: Watts, span: Duration, sample: &PowerSample) {
        self.readings.push((watts, span));
        self.watched = self.watched.saturating_add(span);
        self.evidence.clone_from(&sample.evidence);
        self.gpus.clone_from(&sample.gpus);
        for (gpu, before) in self.gpus.iter_mut().zip(&self.last_gpu_watts) {
            if let (Some(watts), Some(before)) = (&mut gpu.watts, before) {
                watts.0 = watts.0.min(before.0);
            }
        }
        self.last_gpu_watts = sample.gpus.iter().map(|gpu| gpu.watts).collect();

        let draws = self.readings.iter().map(|(watts, _)| watts.0);
        self.floor = Watts(draws.clone().fold(watts.0, f64::min));
        let usual = median(draws.map(Reverse)).map_or(watts.0, |lower| lower.0);
        let kept =
            (self.readings.iter()).filter(|(watts, _)| (watts.0 - usual).abs() <= usual * OUTLIER);
        // Energy over time, in which a counter's coarse steps cancel out.
        let energy: Joules = kept.clone().map(|(watts, span)| watts.over(*span)).sum();
        let spans = kept.map(|(_, span)| *span);
        self.watts = energy.per(spans.fold(Duration::ZERO, Duration::saturating_add));
    }
}
