//! The event log of a long run, as lines for stderr.

use std::io::{self, Write};

use crate::model::{Cluster, LogEntry, LogTopic};
use crate::text::printable;

/// Follows a cluster's log.
#[derive(Default)]
pub struct EventLog {
    last_printed: Option<LogEntry>,
}

impl EventLog {
    /// A line for each entry since the last call.
    pub fn new_lines(&mut self, cluster: &Cluster) -> Vec<String> {
        let log = cluster.log();
        let printed = log
            .iter()
            .rposition(|entry| Some(entry) == self.last_printed.as_ref());
        self.last_printed = log.back().cloned();
        let line = |entry: &LogEntry| {
            let topic = match entry.topic {
                LogTopic::Found => "found: ",
                LogTopic::Cleared => "cleared: ",
                LogTopic::Info => "",
            };
            let time = super::timestamp(cluster.wall_time(entry.at));
            format!("{time} {topic}{}", printable(&entry.text))
        };
        log.range(printed.map_or(0, |place| place + 1)..)
            .map(line)
            .collect()
    }
}

/// Like `eprintln!`, but a burn-in outlives a terminal that has gone.
pub fn print_stderr(line: &str) {
    writeln!(io::stderr(), "{line}").ok();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Change;
    use crate::model::fixture::{self, seconds};

    #[test]
    fn each_entry_is_printed_once_also_after_the_log_has_wrapped() {
        let (mut cluster, mut event_log) = (fixture::empty(2), EventLog::default());
        for second in 0..1100 {
            for (topic, text) in [(LogTopic::Found, "a\x1b"), (LogTopic::Cleared, "a")] {
                let text = text.into();
                cluster.apply(&Change::Log { topic, text }, seconds(second));
            }
            let time = crate::report::timestamp(cluster.wall_time(seconds(second)));
            assert_eq!(
                event_log.new_lines(&cluster),
                [format!("{time} found: a?"), format!("{time} cleared: a")]
            );
            assert!(event_log.new_lines(&cluster).is_empty());
        }
    }
}
