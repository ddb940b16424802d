//! Ansible inventories: their hosts, their groups, and the variables that say how to log in.

pub(super) mod ini;
pub(super) mod yaml;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::budget::Budget;
use super::groups::{Group, Groups};
use super::item::{self, check_address, check_user, parse_port};
use super::listed::Listed;
use super::pattern::{Dialect, too_many};
use super::{BadInput, MAX_HOSTS, quoted};

const ALL: &str = "all";
const UNGROUPED: &str = "ungrouped";

/// The variables that fabtop uses.
#[derive(Clone, Debug, Default)]
struct Login {
    address: Option<String>,
    user: Option<String>,
    port: Option<u16>,
    /// Those that only Ansible can work out.
    templates: BTreeSet<&'static str>,
}

impl Login {
    /// The name under which a variable matters here, if it does.
    fn variable(key: &str) -> Option<&'static str> {
        match key.strip_prefix("ansible_")?.trim_start_matches("ssh_") {
            "host" => Some("ansible_host"),
            "user" => Some("ansible_user"),
            "port" => Some("ansible_port"),
            _ => None,
        }
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), BadInput> {
        let about = |bad: BadInput| bad.about(key);
        match Self::variable(key) {
            Some(name) if is_template(value) => drop(self.templates.insert(name)),
            Some("ansible_host") => self.address = Some(check_address(value).map_err(about)?),
            Some("ansible_user") => self.user = Some(check_user(value).map_err(about)?),
            Some(_) => self.port = Some(parse_port(value).map_err(about)?),
            None => {}
        }
        Ok(())
    }

    fn overlay(&mut self, stronger: &Self) {
        self.address = stronger.address.clone().or(self.address.take());
        self.user = stronger.user.clone().or(self.user.take());
        self.port = stronger.port.or(self.port);
        self.templates.extend(&stronger.templates);
    }
}

fn is_template(value: &str) -> bool {
    value.contains("{{") || value.contains("{%") || value.starts_with("$ANSIBLE_VAULT")
}

/// An inventory as far as it has been read.
#[derive(Debug, Default)]
pub(super) struct Inventory {
    hosts: Vec<(Listed, Login)>,
    places: HashMap<String, usize>,
    groups: BTreeMap<String, Group>,
    group_logins: HashMap<String, Login>,
    budget: Budget,
}

impl Inventory {
    fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(name.to_owned()).or_default()
    }

    fn set_group_login(&mut self, group: &str, login: &Login) {
        let known = self.group_logins.entry(group.to_owned()).or_default();
        known.overlay(login);
    }

    fn add_hosts(&mut self, group: &str, pattern: &str, login: &Login) -> Result<(), BadInput> {
        let mut members = Vec::new();
        for host in item::hosts(pattern, Dialect::Ansible, &mut self.budget)? {
            let (user, port) = (host.spec.user.clone(), host.spec.port);
            let next = self.hosts.len();
            let place = *self.places.entry(host.spec.name.clone()).or_insert(next);
            if place == MAX_HOSTS {
                return Err(too_many());
            } else if place == next {
                self.hosts.push((host, Login::default()));
            }
            let (_, own) = &mut self.hosts[place];
            own.overlay(&Login {
                user,
                port,
                ..Login::default()
            });
            own.overlay(login);
            members.push(place);
        }
        self.group(group).members.append(&mut members);
        Ok(())
    }

    /// Gives each host its variables, and says in a note which ones were passed over.
    pub fn finish(mut self) -> Result<(Groups, Option<String>), BadInput> {
        self.group(ALL).members = (0..self.hosts.len()).collect();
        self.group(UNGROUPED).members = self.ungrouped();
        let depths = self.depths()?;
        let mut groups = Groups::new(self.groups);

        // Ansible's order: a child outranks its parent, and then a later name an earlier one.
        let mut ranked: Vec<_> = self.group_logins.iter().collect();
        ranked.sort_by_cached_key(|(name, _)| (*name != ALL, depths.get(*name), *name));
        let mut logins = vec![Login::default(); self.hosts.len()];
        for (name, login) in ranked {
            for place in groups.places(name, &mut self.budget)?.unwrap_or_default() {
                logins[place].overlay(login);
            }
        }

        let mut templates = BTreeSet::new();
        for ((mut host, own), mut login) in self.hosts.into_iter().zip(logins) {
            login.overlay(&own);
            templates.append(&mut login.templates);
            (host.spec.address, host.spec.user, host.spec.port) =
                (login.address, login.user, login.port);
            groups.hosts.push(host);
        }
        let note = (!templates.is_empty()).then(|| {
            let names = itertools::join(templates, ", ");
            format!("templates and vault values are passed over in {names}; state those in your SSH config")
        });
        Ok((groups, note))
    }

    fn ungrouped(&self) -> Vec<usize> {
        let mut alone = vec![true; self.hosts.len()];
        for (name, group) in &self.groups {
            if name != ALL && name != UNGROUPED {
                group.members.iter().for_each(|place| alone[*place] = false);
            }
        }
        (0..alone.len()).filter(|place| alone[*place]).collect()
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
                "take one of them out of the other's children",
            )),
        }
    }
}
