//! Parses Ansible's connection variables, both the supported ones and those that only get a note.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::input::yaml::Position;
use crate::input::{BadInput, quoted};
use crate::inventory::host_term::{check_address, check_user, parse_port};
use crate::model::HostSpec;

/// The names of the connection variables, without `ansible_` or `ansible_ssh_`.
const NAMES: &[&str] = &[
    "host",
    "user",
    "port",
    "private_key_file",
    "connection",
    "args",
    "common_args",
    "control_path",
    "control_path_dir",
    "executable",
    "extra_args",
    "host_key_checking",
    "pass",
    "password",
    "pkcs11_provider",
    "private_key",
    "private_key_passphrase",
    "timeout",
    "paramiko_proxy_command",
    // This one decides which group's variables a host gets.
    "group_priority",
];
/// The `ansible_ssh_` variables that only tune how Ansible sends its modules.
const TUNING: &[&str] = &["pipelining", "retries", "transfer_method", "use_tty"];
/// Stands for any other `ansible_ssh_` variable, which may be a typo for one of `NAMES`.
const UNKNOWN: &str = "unknown";

/// Where a value is in the inventory.
#[derive(Clone, Copy, Debug)]
pub(super) enum Location {
    Line(usize),
    Yaml(Position),
}

#[derive(Debug)]
pub(super) enum Value {
    Address(String),
    User(String),
    Port(u16),
    KeyFile(String),
    Ssh,
    Local,
    /// Holds the variable's name. Only Ansible can work out the value.
    Template(String),
    /// Holds the text for a note, which never includes a password.
    Unsupported(String),
    /// An error, but only if a host that has it is chosen.
    Invalid(BadInput, Location),
}

/// The variables of a host or a group, by their names in `NAMES`. Hosts share their groups' values.
#[derive(Clone, Debug, Default)]
pub(super) struct Variables(BTreeMap<&'static str, Rc<Value>>);

impl Variables {
    /// Stores a variable, if it affects the connection. `text` is the value, or why there is none.
    pub fn set(&mut self, key: &str, text: Result<&str, BadInput>, location: Location) {
        if let Some(name) = name_of(key) {
            let value = Value::parse(name, key, text);
            let invalid = |bad: BadInput| Value::Invalid(bad.about(key), location);
            self.insert(name, value.unwrap_or_else(invalid));
        }
    }

    pub fn insert(&mut self, name: &'static str, value: Value) {
        self.0.insert(name, Rc::new(value));
    }

    pub fn overlay(&mut self, overrides: &Self) {
        let values = overrides.0.iter();
        (self.0).extend(values.map(|(name, value)| (*name, Rc::clone(value))));
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.0.values().map(Rc::as_ref)
    }

    pub fn apply(&self, host: &mut HostSpec) {
        for value in self.values() {
            match value {
                Value::Address(address) => host.address = Some(address.clone()),
                Value::User(user) => host.user = Some(user.clone()),
                Value::Port(port) => host.port = Some(*port),
                _ => {}
            }
        }
    }
}

fn name_of(key: &str) -> Option<&'static str> {
    let name = key.strip_prefix("ansible_")?;
    let (name, fallback) = match name.strip_prefix("ssh_") {
        Some(name) => (name, (!TUNING.contains(&name)).then_some(UNKNOWN)),
        None => (name, None),
    };
    let known = NAMES.iter().copied().find(|known| *known == name);
    known.or(fallback)
}

impl Value {
    fn parse(name: &str, key: &str, text: Result<&str, BadInput>) -> Result<Self, BadInput> {
        let parse: fn(&str) -> Result<Self, BadInput> = match name {
            "host" => |text| check_address(text).map(Self::Address),
            "user" => |text| check_user(text).map(Self::User),
            "port" => |text| parse_port(text).map(Self::Port),
            "private_key_file" => |text| Ok(Self::KeyFile(text.to_owned())),
            "connection" => |text| Ok(Self::connection(text)),
            _ => return Ok(Self::Unsupported(quoted(key))),
        };
        match text? {
            text if is_template(text) => Ok(Self::Template(key.to_owned())),
            text => parse(text),
        }
    }

    fn connection(plugin: &str) -> Self {
        let collections = ["ansible.builtin.", "ansible.legacy."];
        let short = collections
            .iter()
            .find_map(|name| plugin.strip_prefix(name));
        match short.unwrap_or(plugin) {
            "ssh" | "smart" | "paramiko" | "paramiko_ssh" => Self::Ssh,
            "local" => Self::Local,
            _ => Self::Unsupported(quoted(&format!("ansible_connection={plugin}"))),
        }
    }
}

pub(super) const VAULT: &str = "$ANSIBLE_VAULT";

pub(super) fn is_template(value: &str) -> bool {
    value.contains("{{") || value.contains("{%") || value.starts_with(VAULT)
}
