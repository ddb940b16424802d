//! The JSON report's `power`.

use serde::Serialize;

use super::rounded;
use crate::model::Cluster;
use crate::model::summary::{PowerTotal, wasted_kwh_a_year, wasted_power};
use crate::wire::power::PowerScope;

#[derive(Serialize)]
pub struct PowerEntry<'a> {
    wasted_watts: Option<f64>,
    wasted_kwh_a_year: Option<f64>,
    wasted_cost_a_year: Option<f64>,
    idle: Vec<TotalEntry<'a>>,
    racks: Vec<TotalEntry<'a>>,
}

#[derive(Serialize)]
struct TotalEntry<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    rack: Option<&'a str>,
    scope: PowerScope,
    hosts: usize,
    watts: f64,
}

impl<'a> PowerEntry<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let entry = |rack, total: PowerTotal| TotalEntry {
            rack,
            scope: total.scope,
            hosts: total.hosts,
            watts: rounded(total.watts),
        };
        let wasted = wasted_power(cluster);
        let kwh = wasted.map(wasted_kwh_a_year);
        let price = cluster.settings().price_per_kwh.as_ref();
        let (idle, racks) = (PowerTotal::of_idle(cluster), PowerTotal::of_racks(cluster));
        Self {
            wasted_watts: wasted.map(rounded),
            wasted_kwh_a_year: kwh,
            wasted_cost_a_year: price.zip(kwh).map(|(price, kwh)| price.amount(kwh).round()),
            idle: idle.into_iter().map(|total| entry(None, total)).collect(),
            racks: Vec::from_iter(racks.into_iter().map(|(rack, it)| entry(Some(rack), it))),
        }
    }
}
