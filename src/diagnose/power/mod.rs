//! Idle hosts that waste power, and lost GPUs.

mod cause;
mod excess;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use itertools::Itertools;

use self::cause::PowerCause;
use self::excess::{Comparison, Suspect};
use super::draft::DraftFinding;
use crate::model::power::{Activity, CONFIRMING_IDLE_TIME, Power};
use crate::model::summary::yearly_waste;
use crate::model::{Cluster, Finding, HostId, Kind, Note, Sentence, Topic, sentence};
use crate::text::counted;
use crate::units::Watts;
use crate::wire::power::{Draw, Gpu, GpuState};

/// What the power sensors tell now.
pub(super) struct PowerDiagnosis {
    pub drafts: Vec<DraftFinding>,
    pub notes: Vec<Note>,
    pub not_tested: Vec<Note>,
}

pub(super) fn review(cluster: &Cluster) -> PowerDiagnosis {
    let comparison = excess::judge(cluster);
    let settings = settings::review(cluster);
    let confirmed = (comparison.suspects.iter()).filter(|suspect| suspect.is_confirmed);
    let measured = confirmed.map(|suspect| idle_power(cluster, suspect));
    let unmeasured = (settings.odd_hosts.into_iter())
        .map(|(host, cause)| idle_power_without_figure(cluster, host, cause));
    let risen = (cluster.host_ids()).filter_map(|host| regression(cluster, host));
    // The first tells best what a host wastes, and its watts must count once.
    let wasteful = itertools::chain!(measured, unmeasured, risen);
    let wasteful = wasteful.unique_by(|draft| draft.finding.hosts[0]);
    let lost = (cluster.host_ids()).filter_map(|host| lost_gpus(cluster, host));
    PowerDiagnosis {
        drafts: lost.map(DraftFinding::own).chain(wasteful).collect(),
        notes: settings.notes,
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
    let replaced = cluster.hosts_by(|host| {
        let power = &cluster[host].power;
        let (error, source) = power.node_error().zip(power.source())?;
        let why = sentence![
            Sentence::private(error),
            format!("; {source} is used instead")
        ];
        Some((Topic::MissingWatts, "the whole-node power", why))
    });
    let idle = cluster.hosts_by(|host| {
        let power = &cluster[host].power;
        let is_explained = power.note().is_some() || power.unknown_gpu_reason().is_some();
        let why = if unconfirmed.contains(&host) {
            "above that of its peers, but not idle for long enough to be sure; run again with --passive --duration 30s".to_owned()
        } else if comparison.without_peers.binary_search(&host).is_ok() {
            "too few idle hosts with the same hardware to compare with".to_owned()
        } else if cluster[host].is_up() && power.watts().is_some() && power.idle.is_none() && !is_explained {
            why_no_idle_figure(power)
        } else {
            return None;
        };
        Some((Topic::IdlePower, "the idle power", why.into()))
    });
    let notes =
        itertools::chain!(gpus, watts, replaced, idle).map(|((topic, what, why), hosts)| {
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
        _ => {
            "never idle during the run; if no job runs, try a longer run with --passive".to_owned()
        }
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
        let is_pending = power.node_readings().any(|it| it.draw == Draw::Pending)
            || power.latest.as_ref().is_some_and(|it| it.evidence_pending);
        let is_sound = power.watts().is_some() && !power.is_doubtful();
        is_pending || (power.idle.is_none() && is_sound && can_tell(host))
    };
    let may_have_risen = |host: HostId| {
        excess::above_baseline(cluster, host).is_some_and(|it| !it.is_confirmed) && can_tell(host)
    };
    let is_open = |suspect: &Suspect| !suspect.is_confirmed && can_tell(suspect.host);
    cluster
        .host_ids()
        .any(|host| is_unmeasured(host) || may_have_risen(host))
        || excess::judge(cluster).suspects.iter().any(is_open)
}

fn idle_power(cluster: &Cluster, suspect: &Suspect) -> DraftFinding {
    let name = cluster.host_named(suspect.host);
    // Rounded, since every change of wording is shown and recorded.
    let (draw, excess) = (rounded(suspect.draw), rounded(suspect.excess));
    let yearly = yearly_waste(cluster, excess);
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
    let first = (causes
        .next()
        .or_else(|| cause::difference(cluster, suspect.host)))
    .unwrap_or_else(cause::unknown);
    let summary = who_idles
        + format!(" at {draw}, {excess} above {their} peers: ")
        + first.words.clone()
        + format!("; {yearly}");
    let measure = format!(
        "{their} peers idle at {} ({scope})",
        rounded(suspect.draw - suspect.excess)
    );
    let finding = Finding {
        evidence: [measure]
            .into_iter()
            .chain(causes.map(|cause| cause.words.to_string()))
            .collect(),
        excess_watts: Some(excess),
        ..Finding::new(Kind::IdlePower, vec![suspect.host], summary, &first.remedy)
    };
    first.draft(finding)
}

fn idle_power_without_figure(cluster: &Cluster, host: HostId, cause: PowerCause) -> DraftFinding {
    let summary = cluster.host_named(host) + format!(" wastes power at idle: {}", cause.words);
    let evidence = "peers with the same hardware lack that setting; the excess is unknown";
    let finding = Finding {
        evidence: vec![evidence.to_owned()],
        ..Finding::new(Kind::IdlePower, vec![host], summary, &cause.remedy)
    };
    cause.draft(finding)
}

fn regression(cluster: &Cluster, host: HostId) -> Option<DraftFinding> {
    let risen = excess::above_baseline(cluster, host).filter(|it| it.is_confirmed)?;
    let (draw, excess) = (rounded(risen.idle.watts), rounded(risen.excess));
    let cause = cause::of_settings(&risen.idle.evidence).unwrap_or_else(cause::since_baseline);
    let summary = format!(
        " idles at {draw}, {excess} above the baseline: {}; {}",
        cause.words,
        yearly_waste(cluster, excess)
    );
    let summary = cluster.host_named(host) + summary;
    let finding = Finding {
        excess_watts: Some(excess),
        ..Finding::new(Kind::Regression, vec![host], summary, &cause.remedy)
    };
    Some(cause.draft(finding))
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
