//! Detects conflicting flags. A conflict on the command line is an error, and a flag overrides a
//! conflicting key in hosts.yaml.

use std::path::{self, Path, PathBuf};

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};

use crate::input::{BadInput, quantity};
use crate::model::settings::Settings;
use crate::units::Share;

/// A flag or a key that was given, under the key's name, with its last value.
#[derive(Clone, Debug)]
pub struct GivenFlag {
    pub key: String,
    pub value: String,
}

impl GivenFlag {
    pub fn typed(command: &Command, matches: &ArgMatches) -> Vec<Self> {
        let typed = command.get_arguments().filter_map(|arg| {
            let id = arg.get_id().as_str();
            let value = matches.try_get_raw(id).ok()??.next_back()?;
            (matches.value_source(id) == Some(ValueSource::CommandLine)).then(|| Self {
                key: match id {
                    "expressions" => "hosts".to_owned(),
                    _ => arg.get_long().unwrap_or(id).replace('-', "_"),
                },
                value: value.to_string_lossy().into_owned(),
            })
        });
        typed.collect()
    }

    pub fn flag(&self) -> String {
        format!("--{}", self.key.replace('_', "-"))
    }

    /// As a typed flag, it takes the place of this key of hosts.yaml.
    pub fn overrules(&self, key: &Self) -> bool {
        let names_hosts = matches!(&*self.key, "hosts" | "group" | "job" | "partition");
        self.key == key.key
            || self.conflict_with(key).is_some()
            || (names_hosts && matches!(&*key.key, "job" | "partition"))
    }

    /// Why this flag conflicts with `other`, if it does.
    pub fn conflict_with(&self, other: &Self) -> Option<&'static str> {
        self.rules_out(other).or_else(|| other.rules_out(self))
    }

    fn rules_out(&self, other: &Self) -> Option<&'static str> {
        Some(match (self.key.as_str(), other.key.as_str()) {
            (
                "local",
                "hosts" | "group" | "job" | "partition" | "launcher" | "exec" | "ask_pass",
            ) => "local agents run on this machine, with no login",
            ("exec", "launcher") if other.value != "exec" => "both set how agents start",
            ("json", "csv" | "dot" | "slurm") | ("culprits", "json" | "csv") | ("dot", "slurm") => {
                "only one format can go to standard output"
            }
            ("passive", "budget" | "force_load" | "all_pairs") => "a passive run sends no probes",
            ("load", "passive" | "no_bandwidth") => "a full load fills the links",
            ("load", "budget") if quantity::percent(&other.value).ok() == Some(Share(0.0)) => {
                "a budget of 0 forbids bandwidth probes"
            }
            ("load", "duration") => "--load sets its own time",
            ("no_bandwidth", "budget") => "the budget is for bandwidth probes",
            ("tclass", "transport") if other.value == "tcp" => "a traffic class is for RoCE",
            ("pkey" | "sl", "transport") if other.value == "tcp" => "it applies to RDMA probes",
            ("loop" | "kiosk", "json" | "csv" | "html" | "culprits") => {
                "writing a report shows no screen"
            }
            _ => return None,
        })
    }
}

pub fn check_flags(typed: &[GivenFlag]) -> Result<(), BadInput> {
    for (first, second) in itertools::iproduct!(typed, typed) {
        if let Some(why) = first.rules_out(second) {
            let cause = format!(
                "{} can't be used with {}: {why}",
                first.flag(),
                second.flag()
            );
            return Err(BadInput::new(cause, "leave one of them out"));
        }
    }
    Ok(())
}

/// A key in hosts.yaml may wait for a later `--load`, but a typed flag must not pass untested.
pub fn check_load_is_given(typed: &[GivenFlag], settings: &Settings) -> Result<(), BadInput> {
    let is_expected = typed.iter().any(|it| it.key == "expect_oversubscription");
    if is_expected && settings.load.is_none() {
        let cause = "--expect-oversubscription can be tested only under load";
        return Err(BadInput::new(cause, "add --load 10s"));
    }
    Ok(())
}

/// `--html` replaces its file when the run ends, so no other flag may name that file.
pub fn check_html_path(command: &Command, matches: &ArgMatches) -> Result<(), BadInput> {
    let paths = |id: &str| {
        matches
            .try_get_many::<PathBuf>(id)
            .ok()
            .flatten()
            .into_iter()
            .flatten()
    };
    let Some(html_path) = paths("html").next() else {
        return Ok(());
    };
    let mut others = command.get_arguments().filter(|arg| arg.get_id() != "html");
    match others.find(|arg| {
        paths(arg.get_id().as_str()).any(|other| canonical(other) == canonical(html_path))
    }) {
        None => Ok(()),
        Some(arg) => Err(BadInput::new(
            format!(
                "--html would overwrite {}, which is also given as {arg}",
                html_path.display()
            ),
            "give the HTML report a file of its own",
        )),
    }
}

/// The same path for every name of one file, whether or not the file exists yet.
fn canonical(path: &Path) -> PathBuf {
    let in_canonical_parent = || {
        let absolute = path::absolute(path).ok()?;
        Some(
            absolute
                .parent()?
                .canonicalize()
                .ok()?
                .join(absolute.file_name()?),
        )
    };
    path.canonicalize()
        .ok()
        .or_else(in_canonical_parent)
        .unwrap_or_else(|| path.to_owned())
}
