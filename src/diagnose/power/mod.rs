//! Idle hosts that draw more than their peers, and lost GPUs.

mod cause;
mod excess;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use itertools::Itertools;

use self::excess::{Comparison, Suspect};
use crate::model::power::{Activity, CONFIRMING_IDLE_TIME, Power};
use crate::model::summary::wasted_kwh_a_year;
use crate::model::{Cluster, Finding, HostId, Kind, Note, Sentence, Topic, sentence};
use crate::text::{counted, grouped};
use crate::units::Watts;
use crate::wire::power::{Gpu, GpuState};

/// What the power sensors tell now.
pub struct PowerDiagnosis {
    pub findings: Vec<Finding>,
    pub not_tested: Vec<Note>,
}

pub fn review(cluster: &Cluster) -> PowerDiagnosis {
    let comparison = excess::judge(cluster);
    let lost = cluster
        .host_ids()
        .filter_map(|host| lost_gpus(cluster, host));
    let confirmed = (comparison.suspects.iter()).filter(|suspect| suspect.is_confirmed);
    let wasteful = confirmed.map(|suspect| idle_power(cluster, suspect));
    PowerDiagnosis {
        findings: lost.chain(wasteful).collect(),
        not_tested: not_tested(cluster, &comparison),
    }
}

/// Why watts are missing or were not compared, once for all hosts that share the reason.
fn not_tested(cluster: &Cluster, comparison: &Comparison<'_>) -> Vec<Note> {
    let unconfirmed =
        (comparison.suspects.iter()).filter(|suspect| suspect.idle.watched < CONFIRMING_IDLE_TIME);
    let unconfirmed: HashSet<_> = unconfirmed.map(|suspect| suspect.host).collect();

    let gpus = cluster.hosts_by(|host| {
        let reason = Sentence::private(cluster[host].power.unknown_gpu_reason()?);
        let why = sentence!["unknown, so the host is treated as busy; ", reason];
        Some((Topic::Gpus, "the GPU activity", why))
    });
    let watts = cluster.hosts_by(|host| {
        let power = &cluster[host].power;
        let what = power.watts().map_or("the power", |_| "part of the power");
        Some((Topic::MissingWatts, what, Sentence::private(power.note()?)))
    });
    let idle = cluster.hosts_by(|host| {
        let power = &cluster[host].power;
        let is_explained = power.note().is_some() || power.unknown_gpu_reason().is_some();
        let why = if unconfirmed.contains(&host) {
            "above that of its peers, but not idle for long enough to be sure; run again with --passive --duration 30s".to_owned()
        } else if comparison.without_peers.binary_search(&host).is_ok() {
            "too few idle hosts with the same hardware to compare with".to_owned()
        } else if power.watts().is_some() && power.idle.is_none() && !is_explained {
            why_no_idle_figure(power)
        } else {
            return None;
        };
        Some((Topic::IdlePower, "the idle power", why.into()))
    });
    let notes = itertools::chain!(gpus, watts, idle).map(|((topic, what, why), hosts)| {
        Note::new(
            topic,
            sentence![what, " of ", cluster.hosts_named(&hosts), ": ", why],
        )
    });
    notes.collect()
}

fn why_no_idle_figure(power: &Power) -> String {
    match power.slow_lag() {
        Some(lag) if power.activity() == Activity::Idle => format!(
            "the sensor averages over {} s; run with --passive --duration {}s",
            lag.as_secs(),
            lag.as_secs() + 10
        ),
        _ => "never idle during the run".to_owned(),
    }
}

/// A few more idle seconds would confirm or clear a suspect.
pub fn is_undecided(cluster: &Cluster) -> bool {
    let can_tell = |host: HostId| {
        let power = &cluster[host].power;
        power.activity() == Activity::Idle && power.slow_lag().is_none()
    };
    let is_unmeasured = |host: HostId| {
        let power = &cluster[host].power;
        let is_sound = power.latest.as_ref().is_some_and(|sample| !sample.doubtful);
        power.idle.is_none() && power.watts().is_some() && is_sound && can_tell(host)
    };
    let is_open = |suspect: &Suspect| !suspect.is_confirmed && can_tell(suspect.host);
    cluster.host_ids().any(is_unmeasured) || excess::judge(cluster).suspects.iter().any(is_open)
}

fn idle_power(cluster: &Cluster, suspect: &Suspect) -> Finding {
    let name = cluster.host_named(suspect.host);
    // Rounded, since every change of wording is shown and recorded.
    let (draw, excess) = (rounded(suspect.draw), rounded(suspect.excess));
    let kwh = wasted_kwh_a_year(excess);
    let cost = cluster
        .settings()
        .price_per_kwh
        .as_ref()
        .map(|price| format!(", which costs {}", price.of(kwh)));
    let yearly = format!(
        "{} kWh a year if always idle{}",
        grouped(kwh.round() as u64),
        cost.unwrap_or_default()
    );
    let (who_idles, their, scope) = match &suspect.wasteful_gpus[..] {
        [gpu] if suspect.is_gpus_only => (
            name + format!("'s GPU {} idles", gpu.bus_id),
            "its",
            gpu.name.clone(),
        ),
        all @ [gpu, ..] if suspect.is_gpus_only => (
            sentence![format!("{} GPUs of ", all.len()), name, " idle"],
            "their",
            gpu.name.clone(),
        ),
        _ => (name + " idles", "its", suspect.idle.scope.to_string()),
    };

    let mut causes = cause::likely(suspect).into_iter();
    let first = causes.next().unwrap_or_else(cause::unknown);
    let summary = who_idles
        + format!(
            " at {draw}, {excess} above {their} peers: {}; {yearly}",
            first.words
        );
    let measure = format!(
        "{their} peers idle at {} ({scope})",
        rounded(suspect.draw - suspect.excess)
    );
    Finding {
        evidence: [measure]
            .into_iter()
            .chain(causes.map(|cause| cause.words))
            .collect(),
        excess_watts: Some(excess),
        ..Finding::new(Kind::IdlePower, vec![suspect.host], summary, first.remedy)
    }
}

fn rounded(watts: Watts) -> Watts {
    let step = if watts.0 < 200.0 { 5.0 } else { 10.0 };
    Watts((watts.0 / step).round() * step)
}

fn lost_gpus(cluster: &Cluster, host: HostId) -> Option<Finding> {
    let lost = cluster[host]
        .power
        .gpus()
        .iter()
        .filter(|gpu| gpu.state == GpuState::Lost);
    let lost = lost.collect_vec();
    let sign = |gpu: &&Gpu| {
        gpu.reason
            .as_deref()
            .unwrap_or("the driver can't reach it")
            .to_owned()
    };
    let signs = lost.iter().map(sign).collect_vec();
    let summary = sentence![
        cluster.host_named(host),
        format!(" has lost {}: ", counted(lost.len(), "GPU")),
        Sentence::private(signs.first()?)
    ];
    let advice = "drain the host, look for Xid and RmInitAdapter errors in dmesg, and reset the GPU with `nvidia-smi -r` or power-cycle the host; if it recurs, reseat or replace the GPU";
    let evidence = |(gpu, sign): (&&Gpu, _)| format!("{} {}: {sign}", gpu.name, gpu.bus_id);
    Some(Finding {
        evidence: lost.iter().zip(&signs).map(evidence).collect(),
        ..Finding::new(Kind::GpuLost, vec![host], summary, advice)
    })
}
