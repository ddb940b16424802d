//! Rates and power over the time of a load, in a bounded number of points.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{LoadStep, Pattern};
use crate::model::Cluster;
use crate::model::summary::total_power;
use crate::units::{BitsPerSec, Watts};

const INTERVALS: u32 = 240;

/// A rate of one port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Line {
    MeanInside,
    SlowestInside,
    MeanBetween,
    MeanHalves,
}

/// Each interval keeps its lowest rates and its highest power.
#[derive(Clone, Debug)]
pub struct History {
    interval: Duration,
    rates: BTreeMap<(Line, u32), BitsPerSec>,
    power: BTreeMap<u32, Watts>,
}

impl History {
    pub(super) fn new(duration: Duration) -> Self {
        Self {
            interval: duration / INTERVALS,
            rates: BTreeMap::new(),
            power: BTreeMap::new(),
        }
    }

    pub(super) fn record_step(&mut self, cluster: &Cluster, step: &LoadStep, offset: Duration) {
        let interval = offset.div_duration_f64(self.interval) as u32;
        let rates = step.transfers.iter().filter_map(|transfer| transfer.rate);
        let count = rates.clone().count();
        let mean = (count > 0).then(|| rates.clone().sum::<BitsPerSec>() * (count as f64).recip());
        let points = match step.pattern {
            Pattern::Inside => vec![(Line::MeanInside, mean), (Line::SlowestInside, rates.min())],
            Pattern::Between => vec![(Line::MeanBetween, mean)],
            Pattern::Halves => vec![(Line::MeanHalves, mean)],
        };
        for (line, rate) in points {
            if let Some(rate) = rate {
                let lowest = self.rates.entry((line, interval)).or_insert(rate);
                *lowest = rate.min(*lowest);
            }
        }
        if let Some((watts, _)) = total_power(cluster) {
            let highest = self.power.entry(interval).or_insert(watts);
            *highest = Watts(watts.0.max(highest.0));
        }
    }

    /// By the time since the load began.
    pub fn rates(&self, line: Line) -> impl Iterator<Item = (Duration, BitsPerSec)> {
        let points = self.rates.range((line, 0)..=(line, u32::MAX));
        points.map(|(&(_, interval), &rate)| (self.interval.saturating_mul(interval), rate))
    }

    pub fn power(&self) -> impl Iterator<Item = (Duration, Watts)> {
        let points = self.power.iter();
        points.map(|(&interval, &watts)| (self.interval.saturating_mul(interval), watts))
    }

    pub fn peak_watts(&self) -> Option<Watts> {
        (self.power.values().copied()).max_by(|a, b| a.0.total_cmp(&b.0))
    }
}
