//! Hosts in the order of their first mention, without repeats.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::RangeInclusive;

use super::pattern::too_many;
use super::{BadInput, HostSpec, MAX_HOSTS};

/// A host of a list. It prints as it was written, so `user:` in a file doesn't show.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub(super) spec: HostSpec,
    shows_user: bool,
    shows_port: bool,
}

impl Listed {
    pub(super) fn as_written(spec: HostSpec) -> Self {
        Self {
            shows_user: spec.user.is_some(),
            shows_port: spec.port.is_some(),
            spec,
        }
    }

    /// Takes from `other` what is not stated here.
    pub(super) fn complete(&mut self, other: &HostSpec) {
        let own = &mut self.spec;
        own.address = own.address.take().or_else(|| other.address.clone());
        own.user = own.user.take().or_else(|| other.user.clone());
        own.rack = own.rack.take().or_else(|| other.rack.clone());
        own.port = own.port.or(other.port);
        own.expect_bandwidth = own.expect_bandwidth.or(other.expect_bandwidth);
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(user) = self.spec.user.as_ref().filter(|_| self.shows_user) {
            write!(f, "{user}@")?;
        }
        match self.spec.port.filter(|_| self.shows_port) {
            Some(port) => f.write_str(&with_port(&self.spec.name, port)),
            None => f.write_str(&self.spec.name),
        }
    }
}

fn with_port(name: &str, port: u16) -> String {
    if name.contains(':') {
        format!("[{name}]:{port}")
    } else {
        format!("{name}:{port}")
    }
}

/// One name at two ports is two hosts, as behind a NAT. With no port, it stands for either.
#[derive(Clone, Debug, Default)]
pub struct HostSet {
    hosts: BTreeMap<Key, (Order, Listed)>,
    next: Order,
}

type Key = (String, Option<u16>);
type Order = usize;

impl HostSet {
    pub fn len(&self) -> usize {
        self.hosts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty()
    }

    /// The keys that `host` may mean.
    fn span(host: &HostSpec) -> RangeInclusive<Key> {
        let name = || host.name.clone();
        (name(), host.port)..=(name(), host.port.or(Some(u16::MAX)))
    }

    fn find(&self, host: &HostSpec) -> Option<(&Key, &(Order, Listed))> {
        let portless = || self.hosts.get_key_value(&(host.name.clone(), None));
        let found = self.hosts.range(Self::span(host)).next();
        found.or_else(|| host.port.and_then(|_| portless()))
    }

    pub(super) fn get(&self, host: &HostSpec) -> Option<&HostSpec> {
        self.find(host).map(|(_, (_, known))| &known.spec)
    }

    fn take(&mut self, host: &HostSpec) -> Option<(Order, Listed)> {
        let key = self.find(host)?.0.clone();
        self.hosts.remove(&key)
    }

    /// A second mention only adds what the first left open.
    pub(super) fn insert(&mut self, host: Listed) -> Result<(), BadInput> {
        let (order, host) = match self.take(&host.spec) {
            Some((order, mut known)) => {
                known.shows_user |= host.shows_user && known.spec.user.is_none();
                known.shows_port |= host.shows_port;
                known.complete(&host.spec);
                (order, known)
            }
            None if self.len() == MAX_HOSTS => return Err(too_many()),
            None => (self.next, host),
        };
        self.next += 1;
        let key = (host.spec.name.clone(), host.spec.port);
        self.hosts.insert(key, (order, host));
        Ok(())
    }

    pub fn add(&mut self, hosts: impl IntoIterator<Item = Listed>) -> Result<(), BadInput> {
        hosts.into_iter().try_for_each(|host| self.insert(host))
    }

    pub fn subtract(&mut self, hosts: &[Listed]) {
        for host in hosts {
            while self.take(&host.spec).is_some() {}
        }
    }

    pub(super) fn intersect(&mut self, hosts: &[Listed]) {
        let mut kept = BTreeMap::new();
        for host in hosts {
            while let Some((order, known)) = self.take(&host.spec) {
                kept.insert((known.spec.name.clone(), known.spec.port), (order, known));
            }
        }
        self.hosts = kept;
    }

    /// Keeps the hosts that are in just one of the two.
    pub(super) fn toggle(&mut self, hosts: Vec<Listed>) -> Result<(), BadInput> {
        let is_new = |host: &Listed| self.find(&host.spec).is_none();
        let (new, shared): (Vec<_>, Vec<_>) = hosts.into_iter().partition(is_new);
        self.subtract(&shared);
        self.add(new)
    }

    pub fn contains(&self, host: &HostSpec) -> bool {
        self.find(host).is_some()
    }

    pub fn into_list(self) -> Vec<Listed> {
        let mut hosts: Vec<_> = self.hosts.into_values().collect();
        hosts.sort_unstable_by_key(|(order, _)| *order);
        hosts.into_iter().map(|(_, host)| host).collect()
    }
}

impl Listed {
    pub fn spec(&self) -> &HostSpec {
        &self.spec
    }

    /// The hosts of a run. Those that differ only in their ports get them into their names.
    pub fn into_specs(hosts: Vec<Self>) -> Vec<HostSpec> {
        let mut uses = HashMap::<String, usize>::new();
        for host in hosts.iter().filter(|host| host.spec.port.is_some()) {
            *uses.entry(host.spec.name.clone()).or_default() += 1;
        }
        let mut specs: Vec<_> = hosts.into_iter().map(|host| host.spec).collect();
        for spec in &mut specs {
            if let Some(port) = spec.port.filter(|_| uses[&spec.name] > 1) {
                let name = with_port(&spec.name, port);
                spec.address
                    .get_or_insert(std::mem::replace(&mut spec.name, name));
            }
        }
        specs
    }
}
