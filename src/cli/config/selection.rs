//! Which hosts a run takes: those of the flags, else of the file, else of the environment.

use std::env;
use std::path::Path;

use super::{Config, ignore};
use crate::cli::flags::Hosts;
use crate::inventory::yaml::{Document, Node};
use crate::inventory::{self, BadInput, HostSet, Listed, Resolver, fold, quoted};
use crate::launch::Launcher;
use crate::settings::Origin;

const TRIAL_AGENTS: u16 = 4;

/// What a command does when nothing names a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Otherwise {
    Fail,
    TryLocally,
}

#[derive(Debug, Default)]
pub struct Sources {
    resolver: Resolver,
    /// The host file, if it is a hosts.yaml.
    pub yaml: Option<Document>,
}

impl Sources {
    pub fn load(hostfile: Option<&Path>) -> Result<Self, BadInput> {
        let mut resolver = Resolver::default();
        let yaml = hostfile
            .map(|path| resolver.load(path))
            .transpose()?
            .flatten();
        Ok(Self { resolver, yaml })
    }

    /// Sets the hosts of `config`, and all that depends on them. Gives them as they were written.
    pub fn select(
        self,
        flags: &Hosts,
        otherwise: Otherwise,
        config: &mut Config,
    ) -> Result<Vec<String>, BadInput> {
        let Self { mut resolver, yaml } = self;
        let keys = yaml
            .as_ref()
            .map(|file| file.root().entries())
            .transpose()?;
        let key = |name| {
            keys.iter()
                .flatten()
                .find(|entry| entry.name == name)
                .map(|entry| entry.value)
        };

        let mut chosen = match flags.local {
            Some(count) => local(count, config)?,
            None => match named(
                flags,
                key("group"),
                yaml.is_none() || key("hosts").or(key("hostfile")).is_some(),
                &mut resolver,
            )? {
                Some(hosts) => hosts,
                // The launcher explains that there is no allocation.
                None if config.launch.launcher == Launcher::Slurm => return Ok(Vec::new()),
                None => fallback(flags, otherwise, config)?,
            },
        };
        let mut excluded = Vec::new();
        for text in &flags.exclude {
            excluded.extend(resolver.expand(text).map_err(|bad| bad.at("-x"))?);
        }
        config.notes.extend(idle_exclusion(&chosen, &excluded));
        for node in key("exclude").into_iter().flat_map(Node::items) {
            excluded.extend(node.parse(|text| resolver.expand(text))?);
        }
        chosen.subtract(&excluded);
        if chosen.is_empty() {
            return Err(BadInput::new(
                "no hosts are left: every one is excluded",
                "check -x, and `exclude` in the host file",
            ));
        }
        let mut hosts = chosen.into_list();
        resolver.complete(&mut hosts);
        if let Some(list) = key("ignore") {
            config.settings.ignore = ignore::rules(list, &hosts, &mut resolver)?;
        }
        config.notes.extend(resolver.into_notes());
        let written = hosts.iter().map(Listed::to_string).collect();
        config.hosts = Listed::into_specs(hosts);
        Ok(written)
    }
}

/// The hosts of the first source that is present.
fn named(
    flags: &Hosts,
    file_groups: Option<Node<'_>>,
    file_lists_hosts: bool,
    resolver: &mut Resolver,
) -> Result<Option<HostSet>, BadInput> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let expressions: Vec<_> = flags.expressions.iter().chain(&flags.hosts).collect();
    let mut hosts = HostSet::default();
    let source = if !expressions.is_empty() || !flags.group.is_empty() {
        for text in &expressions {
            resolver
                .expand(text)
                .and_then(|more| hosts.add(more))
                .map_err(|bad| bad.at("-w"))?;
        }
        for name in &flags.group {
            resolver
                .group(name)
                .and_then(|more| hosts.add(more))
                .map_err(|bad| bad.at("-g"))?;
        }
        let texts = expressions.into_iter().chain(&flags.group);
        quoted(&itertools::join(texts, ","))
    } else if let Some(groups) = file_groups {
        for node in groups.items() {
            node.parse(|name| hosts.add(resolver.group(name)?))?;
        }
        "`group` in the host file".to_owned()
    } else if let Some(path) = flags.hostfile.as_ref().filter(|_| file_lists_hosts) {
        hosts = resolver.stated();
        path.display().to_string()
    } else if let Some(path) = variable("WCOLL") {
        let list = resolver.read_list(path.as_ref());
        hosts.add(list.map_err(|bad| bad.about("WCOLL"))?)?;
        format!("{} (from WCOLL)", path.display())
    } else if let Some(list) = variable("SLURM_JOB_NODELIST") {
        let list = inventory::expand(&list.to_string_lossy());
        hosts.add(list.map_err(|bad| bad.at("SLURM_JOB_NODELIST"))?)?;
        "SLURM_JOB_NODELIST".to_owned()
    } else {
        return Ok(None);
    };
    if hosts.is_empty() {
        let cause = format!("{source} gives no hosts: the list is empty");
        return Err(BadInput::new(cause, "name at least one host"));
    }
    Ok(Some(hosts))
}

fn local(count: u16, config: &mut Config) -> Result<HostSet, BadInput> {
    config.launch.launcher = Launcher::Local;
    config.settings.origin = Origin::Local;
    let mut hosts = HostSet::default();
    hosts.add(inventory::expand(&format!("local[1-{count}]"))?)?;
    Ok(hosts)
}

fn fallback(flags: &Hosts, otherwise: Otherwise, config: &mut Config) -> Result<HostSet, BadInput> {
    if let Some(path) = &flags.hostfile {
        let cause = format!("{} gives no hosts", path.display());
        return Err(BadInput::new(
            cause,
            "list them under `hosts:`, or name them with -w",
        ));
    }
    if otherwise == Otherwise::Fail || config.launch.launcher != Launcher::Auto {
        return Err(BadInput::new(
            "no hosts were given",
            "name them with -w 'node[01-16]' or --hostfile FILE, or try --local 4",
        ));
    }
    config.notes.push(format!(
        "no hosts were given, so this is --local {TRIAL_AGENTS}: agents on this machine; name hosts with -w"
    ));
    local(TRIAL_AGENTS, config)
}

/// A slip such as `-x n3` for `n03` would load a host that was meant to be spared.
fn idle_exclusion(chosen: &HostSet, excluded: &[Listed]) -> Option<String> {
    let names = fold(excluded.iter().map(|host| host.spec().name.as_str()));
    let idle = !excluded.is_empty() && !excluded.iter().any(|host| chosen.contains(host.spec()));
    idle.then(|| format!("-x leaves out nothing: {names} is not among the hosts"))
}
