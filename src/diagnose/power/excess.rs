//! Which hosts and GPUs draw more at idle than their peers, or than in the baseline.

use std::collections::BTreeMap;

use super::cause;
use crate::model::expect::{least_gpu_idle_excess, least_idle_excess};
use crate::model::peers::PowerClass;
use crate::model::power::{CONFIRMING_IDLE_TIME, Idle};
use crate::model::{Cluster, HostId};
use crate::units::{Watts, median_by};
use crate::wire::power::{Gpu, GpuState};

/// With no known cause, an excess must also be this many times the usual scatter,
const SCATTERS: f64 = 4.0;
/// or else this share of the usual draw.
const CERTAIN_SHARE: f64 = 0.5;
/// Of two that differ for no known reason, either may be the odd one.
const FEWEST_TO_COMPARE: usize = 3;

pub struct Suspect<'a> {
    pub host: HostId,
    pub idle: &'a Idle,
    /// A peer that draws the usual.
    pub typical: &'a Idle,
    /// Only GPUs stand out, not the host's total, and the watts are theirs.
    pub is_gpus_only: bool,
    /// The GPUs that draw more than their peers.
    pub wasteful_gpus: Vec<&'a Gpu>,
    pub draw: Watts,
    pub excess: Watts,
    /// The host drew too much throughout a long enough idle time.
    pub is_confirmed: bool,
}

#[derive(Default)]
pub struct Comparison<'a> {
    /// In the order of their hosts.
    pub suspects: Vec<Suspect<'a>>,
    pub without_peers: Vec<HostId>,
}

/// A host, or one of its GPUs.
#[derive(Clone, Copy)]
struct IdleDraw<'a> {
    host: HostId,
    idle: &'a Idle,
    gpu: Option<&'a Gpu>,
    watts: Watts,
    /// A setting is known to keep the host or GPU from saving power.
    has_cause: bool,
}

/// What is usual in a class.
struct PowerNorm<'a> {
    typical: IdleDraw<'a>,
    scatter: Watts,
    size: usize,
    margin: fn(Watts) -> Watts,
}

pub fn judge(cluster: &Cluster) -> Comparison<'_> {
    let (mut hosts, mut gpus) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for host in cluster.host_ids() {
        let Some(idle) = &cluster[host].power.idle else {
            continue;
        };
        // A failed GPU can draw anything, and is a finding already.
        if idle.gpus.iter().any(|gpu| gpu.state == GpuState::Lost) {
            continue;
        }
        let own = |gpu, watts, has_cause| IdleDraw {
            host,
            idle,
            gpu,
            watts,
            has_cause,
        };
        let whole = own(
            None,
            idle.watts,
            cause::of_settings(&idle.evidence).is_some(),
        );
        hosts
            .entry(PowerClass::of(&cluster[host], idle))
            .or_default()
            .push(whole);
        for gpu in idle.gpus.iter().filter(|gpu| gpu.state == GpuState::Idle) {
            let board = gpu
                .watts
                .map(|watts| own(Some(gpu), watts, cause::has_high_clock(gpu)));
            gpus.entry(&gpu.name).or_default().extend(board);
        }
    }

    let mut without_peers = Vec::new();
    let mut suspects = BTreeMap::new();
    for class in hosts.values() {
        let found = suspects_in(class, least_idle_excess);
        if class.len() < FEWEST_TO_COMPARE && found.is_empty() {
            without_peers.extend(class.iter().map(|own| own.host));
        }
        suspects.extend(found.into_iter().map(|suspect| (suspect.host, suspect)));
    }
    // One GPU's waste can hide in the total of a host that has eight.
    let mut boards: Vec<_> = gpus
        .values()
        .flat_map(|class| suspects_in(class, least_gpu_idle_excess))
        .collect();
    boards.sort_by_key(|board| board.wasteful_gpus.first().map(|&gpu| &gpu.bus_id));
    for board in boards {
        match suspects.get_mut(&board.host) {
            Some(host) => host.absorb(board),
            None => drop(suspects.insert(board.host, board)),
        }
    }
    without_peers.retain(|host| !suspects.contains_key(host));
    without_peers.sort_unstable();
    Comparison {
        suspects: suspects.into_values().collect(),
        without_peers,
    }
}

