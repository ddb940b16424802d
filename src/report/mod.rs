//! From a cluster to what people and scripts read.

pub mod changes;
mod csv;
pub mod event_log;
mod file;
mod host_errors;
mod html;
mod json;
mod load;
mod map;
pub mod metrics;
mod sentences;
#[cfg(test)]
pub(crate) mod tests;
mod text;
mod topology;

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use color_eyre::Result;
use color_eyre::eyre::WrapErr;

pub use self::text::TextOptions;
use crate::model::settings::Origin;
use crate::model::{Cluster, Culprit, CulpritPort, Finding, HostId, RunStage, TrackedFinding};
use crate::units::Moment;

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub format: Format,
    pub html: Option<PathBuf>,
    /// The heading of the HTML report.
    pub title: Option<String>,
    /// For the text and the progress lines.
    pub ascii: bool,
}

/// What goes to stdout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
    /// The hosts to drain.
    Culprits,
    /// The cabling, for Graphviz.
    Dot,
    /// The cabling, as a topology.conf.
    Slurm,
}

/// A cluster at one moment. Every format is a view of it, and so they agree.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub cluster: &'a Cluster,
    pub now: Moment,
}

impl<'a> Report<'a> {
    pub fn new(cluster: &'a Cluster, now: Moment) -> Self {
        Self { cluster, now }
    }

    /// Prints the report, and writes the HTML report if asked to. Either goes on if the other fails.
    pub fn emit(self, output: &Output) -> Result<()> {
        let html = output.html.as_deref();
        let saved = html.map_or(Ok(()), |path| {
            file::replace(path, |out| html::write(self, output.title.as_deref(), out))
        });
        match self.write(output, &mut BufWriter::new(io::stdout().lock())) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(error).wrap_err("can't print the report")
            }
            _ => saved,
        }
    }

    /// Writes what goes to stdout.
    pub fn write(self, output: &Output, out: &mut dyn Write) -> io::Result<()> {
        match output.format {
            Format::Text => text::write(self, TextOptions::of_stdout(output.ascii), out)?,
            Format::Json => json::write(self, out)?,
            Format::Csv => csv::write(self, out)?,
            Format::Culprits => match &self.cluster.verdict().hosts_to_drain()[..] {
                [] => {}
                hosts => writeln!(out, "{}", self.cluster.names(hosts))?,
            },
            Format::Dot => topology::dot::write(self.cluster, out)?,
            Format::Slurm => topology::slurm::write(self.cluster, out)?,
        }
        out.flush()
    }

    /// A line for each finding, each note and each thing that was not tested.
    pub fn remarks(self) -> impl Iterator<Item = String> {
        let findings = self.findings().iter().map(|seen| {
            let cleared = if seen.is_active() { "" } else { " (cleared)" };
            format!("{}: {}{cleared}", seen.finding.kind, seen.finding.summary)
        });
        let notes = self.notes().into_iter().map(|note| format!("note: {note}"));
        let not_tested = self
            .not_tested()
            .into_iter()
            .map(|what| format!("not tested: {what}"));
        findings.chain(notes).chain(not_tested)
    }

    fn is_of_wiring(self) -> bool {
        self.cluster.settings().only_wiring
    }

    fn is_cut_short(self) -> bool {
        self.cluster.verdict().status.stage == RunStage::CutShort
    }

    fn is_simulated(self) -> bool {
        self.cluster.settings().origin == Origin::Simulated
    }

    fn findings(self) -> &'a [TrackedFinding] {
        &self.cluster.verdict().findings
    }

    fn notes(self) -> Vec<String> {
        let notes = self.cluster.verdict().notes.iter();
        notes.map(|note| note.text.to_string()).collect()
    }

    /// What the verdict does not cover.
    fn not_tested(self) -> Vec<String> {
        let rest = self.is_cut_short().then(|| {
            let length = self.length();
            format!("the rest of the run, which was cut short after {length}")
        });
        let known = self
            .cluster
            .verdict()
            .not_tested
            .iter()
            .map(|note| note.text.to_string());
        rest.into_iter().chain(known).collect()
    }

    fn time(self, moment: Moment) -> String {
        timestamp(self.cluster.wall_time(moment))
    }
}

/// `2027-01-12T09:30:00Z`
fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

fn network<'a>(cluster: &'a Cluster, finding: &Finding) -> Option<&'a str> {
    let rail = cluster.rails().get(finding.rail?.index())?;
    Some(&rail.layout.network)
}

/// One thing to repair: a host or its port, a switch, or the cable from a switch to its peer.
#[derive(Clone, Copy, Default)]
struct FaultyPart<'a> {
    host: Option<HostId>,
    port: Option<&'a CulpritPort>,
    switch: Option<&'a str>,
    switch_port: Option<&'a str>,
    peer: Option<&'a str>,
    peer_port: Option<&'a str>,
}

/// Each cable or switch at fault; or else each faulty port, then each host that has none. Never empty.
fn faulty_parts(finding: &Finding) -> Vec<FaultyPart<'_>> {
    let none = FaultyPart::default();
    let parts = match finding.culprit {
        Culprit::Cable => Vec::from_iter(finding.cables.iter().map(|cable| FaultyPart {
            switch: Some(&cable.a.node),
            switch_port: cable.a.port.as_deref(),
            peer: Some(&cable.b.node),
            peer_port: cable.b.port.as_deref(),
            ..none
        })),
        Culprit::Switch => Vec::from_iter(finding.switches.iter().map(|name| FaultyPart {
            switch: Some(name),
            ..none
        })),
        Culprit::Host | Culprit::Pair(_) | Culprit::Group { .. } | Culprit::Rail => {
            let owners: HashSet<_> = finding.ports.iter().map(|port| port.host).collect();
            let ports = finding.ports.iter().map(|port| (port.host, Some(port)));
            let portless = finding.hosts.iter().filter(|host| !owners.contains(host));
            let all = ports.chain(portless.map(|&host| (host, None)));
            Vec::from_iter(all.map(|(host, port)| FaultyPart {
                host: Some(host),
                port,
                ..none
            }))
        }
    };
    if parts.is_empty() { vec![none] } else { parts }
}

/// Refuses an output that could not be written, so that no run is wasted.
pub fn prepare(output: &Output) -> Result<()> {
    output.html.as_deref().map_or(Ok(()), file::check_writable)
}

/// Writes the JSON report and the HTML report into `directory`, under a name that is not yet taken.
pub fn save(cluster: &Cluster, now: Moment, directory: &Path) -> Result<[PathBuf; 2]> {
    let report = Report::new(cluster, now);
    let stem = format!("fabtop-{}", report.time(now).replace([':', '-'], ""));
    let named = |stem: &str| ["json", "html"].map(|kind| directory.join(format!("{stem}.{kind}")));
    let mut paths = named(&stem);
    for attempt in 2.. {
        if paths.iter().all(|path| path.symlink_metadata().is_err()) {
            break;
        }
        paths = named(&format!("{stem}-{attempt}"));
    }
    file::create(&paths[0], |out| json::write(report, out))?;
    file::create(&paths[1], |out| html::write(report, None, out))?;
    Ok(paths)
}
