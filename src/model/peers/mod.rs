//! Who is whose peer: the hosts and ports that are built alike, and so should read alike.

mod ports;

pub use self::ports::{Counts, HostPort, PeerGroups, RailMembership};
use super::power::Idle;
use super::{Cluster, Host, HostId};
use crate::units::Bytes;
use crate::wire::power::PowerScope;

/// Kernels keep different amounts for themselves, and a failed DIMM makes no other kind of host.
const MEMORY_MARGIN: f64 = 0.1;

/// Whether `count` of `all` is enough to show how a cluster is meant to be: a third. So a fault is
/// found even on most hosts, while the extra NICs of a few set no norm.
pub fn is_many(count: usize, all: usize) -> bool {
    count > 0 && 3 * count >= all && (count > 1 || all <= 2)
}

#[derive(Clone, Copy)]
struct Hardware<'a> {
    cpu_model: Option<&'a str>,
    memory: Bytes,
    /// Known only of a GPU that can be read.
    gpu_model: Option<&'a str>,
    gpus: usize,
}

impl Hardware<'_> {
    fn matches(&self, other: &Self) -> bool {
        let memory = self.memory.0.abs_diff(other.memory.0) as f64;
        // A PCIe switch that fails takes a GPU with it, as well as a NIC.
        let gpus = self.gpus.abs_diff(other.gpus);
        self.cpu_model == other.cpu_model
            && (self.gpu_model.zip(other.gpu_model)).is_none_or(|(own, theirs)| own == theirs)
            && memory <= self.memory.0 as f64 * MEMORY_MARGIN
            && 3 * gpus < self.gpus.max(other.gpus).max(1)
    }
}

/// Hosts with one of these should draw the same at idle. It is stricter than what makes hosts need
/// the same ports, since each GPU and each DIMM draws power.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct PowerClass<'a> {
    scope: PowerScope,
    cpus: Option<(Option<&'a str>, u32)>,
    /// In steps of about a fifth, since kernels reserve different amounts.
    memory: Option<i32>,
    gpus: Vec<&'a str>,
}

impl<'a> PowerClass<'a> {
    pub fn of(host: &'a Host, idle: &'a Idle) -> Self {
        let facts = host.facts.as_ref();
        let memory = facts.and_then(|facts| facts.memory);
        let memory = memory.filter(|_| idle.scope != PowerScope::Cpu);
        Self {
            scope: idle.scope,
            cpus: facts.map(|facts| (facts.cpu_model.as_deref(), facts.cpus)),
            memory: memory.map(|bytes| ((bytes.0 as f64).log2() * 4.0).round() as i32),
            gpus: idle.gpus.iter().map(|gpu| gpu.name.as_str()).collect(),
        }
    }
}

impl Cluster {
    /// The hosts that are up, grouped by CPU, memory size and GPUs. The head is in no group, and nor
    /// is a host whose GPUs are not known yet.
    pub fn hosts_by_hardware(&self) -> Vec<Vec<HostId>> {
        let mut groups = Vec::<(Hardware<'_>, Vec<HostId>)>::new();
        for host in self.host_ids() {
            let Some(own) = self.hardware(host) else {
                continue;
            };
            match groups.iter_mut().find(|(first, _)| first.matches(&own)) {
                Some((_, hosts)) => hosts.push(host),
                None => groups.push((own, vec![host])),
            }
        }
        groups.into_iter().map(|(_, hosts)| hosts).collect()
    }

    fn hardware(&self, host: HostId) -> Option<Hardware<'_>> {
        let host = &self[host];
        let (facts, sample) = host.facts.as_ref().zip(host.power.latest.as_ref())?;
        let is_head = facts.machine.is_some() && facts.machine == self.settings.head;
        let gpus = host.power.gpu_count()?;
        (host.is_up() && !is_head).then(|| Hardware {
            cpu_model: facts.cpu_model.as_deref(),
            memory: facts.memory.unwrap_or_default(),
            gpu_model: (sample.gpus.iter()).find_map(|gpu| gpu.watts.and(Some(&*gpu.name))),
            gpus,
        })
    }
}