/// A host that idles higher than it did.
pub struct Rise<'a> {
    pub idle: &'a Idle,
    pub excess: Watts,
    pub is_confirmed: bool,
}

pub fn above_baseline(cluster: &Cluster, host: HostId) -> Option<Rise<'_>> {
    let (idle, earlier) = (
        cluster[host].power.idle.as_ref()?,
        &cluster.settings().idle_baseline,
    );
    let before = earlier[earlier.binary_search_by_key(&host, |it| it.host).ok()?];
    let (least, excess) = (least_idle_excess(before.watts).0, idle.watts - before.watts);
    (before.scope == idle.scope && excess.0 >= least).then(|| Rise {
        idle,
        excess,
        is_confirmed: idle.watched >= CONFIRMING_IDLE_TIME
            && (idle.floor - before.watts).0 >= least / 2.0,
    })
}

fn suspects_in<'a>(class: &[IdleDraw<'a>], margin: fn(Watts) -> Watts) -> Vec<Suspect<'a>> {
    let norm = PowerNorm::of(class, margin);
    norm.map_or_else(Vec::new, |norm| {
        class.iter().filter_map(|own| norm.judge(own)).collect()
    })
}

/// The lower of two middle draws, since up to half of a class may waste power.
fn lower_median<'a>(
    draws: &[IdleDraw<'a>],
    key: impl Fn(&IdleDraw<'a>) -> f64,
) -> Option<IdleDraw<'a>> {
    median_by(draws, |a, b| key(b).total_cmp(&key(a))).copied()
}

impl<'a> PowerNorm<'a> {
    /// Members with a known cause don't set the norm, so they are found even where they are the most.
    fn of(class: &[IdleDraw<'a>], margin: fn(Watts) -> Watts) -> Option<Self> {
        let mut sound: Vec<_> = class.iter().filter(|own| !own.has_cause).copied().collect();
        if sound.is_empty() {
            sound = class.to_vec();
        }
        let typical = lower_median(&sound, |own| own.watts.0)?;
        let deviation = |own: &IdleDraw| (own.watts - typical.watts).0.abs();
        Some(Self {
            typical,
            scatter: Watts(deviation(&lower_median(&sound, deviation)?)),
            size: class.len(),
            margin,
        })
    }

    fn judge(&self, own: &IdleDraw<'a>) -> Option<Suspect<'a>> {
        let usual = self.typical.watts;
        let mut least = (self.margin)(usual).0;
        if !own.has_cause || self.typical.has_cause {
            if self.size < FEWEST_TO_COMPARE {
                return None;
            }
            least = least.max((self.scatter.0 * SCATTERS).min(usual.0 * CERTAIN_SHARE));
        }
        let excess = own.watts - usual;
        let is_persistent = own.gpu.is_some() || (own.idle.floor - usual).0 >= least / 2.0;
        (excess.0 >= least).then(|| Suspect {
            host: own.host,
            idle: own.idle,
            typical: self.typical.idle,
            is_gpus_only: own.gpu.is_some(),
            wasteful_gpus: own.gpu.into_iter().collect(),
            draw: own.watts,
            excess,
            is_confirmed: own.idle.watched >= CONFIRMING_IDLE_TIME && is_persistent,
        })
    }
}

impl Suspect<'_> {
    /// Takes in another GPU of the same host.
    fn absorb(&mut self, board: Self) {
        if self.is_gpus_only {
            self.draw += board.draw;
            self.excess += board.excess;
        }
        self.wasteful_gpus.extend(board.wasteful_gpus);
    }
}
