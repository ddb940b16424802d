//! Keeps the cluster's cabling up to date with its sources: files, traces and the hosts' tools.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::SystemTime;

use itertools::Itertools;

use super::phases::Phase;
use super::tools::{FabricScan, LldpSchedule, RunningTools};
use super::{Mode, Survey};
use crate::model::settings::Settings;
use crate::model::{Change, Cluster, HostId, HostSpec, Note, Sentence, Topic, sentence};
use crate::topology::read::{ibnetdiscover, ibqueryerrors, lldp};
use crate::topology::wiring::{Sources, WiringFiles};
use crate::units::Moment;
use crate::wire::Command;
use crate::wire::tool::{Tool, ToolOutput};

#[derive(Debug, Default)]
pub struct WiringState {
    sources: Sources,
    /// A source, a host or a rail has changed since the last merge.
    is_stale: bool,
    running: RunningTools,
    lldp: LldpSchedule,
    /// Why `lldpctl` fails on these hosts.
    lldp_failures: BTreeMap<HostId, String>,
    scan: FabricScan,
}

impl WiringState {
    pub fn mark_stale(&mut self) {
        self.is_stale = true;
    }

    pub fn set_files(&mut self, files: WiringFiles) {
        self.sources.files = files;
        self.mark_stale();
    }

    /// The host has come up, or its ports have changed.
    pub fn record_facts(&mut self, host: HostId, has_lldpctl: bool) {
        if has_lldpctl {
            self.lldp.ask_soon(host);
        }
    }

    pub fn scan_once_more(&mut self) {
        self.scan.ask_soon();
    }

    pub fn is_idle(&self, cluster: &Cluster, now: Moment) -> bool {
        let has_scanned = !cluster.settings().scan_fabric || self.scan.is_resting(cluster, now);
        self.running.is_empty() && has_scanned
    }

    pub fn has_failed_scan(&self, cluster: &Cluster) -> bool {
        cluster.settings().scan_fabric && !self.scan.is_working()
    }

    /// The sources that are there, but could not be read.
    pub fn not_tested(&self, cluster: &Cluster) -> Vec<Note> {
        let lldp = self
            .lldp_failures
            .iter()
            .map(|(&host, reason)| (reason, host));
        let scan = self
            .scan
            .failures()
            .iter()
            .map(|(host, reason)| (reason, *host));
        let mut texts = by_reason(cluster, "the switch ports of ", lldp);
        texts.extend(by_reason(cluster, "InfiniBand's switches, from ", scan));
        let has_tools =
            |host: &crate::model::Host| host.facts.as_ref().is_some_and(|it| it.has_ibnetdiscover);
        if cluster.settings().scan_fabric
            && cluster.all_have_answered()
            && !cluster.hosts().iter().any(has_tools)
        {
            texts.push(
                "InfiniBand's switches: no host has ibnetdiscover; install infiniband-diags on one"
                    .into(),
            );
        }
        texts
            .into_iter()
            .map(|text| Note::new(Topic::Wiring, text))
            .collect()
    }
}

fn by_reason<'a>(
    cluster: &Cluster,
    subject: &str,
    failures: impl Iterator<Item = (&'a String, HostId)>,
) -> Vec<Sentence> {
    let text = |(reason, hosts): (&String, Vec<HostId>)| {
        sentence![
            subject,
            cluster.hosts_named(&hosts),
            ": ",
            Sentence::private(reason)
        ]
    };
    failures
        .into_group_map()
        .into_iter()
        .sorted()
        .map(text)
        .collect()
}

impl Survey {
    /// A cluster of the hosts that the files name, with its cabling and the verdict on that.
    pub fn of_files(files: WiringFiles, settings: Settings, started: SystemTime) -> Cluster {
        let hosts = files.host_names().map(HostSpec::named).collect();
        let mut survey = Self::new(Cluster::new(hosts, settings, started), Mode::Once);
        survey.wiring.set_files(files);
        survey.phase = Phase::Finished;
        survey.update_cabling(Moment::START);
        survey.publish(Moment::START);
        survey.cluster
    }

