//! Ansible inventories: their hosts, their groups, and the variables that say how to log in.

mod connections;
pub(super) mod ini;
mod variables;
pub(super) mod yaml;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

pub(super) use self::connections::Connections;
use self::variables::{Location, Value, Variables};
use super::groups::{Group, Groups};
use super::host_term;
use super::limits::{ExpansionLimit, too_many_hosts};
use super::listed_host::ListedHost;
use super::ranges::Dialect;
use crate::input::yaml::Document;
use crate::input::{BadInput, quoted};
use crate::model::{HostSpec, MAX_HOSTS};

const ALL: &str = "all";
const UNGROUPED: &str = "ungrouped";

/// An inventory as far as it has been read.
#[derive(Debug, Default)]
pub(super) struct Inventory {
    hosts: Vec<(ListedHost, Variables)>,
    indexes: HashMap<String, usize>,
    groups: BTreeMap<String, Group>,
    group_variables: HashMap<String, Variables>,
    limit: ExpansionLimit,
}

impl Inventory {
    fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(name.to_owned()).or_default()
    }

    fn variables_of(&mut self, group: &str) -> &mut Variables {
        self.group_variables.entry(group.to_owned()).or_default()
    }

    fn add_hosts(
        &mut self,
        group: &str,
        pattern: &str,
        mut variables: Variables,
        location: Location,
    ) -> Result<(), BadInput> {
        let hosts = match host_term::hosts(pattern, Dialect::Ansible, &mut self.limit) {
            Ok(hosts) => hosts,
            // A broken range may stand for any host, chosen or not.
            Err(bad) if pattern.contains(['[', ']']) => return Err(bad),
            Err(bad) => {
                self.limit.consume(1)?;
                variables.insert("name", Value::Invalid(bad, location));
                vec![ListedHost::as_written(HostSpec::named(pattern))]
            }
        };
        let mut members = Vec::new();
        for host in hosts {
            let (user, port) = (host.spec.user.clone(), host.spec.port);
            let next = self.hosts.len();
            let index = *self.indexes.entry(host.spec.name.clone()).or_insert(next);
            if index == MAX_HOSTS {
                return Err(too_many_hosts());
            } else if index == next {
                self.hosts.push((host, Variables::default()));
            }
            let (_, own) = &mut self.hosts[index];
            if let Some(user) = user {
                own.insert("user", Value::User(user));
            }
            if let Some(port) = port {
                own.insert("port", Value::Port(port));
            }
            own.overlay(&variables);
            members.push(index);
        }
        self.group(group).members.append(&mut members);
        Ok(())
    }

    /// Gives each host its variables. `document` is the inventory at `path`, if that is YAML.
    pub fn finish(
        mut self,
        path: &Path,
        document: Option<Document>,
    ) -> Result<(Groups, Connections), BadInput> {
        self.group(ALL).members = (0..self.hosts.len()).collect();
        self.group(UNGROUPED).members = self.ungrouped();
        let depths = self.depths()?;
        let mut groups = Groups::new(self.groups);

        // Ansible's order: a child outranks its parent, and then a later name an earlier one.
        let mut ranked: Vec<_> = self.group_variables.iter().collect();
        ranked.retain(|(_, variables)| variables.values().next().is_some());
        ranked.sort_by_cached_key(|(name, _)| (*name != ALL, depths.get(*name), *name));
        let mut inherited = vec![Variables::default(); self.hosts.len()];
        for (name, variables) in ranked {
            for index in groups.indexes(name, &mut self.limit)?.unwrap_or_default() {
                inherited[index].overlay(variables);
            }
        }

        let mut by_host = HashMap::new();
        for ((mut host, own), mut variables) in self.hosts.into_iter().zip(inherited) {
            variables.overlay(&own);
            variables.apply(&mut host.spec);
            by_host.insert(host.spec.name.clone(), variables);
            groups.hosts.push(host);
        }
        let connections = Connections {
            path: path.to_owned(),
            document,
            by_host,
        };
        Ok((groups, connections))
    }

    fn ungrouped(&self) -> Vec<usize> {
        let mut is_ungrouped = vec![true; self.hosts.len()];
        for (name, group) in &self.groups {
            if name != ALL && name != UNGROUPED {
                group
                    .members
                    .iter()
                    .for_each(|index| is_ungrouped[*index] = false);
            }
        }
        (0..is_ungrouped.len())
            .filter(|index| is_ungrouped[*index])
            .collect()
    }

    /// Each group's longest line of ancestors, not counting `all`, which is above every group.
    fn depths(&self) -> Result<HashMap<String, usize>, BadInput> {
        let mut parents_left = BTreeMap::<&str, usize>::new();
        for child in self.groups.values().flat_map(|group| &group.children) {
            *parents_left.entry(child).or_default() += 1;
        }
        let names = self.groups.keys().map(String::as_str);
        let mut ready: Vec<_> = names
            .filter(|name| !parents_left.contains_key(name))
            .collect();
        let mut depths = HashMap::<String, usize>::new();
        while let Some(name) = ready.pop() {
            let below = *depths.entry(name.to_owned()).or_default() + usize::from(name != ALL);
            for child in self
                .groups
                .get(name)
                .into_iter()
                .flat_map(|group| &group.children)
            {
                let depth = depths.entry(child.clone()).or_default();
                *depth = below.max(*depth);
                parents_left.entry(child).and_modify(|left| *left -= 1);
                if parents_left[child.as_str()] == 0 {
                    ready.push(child);
                }
            }
        }
        match parents_left.into_iter().find(|(_, left)| *left > 0) {
            None => Ok(depths),
            Some((name, _)) => Err(BadInput::new(
                format!(
                    "the groups above {} are each other's children, in a loop",
                    quoted(name)
                ),
                "remove one of them from the other's children",
            )),
        }
    }
}
