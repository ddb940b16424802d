//! Which hosts run the tools that tell the cabling, and when.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use itertools::Itertools;

use crate::model::{Cluster, Host, HostId};
use crate::units::Moment;
use crate::wire::tool::{IbPort, MAX_TOOL_OUTPUT, SCAN_TIMEOUT, Tool, ToolOutput};

/// Switches announce themselves every 30 s.
const LLDP_PERIOD: Duration = Duration::from_secs(60);
/// How long an answer is waited for.
const LLDP_WAIT: Duration = Duration::from_secs(3);
const SCAN_WAIT: Duration = SCAN_TIMEOUT.saturating_add(Duration::from_secs(10));
/// A scan queries every switch, so a long run rests this many times as long as one took.
const SCAN_REST: u32 = 50;
const MIN_SCAN_PERIOD: Duration = Duration::from_secs(15);
/// A scan moves to another host when it fails, this often in a row.
const MAX_SCAN_ATTEMPTS: usize = 3;

/// The tools that are running, with what they have printed so far.
#[derive(Debug, Default)]
pub struct RunningTools(HashMap<(HostId, Tool), (Moment, String)>);

impl RunningTools {
    /// False if the tool is still running there.
    pub fn start(&mut self, host: HostId, tool: Tool, now: Moment) -> bool {
        let wait = if tool == Tool::Lldpctl {
            LLDP_WAIT
        } else {
            SCAN_WAIT
        };
        let key = (host, tool);
        !self.0.contains_key(&key) && self.0.insert(key, (now + wait, String::new())).is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The whole output, or why there is none, once the tool has ended.
    pub fn record(
        &mut self,
        host: HostId,
        tool: &Tool,
        output: ToolOutput,
    ) -> Option<Result<String, String>> {
        let key = (host, tool.clone());
        let (deadline, text) = self.0.remove(&key)?;
        match output {
            ToolOutput::Part(part) if text.len() + part.len() > MAX_TOOL_OUTPUT => {
                Some(Err("too much output".to_owned()))
            }
            ToolOutput::Part(part) => {
                self.0.insert(key, (deadline, text + &part));
                None
            }
            ToolOutput::End => Some(Ok(text)),
            ToolOutput::Failed(reason) => Some(Err(reason)),
        }
    }

    /// Takes out those that are overdue, or whose host is down.
    pub fn take_lost(&mut self, cluster: &Cluster, now: Moment) -> Vec<(HostId, Tool)> {
        let lost = (self.0)
            .extract_if(|(host, _), (deadline, _)| now > *deadline || !cluster[*host].is_up());
        lost.map(|(key, _)| key).sorted().collect()
    }
}

/// When each host that has `lldpctl` is next asked.
#[derive(Debug, Default)]
pub struct LldpSchedule(BTreeMap<HostId, Moment>);

impl LldpSchedule {
    pub fn ask_soon(&mut self, host: HostId) {
        self.0.insert(host, Moment::START);
    }

    pub fn take_due(&mut self, now: Moment) -> Vec<HostId> {
        let due = self.0.iter_mut().filter(|(_, due)| **due <= now);
        let postpone = |(&host, due): (&HostId, &mut Moment)| {
            *due = now + LLDP_PERIOD;
            host
        };
        due.map(postpone).collect()
    }
}

/// `--scan-fabric`: rounds of InfiniBand's tools on one host, one tool at a time.
#[derive(Debug, Default)]
pub struct FabricScan {
    /// The hosts on which it has failed since the last round that worked, with the reasons.
    failures: Vec<(HostId, String)>,
    round: Option<Round>,
    due: Moment,
    has_worked: bool,
}

#[derive(Debug)]
struct Round {
    host: HostId,
    started: Moment,
    /// The last comes first.
    tools: Vec<Tool>,
}

impl FabricScan {
    /// The next tool to run, once the one before has ended.
    pub fn next(&mut self, cluster: &Cluster, now: Moment) -> Option<(HostId, Tool)> {
        if self.round.is_none() && now >= self.due {
            self.round = self.choose_host(cluster).map(|host| Round {
                host,
                started: now,
                tools: tools_for(&cluster[host]),
            });
        }
        let round = self.round.as_ref()?;
        Some((round.host, round.tools.last()?.clone()))
    }

    pub fn record_success(&mut self, now: Moment) {
        let is_over = |round: &mut Round| round.tools.pop().is_none() || round.tools.is_empty();
        if let Some(round) = self.round.take_if(is_over) {
            self.due = now + (now.since(round.started) * SCAN_REST).max(MIN_SCAN_PERIOD);
            self.failures.clear();
            self.has_worked = true;
        }
    }

    pub fn record_failure(&mut self, host: HostId, reason: String) {
        self.failures.push((host, reason));
        self.round = None;
    }

    /// A run ends with a round, to see which counters have risen.
    pub fn ask_soon(&mut self) {
        self.due = Moment::START;
    }

    /// No round is under way or due.
    pub fn is_resting(&self, cluster: &Cluster, now: Moment) -> bool {
        self.round.is_none() && (now < self.due || self.choose_host(cluster).is_none())
    }

    /// The latest round has worked.
    pub fn is_working(&self) -> bool {
        self.has_worked && self.failures.is_empty()
    }

    pub fn failures(&self) -> &[(HostId, String)] {
        &self.failures
    }

    /// Of the hosts that have the tools, the first with the most subnets.
    fn choose_host(&self, cluster: &Cluster) -> Option<HostId> {
        let is_able = |&host: &HostId| {
            let has_tools = (cluster[host].facts.as_ref()).is_some_and(|it| it.has_ibnetdiscover);
            has_tools
                && cluster[host].is_up()
                && self.failures.iter().all(|(failed, _)| *failed != host)
        };
        let able = cluster.host_ids().rev().filter(is_able);
        (self.failures.len() < MAX_SCAN_ATTEMPTS)
            .then(|| able.max_by_key(|&host| subnets(&cluster[host]).len()))?
    }
}

/// One port of the host in each of its subnets.
fn subnets(host: &Host) -> Vec<IbPort> {
    let managed = host
        .port_facts()
        .filter(|port| port.link.up && port.subnet_manager.is_some());
    let devices = managed
        .unique_by(|port| &port.subnet_manager)
        .filter_map(|port| port.rdma.as_ref());
    let ports = devices.map(|rdma| IbPort {
        device: rdma.device.clone(),
        port: rdma.port,
    });
    ports.collect()
}

fn tools_for(host: &Host) -> Vec<Tool> {
    let mut ports = Vec::from_iter(subnets(host).into_iter().map(Some));
    // With one subnet the tools find the port themselves, and one sudoers rule fits all hosts.
    if ports.len() < 2 {
        ports = vec![None];
    }
    let both =
        |port: Option<IbPort>| [Tool::Ibqueryerrors(port.clone()), Tool::Ibnetdiscover(port)];
    ports.into_iter().flat_map(both).collect()
}