    /// Merges the sources again if any has changed, and has the result judged.
    pub(super) fn update_cabling(&mut self, now: Moment) {
        // Until the rails are chosen, it is not known which ports are on the fabric.
        if matches!(self.phase, Phase::Connecting) || !std::mem::take(&mut self.wiring.is_stale) {
            return;
        }
        let traced = self.diagnosis.traced_cabling(&self.cluster);
        let cabling = self.wiring.sources.merge(&self.cluster, &traced);
        if cabling != *self.cluster.cabling() {
            self.apply(Change::Cabling(Box::new(cabling)), now);
        }
        self.diagnosis
            .review_wiring(&self.cluster, &self.wiring.sources);
    }

    /// Starts the tools that are due, and gives up those that are overdue.
    pub(super) fn run_tools(&mut self, now: Moment) {
        if self.mode == Mode::SetupOnly || self.is_finished() {
            return;
        }
        for (host, tool) in self.wiring.running.take_lost(&self.cluster, now) {
            self.record_tool(host, &tool, Err("no answer in time".to_owned()), now);
        }
        let (cluster, wiring) = (&self.cluster, &mut self.wiring);
        let lldp = wiring
            .lldp
            .take_due(now)
            .into_iter()
            .map(|host| (host, Tool::Lldpctl));
        let scan = cluster
            .settings()
            .scan_fabric
            .then(|| wiring.scan.next(cluster, now));
        for (host, tool) in lldp.chain(scan.flatten()) {
            if self.cluster[host].is_up() && self.wiring.running.start(host, tool.clone(), now) {
                self.send(host, Command::Run(tool));
            }
        }
    }

    pub(super) fn handle_tool_output(
        &mut self,
        host: HostId,
        tool: &Tool,
        output: ToolOutput,
        now: Moment,
    ) {
        if let Some(output) = self.wiring.running.record(host, tool, output) {
            self.record_tool(host, tool, output, now);
        }
    }

    fn record_tool(
        &mut self,
        host: HostId,
        tool: &Tool,
        output: Result<String, String>,
        now: Moment,
    ) {
        let wiring = &mut self.wiring;
        let taken = output.and_then(|text| take_in(&mut wiring.sources, host, tool, &text, now));
        if taken == Ok(true) {
            wiring.mark_stale();
            self.timers.schedule_full_scan_soon(now);
        }
        match (
            tool,
            taken.map_err(|reason| format!("{}: {reason}", tool.program())),
        ) {
            (Tool::Lldpctl, Err(reason)) if self.cluster[host].is_up() => {
                wiring.lldp_failures.insert(host, reason);
            }
            (Tool::Lldpctl, _) => _ = wiring.lldp_failures.remove(&host),
            (_, Ok(_)) => wiring.scan.record_success(now),
            (_, Err(reason)) => wiring.scan.record_failure(host, reason),
        }
    }
}

/// Returns whether the output held anything new.
fn take_in(
    sources: &mut Sources,
    host: HostId,
    tool: &Tool,
    text: &str,
    now: Moment,
) -> Result<bool, String> {
    let last_line = || {
        text.lines()
            .rfind(|line| !line.is_empty())
            .unwrap_or("no output")
    };
    let failure = || crate::input::quoted(last_line());
    match tool {
        Tool::Lldpctl if text.is_empty() => return Ok(false),
        Tool::Lldpctl => {
            return Ok(sources.record_lldp(host, lldp::parse(text).ok_or_else(failure)?));
        }
        Tool::Ibnetdiscover(_) => {
            let parsed = ibnetdiscover::parse(Path::new(tool.program()), text).ok();
            let parsed = parsed.filter(|parsed| !parsed.cabling.switches.is_empty());
            let no_switch = || format!("it found no switch, and ended with {}", failure());
            sources.record_scan(parsed.ok_or_else(no_switch)?);
        }
        Tool::Ibqueryerrors(port) => {
            let totals = ibqueryerrors::parse(text).ok_or_else(failure)?;
            sources.errors.record(port.clone(), totals, now);
        }
    }
    Ok(true)
}
