//! `fabtop study`: run an experiment.

mod args;
pub(crate) mod progress;

use std::io::{self, Write};

use color_eyre::Result;
use color_eyre::eyre::ensure;
use serde_json::json;

pub use self::args::Args;
use self::progress::Progress;
pub(crate) use super::check::stop::StopSignals;
use super::config::Config;
use super::driver::Driver;
use super::{Exit, warn_incomplete};
use crate::hostlist;
use crate::launch::Stay;
use crate::model::{Cluster, RunOutcome};
use crate::report::Format;
use crate::study::scheduler::Scheduler;
use crate::study::scheduler::participants::{self, Participants};
use crate::study::{Abort, Conclusion, StudyKind, Testbed};
use crate::survey::Mode;
use crate::text::counted;

/// A study that has finished, early or not.
struct FinishedStudy {
    name: StudyKind,
    hosts: Vec<String>,
    network: String,
    seconds: f64,
    conclusion: Conclusion,
    abort: Option<Abort>,
}

pub async fn run(config: Config, args: Args) -> Result<Exit> {
    // Under Slurm the list may be empty, and the launcher then says why.
    if !config.hosts.is_empty() {
        participants::check_count(args.name, config.hosts.len(), &[])?;
    }
    let mut driver = Driver::start(&config, Mode::Attend, Stay::Brief)?;
    let finished = run_study(&mut driver, &config, &args).await;
    let cluster = driver.stop().await;
    let Some(finished) = finished? else {
        let reason = "the study was interrupted before it began";
        ensure!(
            cluster.hosts.iter().any(|host| host.facts.is_some()),
            reason
        );
        warn_incomplete(RunOutcome::NoVerdict, reason);
        return Ok(Exit::NoVerdict);
    };

    let failed = matches!(finished.abort, Some(Abort::Failed(_)));
    let missing = &finished.conclusion.missing;
    let has_findings = failed || !participants::unreachable(&cluster).is_empty();
    let outcome = RunOutcome::new(has_findings, missing.is_empty());
    if !missing.is_empty() {
        warn_incomplete(outcome, &format!("missing {}", missing.join("; ")));
    }

    let text = match config.output.format {
        Format::Json => serde_json::to_string_pretty(&finished.to_json(&cluster))?,
        Format::Text | Format::Csv => finished.to_text(config.screen.ascii),
    };
    match writeln!(io::stdout(), "{text}") {
        // A reader that has left, such as `head`, doesn't change the exit code.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(outcome.into()),
    }
}

/// `None` if a signal comes before the study begins.
async fn run_study(
    driver: &mut Driver,
    config: &Config,
    args: &Args,
) -> Result<Option<FinishedStudy>> {
    let options = args.options(config.settings.price_per_kwh.clone());
    let max_time = args
        .max_time
        .unwrap_or(args.name.default_max_time(&options));
    let mut progress = Progress::new(max_time);
    let mut signals = StopSignals::catch()?;

    progress.announce(&format!(
        "starting agents on {}",
        counted(config.hosts.len(), "host")
    ));
    while !driver.is_finished() {
        tokio::select! {
            biased;
            () = signals.received() => return Ok(None),
            stepped = driver.step() => stepped?,
        }
    }
    let participants = Participants::choose(args.name, driver.cluster())?;
    let network = participants.network(driver.cluster());
    let notes = args.unused().chain(participants.notes.clone());

    let mut testbed = Scheduler::new(driver, participants, max_time, signals, progress);
    let (mut conclusion, abort) = args.name.run(options, &mut testbed).await;
    conclusion.notes.extend(notes);
    if let Some(abort) = &abort {
        conclusion
            .missing
            .insert(0, format!("the end of the study: {abort}"));
        conclusion.notes.extend(testbed.restore_clocks().await);
    }
    Ok(Some(FinishedStudy {
        name: args.name,
        hosts: testbed.hosts().to_vec(),
        network,
        seconds: testbed.elapsed().as_secs_f64(),
        conclusion,
        abort,
    }))
}

impl FinishedStudy {
    fn to_text(&self, ascii: bool) -> String {
        let hosts = hostlist::fold(self.hosts.iter().map(String::as_str));
        let heading = format!(
            "Study of {} on {hosts} over {}, in {:.0} s. ± is the 95% interval, which takes two repeats.",
            self.name, self.network, self.seconds
        );
        self.conclusion.to_text(&heading, ascii)
    }

    fn to_json(&self, cluster: &Cluster) -> serde_json::Value {
        let Conclusion {
            advice,
            notes,
            missing,
            ..
        } = &self.conclusion;
        let started = humantime::format_rfc3339_seconds(cluster.started);
        let fields = (self.conclusion.fields.clone())
            .with("schema", 1)
            .with("version", env!("CARGO_PKG_VERSION"))
            .with("study", self.name.to_string())
            .with("started", started.to_string())
            .with("seconds", self.seconds)
            .with("participants", &self.hosts)
            .with("network", &self.network)
            .with("complete", missing.is_empty())
            .with("missing", missing)
            .with("notes", notes)
            .with("advice", (!advice.is_empty()).then(|| advice.join(" ")));
        json!(fields)
    }
}
