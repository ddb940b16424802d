//! What has changed since an earlier run. Both runs are read from their JSON reports, so that a
//! stored report, a recording and the present run are summed up alike.

use std::collections::HashSet;
use std::io::{self, Write};

use color_eyre::Result;
use color_eyre::eyre::ensure;

use super::{Format, Output, Report, TextOptions, json, text};
use crate::input::old_report::{self, OldReport};
use crate::model::RunOutcome;
use crate::model::run_changes::{self, RunChange};

/// Two stored runs, compared.
pub struct Diff {
    pub changes: Vec<RunChange>,
    /// The findings that both runs have, which are no change.
    pub standing: Vec<String>,
    /// When each run started.
    pub started: [Option<String>; 2],
    pub is_simulated: bool,
    /// The new run is complete, and has tested the old one's ports and findings.
    pub is_complete: bool,
}

impl Diff {
    /// An error is about the old run.
    pub fn new(old: &OldReport<'_>, new: &OldReport<'_>) -> Result<Self> {
        ensure!(
            old.simulated == new.simulated,
            "only one of the two is simulated"
        );
        let shared = old.shared_hosts(new.host_names())?;
        let (before, now) = (old.figures(&shared), new.figures(&shared));
        let changes = run_changes::between(&before, &now);
        let is_retested = !changes.iter().any(|it| it.what.leaves_no_verdict());
        let standing = run_changes::standing(&before, &now);
        Ok(Self {
            changes,
            standing: standing
                .map(|it| format!("{}: {}", it.kind, it.summary))
                .collect(),
            started: [old.started.clone(), new.started.clone()],
            is_simulated: new.simulated,
            is_complete: new.is_complete() && is_retested,
        })
    }

    pub fn outcome(&self) -> RunOutcome {
        match self.changes.iter().any(|change| change.worse) {
            true => RunOutcome::Findings,
            false if self.is_complete => RunOutcome::Clean,
            false => RunOutcome::NoVerdict,
        }
    }

    pub fn write(&self, output: &Output, out: &mut dyn Write) -> io::Result<()> {
        match output.format {
            Format::Json => json::write_diff(self, out),
            _ => text::write_diff(self, TextOptions::of_stdout(output.ascii), out),
        }
    }
}

impl Report<'_> {
    /// The JSON report, without the changes since its baseline.
    pub fn plain_json(self) -> io::Result<String> {
        let mut bytes = Vec::new();
        json::write_with(self, None, &mut bytes)?;
        String::from_utf8(bytes).map_err(io::Error::other)
    }

    /// `None` with no baseline.
    pub(super) fn changes(self) -> Option<Vec<RunChange>> {
        let earlier = self.cluster.settings().earlier_run.as_ref()?;
        let own = self.plain_json().ok()?;
        let shared: HashSet<_> = earlier.hosts.keys().map(String::as_str).collect();
        Some(run_changes::between(
            earlier,
            &old_report::decode(&own).ok()?.figures(&shared),
        ))
    }
}
