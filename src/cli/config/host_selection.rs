//! Selects the hosts of a run: from the flags, else from the host file, else from the environment.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use super::{Config, ignore};
use crate::cli::flags::HostFlags;
use crate::hostlist::fold;
use crate::input::yaml::{Document, Node};
use crate::input::{BadInput, quoted};
use crate::inventory::{self, HostSet, ListedHost, Resolver};
use crate::launch::Launcher;
use crate::model::settings::Origin;

const DEFAULT_LOCAL_AGENTS: u16 = 4;

/// What a command does when nothing names a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfNoHosts {
    Fail,
    RunLocal,
}

#[derive(Debug)]
pub struct HostSources {
    resolver: Resolver,
    /// The host file, if it is a hosts.yaml.
    pub yaml: Option<Document>,
}

impl HostSources {
    pub fn load(hostfile: Option<&Path>) -> Result<Self, BadInput> {
        let mut resolver = Resolver::default();
        let yaml = match hostfile {
            Some(path) => resolver.load(path)?,
            None => None,
        };
        Ok(Self { resolver, yaml })
    }

    /// Sets the hosts of `config`, and the settings that depend on them. Returns the hosts as written.
    pub fn select(
        mut self,
        flags: &HostFlags,
        if_no_hosts: IfNoHosts,
        config: &mut Config,
    ) -> Result<Vec<String>, BadInput> {
        let mut chosen = if let Some(count) = flags.local {
            local(count, config)?
        } else if let Some(hosts) = self.first_present(flags)? {
            hosts
        } else if config.launch.launcher == Launcher::Slurm && variable("SLURM_JOB_ID").is_none() {
            // What is missing is the allocation, and the launcher will say so.
            return Ok(Vec::new());
        } else {
            fallback(flags, if_no_hosts, config)?
        };
        self.exclude(flags, &mut chosen, &mut config.notes)?;
        let mut hosts = chosen.into_list();
        self.resolver.fill_in(&mut hosts)?;
        if let Some(list) = key(&self.yaml, "ignore")? {
            config.settings.ignore = ignore::rules(list, &hosts, &mut self.resolver)?;
        }
        if let Some(map) = key(&self.yaml, "switches")? {
            config.settings.switches = inventory::read_switches(map)?;
        }
        config.notes.extend(self.resolver.into_notes());
        let written = hosts.iter().map(ListedHost::to_string).collect();
        config.hosts = ListedHost::into_specs(hosts);
        resolve_local_hosts(config);
        Ok(written)
    }

    /// The hosts of the first source that is present, which must then give some.
    fn first_present(&mut self, flags: &HostFlags) -> Result<Option<HostSet>, BadInput> {
        let Self { resolver, yaml } = self;
        let file_lists_hosts =
            yaml.is_none() || key(yaml, "hosts")?.or(key(yaml, "hostfile")?).is_some();
        refuse_file_names(&flags.expressions)?;
        let expressions: Vec<_> = flags.expressions.iter().chain(&flags.hosts).collect();
        let mut hosts = HostSet::default();
        for id in &flags.job {
            hosts.add(inventory::slurm_job(id)?)?;
        }
        for name in &flags.partition {
            hosts.add(inventory::slurm_partition(name)?)?;
        }
        let source = if !expressions.is_empty() || !flags.group.is_empty() || !hosts.is_empty() {
            for text in &expressions {
                hosts.add(resolver.expand(text).map_err(|bad| bad.at("-w"))?)?;
            }
            for name in &flags.group {
                hosts.add(resolver.group(name).map_err(|bad| bad.at("-g"))?)?;
            }
            quoted(&itertools::join(
                expressions.into_iter().chain(&flags.group),
                ",",
            ))
        } else if let Some(groups) = key(yaml, "group")? {
            for node in groups.items() {
                node.parse(|name| hosts.add(resolver.group(name)?))?;
            }
            "`group` in the host file".to_owned()
        } else if let Some(path) = flags.hostfile.as_ref().filter(|_| file_lists_hosts) {
            hosts = resolver.file_hosts();
            path.display().to_string()
        } else if let Some(path) = variable("WCOLL") {
            let list = resolver.read_list(path.as_ref());
            hosts.add(list.map_err(|bad| bad.at("WCOLL"))?)?;
            format!("{} (from WCOLL)", path.display())
        } else if let Some(list) = variable("SLURM_JOB_NODELIST") {
            let list = inventory::expand(&list.to_string_lossy());
            hosts.add(list.map_err(|bad| bad.at("SLURM_JOB_NODELIST"))?)?;
            "SLURM_JOB_NODELIST".to_owned()
        } else {
            return Ok(None);
        };
        if hosts.is_empty() {
            let cause = format!("{source} has no hosts: the list is empty");
            return Err(BadInput::new(cause, "name at least one host"));
        }
        Ok(Some(hosts))
    }

