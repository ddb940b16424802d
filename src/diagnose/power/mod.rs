//! Idle hosts that draw more than their like, and lost GPUs.

mod cause;
mod excess;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::excess::Suspect;
use crate::cluster::power::Activity;
use crate::cluster::{Cluster, Finding, Kind};
use crate::inventory::HostId;
use crate::text::{counted, grouped};
use crate::units::{Moment, Watts};
use crate::wire::power::GpuState;

const HOURS_A_YEAR: f64 = 8766.0;

/// The findings that stand now.
pub fn findings(cluster: &Cluster, _now: Moment) -> Vec<Finding> {
    let lost = cluster
        .host_ids()
        .filter_map(|host| lost_gpus(cluster, host));
    let hogs = excess::judge(cluster)
        .suspects
        .into_iter()
        .filter(|suspect| suspect.is_confirmed);
    lost.chain(hogs.map(|hog| idle_power(cluster, &hog)))
        .collect()
}

/// Why watts are missing or were not compared, once for all hosts that share the reason.
pub fn not_tested(cluster: &Cluster) -> Vec<String> {
    let mut gaps = BTreeMap::<_, Vec<_>>::new();
    for host in cluster.host_ids() {
        let power = &cluster[host].power;
        let gap = match (power.watts(), power.note()) {
            (None, Some(note)) => ("the power", note),
            (Some(_), Some(note)) => ("the whole power", note),
            (Some(_), None) if power.idle.is_none() => {
                ("the idle power", "never quiet during the run")
            }
            _ => continue,
        };
        gaps.entry(gap).or_default().push(host);
    }
    let alone = excess::judge(cluster).without_like;
    if !alone.is_empty() {
        gaps.insert(
            (
                "the idle power",
                "too few idle hosts of like hardware to compare with",
            ),
            alone,
        );
    }
    let line =
        |((what, why), hosts): (_, Vec<_>)| format!("{what} of {}: {why}", cluster.names(&hosts));
    gaps.into_iter().map(line).collect()
}

/// A few more quiet seconds would confirm or clear a suspect.
pub fn is_undecided(cluster: &Cluster) -> bool {
    let is_idle = |host: HostId| cluster[host].power.activity() == Activity::Idle;
    let is_unmeasured = |host: HostId| {
        let power = &cluster[host].power;
        let is_sound = power.latest.as_ref().is_some_and(|sample| !sample.doubtful);
        power.idle.is_none() && power.watts().is_some() && is_sound && is_idle(host)
    };
    let is_open = |suspect: &Suspect| !suspect.is_confirmed && is_idle(suspect.host);
    cluster.host_ids().any(is_unmeasured) || excess::judge(cluster).suspects.iter().any(is_open)
}

/// What drawing `excess` all year comes to, in kilowatt hours.
pub fn yearly_kwh(excess: Watts) -> f64 {
    excess.0 * HOURS_A_YEAR / 1e3
}

fn idle_power(cluster: &Cluster, hog: &Suspect) -> Finding {
    let name = cluster.name(hog.host);
    // Rounded, since every change of wording is shown and recorded.
    let (draw, excess) = (steady(hog.draw), steady(hog.excess));
    let kwh = (yearly_kwh(excess) / 10.0).round() * 10.0;
    let cost = cluster
        .settings
        .price_per_kwh
        .map(|price| format!(", costing {}", grouped((kwh * price).round() as u64)));
    let yearly = format!(
        "{} kWh a year if always idle{}",
        grouped(kwh.round() as u64),
        cost.unwrap_or_default()
    );
    let (who_idles, their, scope) = match &hog.hungry_gpus[..] {
        [gpu] if hog.is_gpus_only => (
            format!("{name}'s GPU {} idles", gpu.bus_id),
            "its",
            &gpu.name,
        ),
        all @ [gpu, ..] if hog.is_gpus_only => (
            format!("{} GPUs of {name} idle", all.len()),
            "their",
            &gpu.name,
        ),
        _ => (format!("{name} idles"), "its", &hog.idle.scope),
    };

    let mut causes = cause::likely(hog).into_iter();
    let first = causes.next().unwrap_or_else(cause::unknown);
    let summary = format!(
        "{who_idles} at {draw}, {excess} over {their} like: {}; {yearly}",
        first.words
    );
    let measure = format!(
        "{their} like idle at {} ({scope})",
        steady(hog.draw - hog.excess)
    );
    Finding {
        evidence: [measure]
            .into_iter()
            .chain(causes.map(|cause| cause.words))
            .collect(),
        excess_watts: Some(excess),
        ..Finding::new(Kind::IdlePower, vec![hog.host], summary, first.remedy)
    }
}

fn steady(watts: Watts) -> Watts {
    let step = if watts.0 < 200.0 { 5.0 } else { 10.0 };
    Watts((watts.0 / step).round() * step)
}

fn lost_gpus(cluster: &Cluster, host: HostId) -> Option<Finding> {
    let lost = cluster[host]
        .power
        .gpus()
        .iter()
        .filter(|gpu| gpu.state == GpuState::Lost);
    let evidence: Vec<_> = lost
        .map(|gpu| format!("the driver can't reach {} {}", gpu.name, gpu.bus_id))
        .collect();
    (!evidence.is_empty()).then(|| {
        let summary = format!("{} has lost {} from the bus", cluster.name(host), counted(evidence.len(), "GPU"));
        let advice = "drain the host, look for Xid 79 in dmesg, and power-cycle it; if it recurs, reseat or replace the GPU";
        Finding {
            evidence,
            ..Finding::new(Kind::GpuLost, vec![host], summary, advice)
        }
    })
}
