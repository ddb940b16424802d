//! One host of a list, which remembers how it was written.

use std::collections::HashMap;
use std::fmt;

use crate::input::BadInput;
use crate::model::HostSpec;

/// A host of a list. It prints as it was written, so `user:` in a file doesn't show.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedHost {
    pub(super) spec: HostSpec,
    shows_user: bool,
    shows_port: bool,
}

impl ListedHost {
    pub(super) fn as_written(spec: HostSpec) -> Self {
        Self {
            shows_user: spec.user.is_some(),
            shows_port: spec.port.is_some(),
            spec,
        }
    }

    pub fn spec(&self) -> &HostSpec {
        &self.spec
    }

    /// The hosts of a run. Hosts that differ only in their SSH port get the port added to their names.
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

    /// The host with the user and the port that follow its name in an MPI host file.
    pub(super) fn with_login(
        mut self,
        user: Option<&str>,
        port: Option<u16>,
    ) -> Result<Self, BadInput> {
        let own = &mut self.spec;
        if user.is_some_and(|user| own.user.get_or_insert_with(|| user.to_owned()) != user)
            || port.is_some_and(|port| *own.port.get_or_insert(port) != port)
        {
            let cause = format!("{} is given two users or two ports", own.name);
            return Err(BadInput::new(cause, "keep one of the two"));
        }
        self.shows_user |= user.is_some();
        self.shows_port |= port.is_some();
        Ok(self)
    }

    /// Fills in unset fields from a later mention of the same host.
    pub(super) fn merge(&mut self, later: &Self) {
        self.shows_user |= later.shows_user && self.spec.user.is_none();
        self.shows_port |= later.shows_port;
        self.fill_in(&later.spec);
    }

    /// Fills in unset fields from `other`.
    pub(super) fn fill_in(&mut self, other: &HostSpec) {
        let own = &mut self.spec;
        own.address = own.address.take().or_else(|| other.address.clone());
        own.user = own.user.take().or_else(|| other.user.clone());
        own.rack = own.rack.take().or_else(|| other.rack.clone());
        own.bmc = own.bmc.take().or_else(|| other.bmc.clone());
        own.port = own.port.or(other.port);
        own.expect_bandwidth = own.expect_bandwidth.or(other.expect_bandwidth);
    }
}

impl fmt::Display for ListedHost {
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
