//! A full load's figures, in the words that the text and HTML reports share.

use itertools::Itertools;

use crate::model::Cluster;
use crate::model::load::{FullLoad, Reading};
use crate::units::Ratio;

/// Each figure that is known, with its name.
pub fn totals(cluster: &Cluster, load: &FullLoad) -> Vec<(&'static str, String)> {
    let at_least = if load.is_cpu_bound() { "at least " } else { "" };
    let ratios = load.each_rail().flat_map(|(plan, rail)| {
        (0..plan.groups.len()).filter_map(|group| rail.oversubscription(plan, group))
    });
    let ratios = ratios
        .minmax()
        .into_option()
        .map(|(least, most): (Ratio, _)| {
            [least, most]
                .map(|it| it.to_string())
                .iter()
                .dedup()
                .join(" to ")
        });
    let [p50, p99] = [0.5, 0.99].map(|quantile| load.round_trips.quantile(quantile));
    let watts = load.mean_watts(cluster).zip(load.history.peak_watts());
    let figures = [
        (
            "Duration",
            Some(format!("{:.0} s", load.elapsed().as_secs_f64())),
        ),
        (
            "Bisection",
            load.bisection().map(|rate| format!("{at_least}{rate}")),
        ),
        ("Oversubscription", ratios),
        (
            "Round trip",
            p50.zip(p99).map(|(p50, p99)| format!("{p50} (p99 {p99})")),
        ),
        (
            "Power",
            watts.map(|(mean, peak)| format!("{mean} (peak {peak})")),
        ),
        (
            "Energy",
            load.energy_per_gigabyte(cluster)
                .map(|it| format!("{it}/GB")),
        ),
    ];
    let known = figures.into_iter();
    known.filter_map(|(name, it)| Some((name, it?))).collect()
}

/// `94 Mb/s`, `≥ 12 Gb/s` or `unknown`.
pub fn figure(sustained: Option<Reading>) -> String {
    match sustained {
        Some(figure) if figure.cpu_bound => format!("≥ {}", figure.rate),
        Some(figure) => figure.rate.to_string(),
        None => "unknown".to_owned(),
    }
}
