//! Applies an inventory's connection variables. Only the selected hosts are checked, since an inventory
//! also lists switches, BMCs and gateways, in forms that SSH would not accept.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use super::variables::{Location, Value, Variables};
use crate::hostlist::fold;
use crate::input::file::beside;
use crate::input::yaml::Document;
use crate::input::{BadInput, quoted};
use crate::inventory::ListedHost;
use crate::inventory::includes::STANDARD_INPUT;

const USE_ANSIBLE: &str = "pipe `ansible-inventory -i FILE --list` into --hostfile -";

#[derive(Debug)]
pub struct Connections {
    pub(super) path: PathBuf,
    /// The inventory, if it is YAML.
    pub(super) document: Option<Document>,
    pub(super) by_host: HashMap<String, Variables>,
}

impl Connections {
    /// Sets the hosts' key files and connection type. Returns notes on the unsupported variables.
    pub fn apply(&self, hosts: &mut [ListedHost]) -> Result<Vec<String>, BadInput> {
        let mut keys = HashMap::new();
        let mut ignored = BTreeMap::<(String, &str), Vec<&str>>::new();
        for host in hosts.iter_mut().map(|host| &mut host.spec) {
            let Some((name, variables)) = self.by_host.get_key_value(&host.name) else {
                continue;
            };
            for value in variables.values() {
                let mut note = |what, remedy| ignored.entry((what, remedy)).or_default().push(name);
                match value {
                    Value::Address(_) | Value::User(_) | Value::Port(_) | Value::Ssh => {}
                    Value::Local => host.local = true,
                    Value::KeyFile(path) => {
                        let found = keys.entry(path).or_insert_with(|| self.find_key(path));
                        host.identity.clone_from(found);
                        if found.is_none() {
                            let what = format!("cannot read the key file {}", quoted(path));
                            note(what, "correct ansible_ssh_private_key_file, or give -i");
                        }
                    }
                    Value::Template(key) => note(
                        format!("a template or vault value is ignored in {key}"),
                        "set the value in your SSH config",
                    ),
                    Value::Unsupported(what) => note(format!("{what} is ignored"), remedy(what)),
                    Value::Invalid(bad, location) => {
                        return Err(self.locate(bad.clone(), *location));
                    }
                }
            }
        }
        let notes = ignored
            .into_iter()
            .map(|((what, remedy), hosts)| format!("{what} for {}; {remedy}", fold(hosts)));
        let notes = notes.chain(self.unread_directories());
        Ok(notes
            .map(|note| format!("{}: {note}", self.path.display()))
            .collect())
    }

    /// Ansible starts a relative path at the working directory, which is mostly the inventory's.
    fn find_key(&self, path: &str) -> Option<PathBuf> {
        let mut candidates = [path.into(), beside(&self.path, path)].into_iter();
        candidates.find(|path| path.is_file() && File::open(path).is_ok())
    }

    fn unread_directories(&self) -> impl Iterator<Item = String> {
        let is_file = self.path != Path::new(STANDARD_INPUT);
        ["group_vars", "host_vars"]
            .into_iter()
            .filter(move |name| is_file && beside(&self.path, name).is_dir())
            .map(|name| {
                format!("{name}/ is not read; if it has connection variables, {USE_ANSIBLE}")
            })
    }

    fn locate(&self, bad: BadInput, location: Location) -> BadInput {
        match (location, &self.document) {
            (Location::Line(number), _) => bad.at_line(&self.path, number),
            (Location::Yaml(position), Some(document)) => document.locate(position, bad),
            (Location::Yaml(_), None) => bad.at(self.path.display()),
        }
    }
}

/// What to use instead of an unsupported variable.
fn remedy(variable: &str) -> &'static str {
    let remedies = [
        ("connection", "use --exec for hosts that SSH does not reach"),
        ("private_key", "load the key with ssh-add"),
        ("pass", "use --ask-pass"),
        ("host_key_checking", "use --accept-new"),
        ("timeout", "use -t"),
        ("group_priority", USE_ANSIBLE),
    ];
    let mut matching = remedies.iter().filter(|(word, _)| variable.contains(word));
    (matching.next()).map_or("set that in your SSH config", |(_, remedy)| remedy)
}