    /// `-x` adds to `exclude:` and does not replace it, so a host that the file excludes stays excluded.
    fn exclude(
        &mut self,
        flags: &HostFlags,
        chosen: &mut HostSet,
        notes: &mut Vec<String>,
    ) -> Result<(), BadInput> {
        let mut typed = Vec::new();
        for text in &flags.exclude {
            typed.extend(self.resolver.expand(text).map_err(|bad| bad.at("-x"))?);
        }
        notes.extend(unmatched_exclusion(chosen, &typed));
        chosen.subtract(&typed);
        for node in key(&self.yaml, "exclude")?
            .into_iter()
            .flat_map(Node::items)
        {
            chosen.subtract(&node.parse(|text| self.resolver.expand(text))?);
        }
        if chosen.is_empty() {
            return Err(BadInput::new(
                "no hosts are left: every one is excluded",
                "check -x, and `exclude` in the host file",
            ));
        }
        Ok(())
    }
}

fn key<'a>(yaml: &'a Option<Document>, name: &str) -> Result<Option<Node<'a>>, BadInput> {
    yaml.as_ref().map_or(Ok(None), |file| file.root().get(name))
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn local(count: u16, config: &mut Config) -> Result<HostSet, BadInput> {
    config.launch.launcher = Launcher::Local;
    config.settings.origin = Origin::Local;
    let mut hosts = HostSet::default();
    hosts.add(inventory::expand(&format!("local[1-{count}]"))?)?;
    Ok(hosts)
}

/// Applies `ansible_connection=local`, with a note where the effect may surprise.
fn resolve_local_hosts(config: &mut Config) {
    let local = config.hosts.iter().filter(|host| host.local);
    let local: Vec<_> = local.map(|host| host.name.as_str()).collect();
    let (count, names) = (local.len(), fold(local));
    if count > 0 && matches!(config.launch.launcher, Launcher::Slurm | Launcher::Exec(_)) {
        config.hosts.iter_mut().for_each(|host| host.local = false);
        config.notes.push(format!(
            "`ansible_connection=local` is ignored for {names}, since -R or --exec sets how agents start"
        ));
    } else if count > 1 {
        if count == config.hosts.len() {
            config.settings.origin = Origin::Local;
        }
        config.notes.push(format!(
            "{names} have `ansible_connection=local`: their agents all run on this machine, with no network between them"
        ));
    }
}

fn fallback(
    flags: &HostFlags,
    if_no_hosts: IfNoHosts,
    config: &mut Config,
) -> Result<HostSet, BadInput> {
    if let Some(path) = &flags.hostfile {
        let cause = format!("{} has no hosts", path.display());
        return Err(BadInput::new(
            cause,
            "list them under `hosts:`, or name them with -w",
        ));
    }
    if if_no_hosts == IfNoHosts::Fail || config.launch.launcher != Launcher::Auto {
        return Err(BadInput::new(
            "no hosts were given",
            "name them with -w 'node[01-16]' or --hostfile FILE, or try --local 4",
        ));
    }
    config.notes.push(format!(
        "no hosts were given, so this is --local {DEFAULT_LOCAL_AGENTS}: agents on this machine; name hosts with -w"
    ));
    local(DEFAULT_LOCAL_AGENTS, config)
}

/// A typo such as `-x n3` for `n03` would put load on a host that was meant to be excluded.
fn unmatched_exclusion(chosen: &HostSet, excluded: &[ListedHost]) -> Option<String> {
    let names = fold(excluded.iter().map(|host| host.spec().name.as_str()));
    let is_unmatched = !excluded.is_empty()
        && !excluded
            .iter()
            .any(|host| chosen.get(host.spec()).is_some());
    is_unmatched.then(|| format!("-x excludes nothing: {names} is not among the hosts"))
}

/// `fabtop check hosts.yaml` and `--json out.json` don't mean hosts of those names.
fn refuse_file_names(words: &[String]) -> Result<(), BadInput> {
    for word in words.iter().filter(|word| !word.contains('^')) {
        let remedy = match word.rsplit_once('.') {
            Some((_, "yaml" | "yml" | "ini" | "txt")) => "give a file of hosts with --hostfile",
            Some((_, "json" | "csv")) => "--json and --csv take no file; write `> FILE` after them",
            _ => continue,
        };
        let cause = format!("{} looks like a file, and not a host", quoted(word));
        return Err(BadInput::new(cause, remedy));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::flags::Cli;

    #[test]
    fn with_no_hosts_the_live_screen_tries_four_local_agents_and_says_so() {
        let (flags, mut config) = (Cli::parse_from(["fabtop"]).survey.hosts, Config::default());
        let hosts = fallback(&flags, IfNoHosts::RunLocal, &mut config).unwrap();
        assert_eq!(hosts.into_list(), inventory::expand("local[1-4]").unwrap());
        assert_eq!(config.launch.launcher, Launcher::Local);
        assert!(config.notes[0].contains("--local 4"));
    }
}
