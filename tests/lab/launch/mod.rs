//! Starting agents, keeping them, and ending them.

mod faults;
mod host_setup;
mod logins;
mod slurm;

use crate::support::{HEAD, HOME, Lab, Report};

/// Logs in and starts agents, and probes nothing.
fn passive_check(lab: &Lab, args: &[&str]) -> Report {
    lab.check(&[&["--passive"], args].concat())
}

fn write_ssh_config(lab: &Lab, text: &str) {
    lab.write(HEAD, &format!("{HOME}/.ssh/config"), text);
}

/// All hosts are up but these, whose errors each hold their phrases.
#[track_caller]
fn assert_down(report: &Report, down: &[(&str, &[&str])]) {
    assert!(report.hosts().len() > down.len(), "{report}");
    for host in report.hosts() {
        match down.iter().find(|(name, _)| host["name"] == *name) {
            None => assert_eq!(host["state"], "up", "{report}"),
            Some((name, phrases)) => {
                let error = host["error"].as_str().unwrap_or_default();
                for phrase in *phrases {
                    assert!(
                        error.contains(phrase),
                        "no {phrase:?} for {name} in {report}"
                    );
                }
            }
        }
    }
}
