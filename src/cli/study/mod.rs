//! `fabtop study`: run an experiment.

mod agents;
mod args;
mod progress;

use std::io::{self, Write};

use color_eyre::Result;
use color_eyre::eyre::ensure;
use itertools::Itertools;
use serde_json::json;

use self::agents::RunningAgents;
pub use self::args::Args;
use self::progress::Progress;
use super::config::Config;
use super::driver::Driver;
use super::{Exit, warn_incomplete};
use crate::hostlist;
use crate::launch::RunKind;
use crate::model::{Cluster, RunOutcome};
use crate::report::{Format, TextOptions};
use crate::study::{
    Abort, Agents, Conclusion, Participants, Scheduler, StudyKind, TextStyle, unreachable_hosts,
};
use crate::survey::Mode;

/// A study that has ended, early or not.
struct FinishedStudy {
    kind: StudyKind,
    hosts: Vec<String>,
    network: String,
    seconds: f64,
    conclusion: Conclusion,
    abort: Option<Abort>,
}

pub async fn run(config: Config, args: Args) -> Result<Exit> {
    // Under Slurm the list may be empty, and the launcher then says why.
    if !config.hosts.is_empty() {
        Participants::check_count(args.kind, config.hosts.len(), &[])?;
    }
    let mut driver = Driver::start(&config, Mode::SetupOnly, RunKind::OneShot)?;
    let finished = run_study(&mut driver, &config, &args).await;
    let cluster = driver.stop().await;
    let finished = match finished? {
        Ok(finished) => finished,
        Err(abort) => {
            let reason = format!("the study did not start: {abort}");
            ensure!(
                cluster.hosts().iter().any(|host| host.facts.is_some()),
                reason
            );
            warn_incomplete(RunOutcome::NoVerdict, &reason);
            return Ok(Exit::NoVerdict);
        }
    };

    let failed = matches!(finished.abort, Some(Abort::Failed(_)));
    let missing = &finished.conclusion.missing;
    let has_findings = failed || !unreachable_hosts(&cluster).is_empty();
    let outcome = RunOutcome::new(has_findings, missing.is_empty());
    if !missing.is_empty() {
        warn_incomplete(outcome, &format!("missing {}", missing.join("; ")));
    }

    let text = match config.output.format {
        Format::Json => serde_json::to_string_pretty(&finished.to_json(&cluster))?,
        _ => finished.to_text(config.screen.ascii),
    };
    match writeln!(io::stdout(), "{text}") {
        // A reader that has left, such as `head`, doesn't change the exit code.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(outcome.into()),
    }
}

/// The inner error says why the study never started.
async fn run_study(
    driver: &mut Driver,
    config: &Config,
    args: &Args,
) -> Result<Result<FinishedStudy, Abort>> {
    let mut agents = RunningAgents::new(driver, Progress::new(config.screen.ascii))?;
    if let Err(abort) = agents.wait_until_ready(args.max_time).await? {
        return Ok(Err(abort));
    }
    let participants = Participants::choose(args.kind, agents.cluster())?;
    let hosts = participants.names(agents.cluster());
    let network = participants.network(agents.cluster());

    let options = args.options(config.settings.price_per_kwh.clone());
    let started = agents.elapsed();
    // The user's limit is for the whole command. Slow logins must not use up the default one.
    let deadline = args
        .max_time
        .unwrap_or(started + args.kind.default_max_time(&options));
    agents.progress.set_deadline(deadline);
    let scheduler = Scheduler::new(&mut agents, participants, deadline);
    let (mut conclusion, abort) = scheduler.run_study(args.kind, options).await;
    conclusion.notes.extend(args.unused());
    Ok(Ok(FinishedStudy {
        kind: args.kind,
        hosts,
        network,
        seconds: (agents.elapsed() - started).as_secs_f64(),
        conclusion,
        abort,
    }))
}

impl FinishedStudy {
    fn to_text(&self, ascii: bool) -> String {
        let hosts = hostlist::fold(self.hosts.iter().map(String::as_str));
        let heading = format!(
            "The {} study ran on {hosts} over {} for {:.0} s. ± is the 95% confidence interval.",
            self.kind, self.network, self.seconds
        );
        let columns = TextOptions::of_stdout(ascii).columns;
        self.conclusion
            .to_text(&heading, TextStyle { ascii, columns })
    }

    fn to_json(&self, cluster: &Cluster) -> serde_json::Value {
        let Conclusion {
            advice,
            notes,
            missing,
            ..
        } = &self.conclusion;
        let started = humantime::format_rfc3339_seconds(cluster.started());
        let fields = (self.conclusion.fields.clone())
            .with("schema", 1)
            .with("version", env!("CARGO_PKG_VERSION"))
            .with("study", self.kind.to_string())
            .with("started", started.to_string())
            .with("seconds", self.seconds)
            .with("participants", &self.hosts)
            .with("network", &self.network)
            .with("complete", missing.is_empty())
            .with("missing", missing)
            .with("notes", notes)
            .with(
                "advice",
                (!advice.is_empty()).then(|| advice.iter().join(" ")),
            );
        json!(fields)
    }
}
