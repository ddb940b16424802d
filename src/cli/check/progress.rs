//! The progress of a check, on stderr: a bar on a terminal, and otherwise a few plain lines.

use std::collections::HashSet;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::model::settings::Probes;
use crate::model::{Cluster, HostState};
use crate::report::event_log::{EventLog, print_stderr};
use crate::text::{ascii, counted};
use crate::units::Moment;

/// A large cluster steps thousands of times a second, and each update counts its hosts.
const PERIOD: Duration = Duration::from_millis(80);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Phase {
    Starting,
    ReadingCounters,
    Probing,
    Retesting,
    Loading,
    BurnIn(Duration),
}

/// A progress bar, which is hidden if stderr is not a terminal.
pub fn bar(ascii: bool) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:24.cyan/dim} {percent:>3}%  {wide_msg}");
    let style = style.expect("the template is constant and valid");
    let glyphs = if ascii { "==-" } else { "━━─" };
    ProgressBar::no_length().with_style(style.progress_chars(glyphs))
}

pub struct Progress {
    bar: ProgressBar,
    burn_in: Option<Duration>,
    ascii: bool,
    event_log: EventLog,
    announced: HashSet<Phase>,
    next_update: Moment,
}

impl Progress {
    pub fn new(burn_in: Option<Duration>, ascii: bool) -> Self {
        Self {
            bar: bar(ascii),
            burn_in,
            ascii,
            event_log: EventLog::default(),
            announced: HashSet::new(),
            next_update: Moment::START,
        }
    }

    pub fn show(&mut self, cluster: &Cluster, now: Moment) {
        if now < self.next_update {
            return;
        }
        self.next_update = now + PERIOD;
        if self.burn_in.is_some() || cluster.full_load().is_some() {
            for mut line in self.event_log.new_lines(cluster) {
                if self.ascii {
                    line = line.chars().map(ascii).collect();
                }
                self.bar.suspend(|| print_stderr(&line));
            }
        }
        let phase = self.phase(cluster);
        let (done, total, message) = phase.status(cluster, now);
        if !self.bar.is_hidden() {
            self.bar.update(|bar| {
                bar.set_len(total.max(1));
                bar.set_pos(done);
            });
            self.bar.set_message(message);
        } else if self.announced.insert(phase) {
            print_stderr(&message);
        }
    }

    fn phase(&self, cluster: &Cluster) -> Phase {
        let is_passive = cluster.settings().probes == Probes::Passive;
        let has_begun = cluster.progress().sweep > 0 || connecting(cluster) == 0;
        match self.burn_in {
            _ if !has_begun => Phase::Starting,
            Some(length) => Phase::BurnIn(length),
            None if cluster.full_load().is_some() => Phase::Loading,
            None if is_passive => Phase::ReadingCounters,
            None if cluster.progress().retesting || cluster.any_load().is_some() => {
                Phase::Retesting
            }
            None => Phase::Probing,
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

impl Phase {
    /// The steps done, all steps, and what they are.
    fn status(self, cluster: &Cluster, now: Moment) -> (u64, u64, String) {
        let all = cluster.machines();
        let hosts = format!("{}/{all} hosts", cluster.hosts_up());
        let sweep = |message| (cluster.progress().done, cluster.progress().total, message);
        let timed = |verb: &str, done: Duration, length: Duration| {
            let (done, total) = (done.as_secs(), length.as_secs());
            let left = humantime::format_duration(Duration::from_secs(total.saturating_sub(done)));
            let findings = counted(cluster.verdict().findings.len(), "finding");
            (
                done,
                total,
                format!("{verb} {hosts} for {left} more; {findings} so far"),
            )
        };
        match self {
            Self::Starting => {
                let message = format!("starting agents on {}", counted(all, "host"));
                ((all - connecting(cluster)) as u64, all as u64, message)
            }
            Self::ReadingCounters => sweep(format!("reading the counters of {hosts}")),
            Self::Probing => sweep(format!("probing {hosts}")),
            Self::Retesting => sweep("retesting suspect pairs in isolation".into()),
            Self::Loading => {
                let load = cluster.full_load();
                let done = load.map(|load| load.plan.step_time * load.steps_done);
                let length = load.map(|load| load.plan.duration());
                timed(
                    "loading",
                    done.unwrap_or_default(),
                    length.unwrap_or_default(),
                )
            }
            Self::BurnIn(length) => timed("watching", now.since_start(), length),
        }
    }
}

fn connecting(cluster: &Cluster) -> usize {
    let states = cluster.hosts().iter().map(|host| &host.state);
    states
        .filter(|state| **state == HostState::Connecting)
        .count()
}
