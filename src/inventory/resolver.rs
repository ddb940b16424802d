//! Resolves host expressions, with the files and groups that they refer to.

use std::collections::BTreeSet;
use std::path::Path;

use super::expression::{self, Term};
use super::file_format::FileFormat;
use super::groups::Groups;
use super::host_set::HostSet;
use super::includes::OpenFiles;
use super::limits::ExpansionLimit;
use super::listed_host::ListedHost;
use super::plain_list::{self, ListLine, MAX_PROCESSES};
use super::ranges::{Dialect, Pattern};
use super::{ansible, host_term, hosts_yaml, programs, table_check};
use crate::hostlist::fold;
use crate::input::yaml::{Document, Entry, Node};
use crate::input::{BadInput, nearest, quoted};

#[derive(Debug, Default)]
pub struct Resolver {
    /// The hosts of `--hostfile`, with their settings.
    file_hosts: HostSet,
    groups: Groups,
    /// Set if the file is an Ansible inventory, or builds on one.
    connections: Option<ansible::Connections>,
    limit: ExpansionLimit,
    files: OpenFiles,
    /// The names in lists whose `:N` was taken for a process count, and for a port.
    with_count: BTreeSet<String>,
    with_port: BTreeSet<String>,
    notes: Vec<String>,
}

impl Resolver {
    /// Loads a host file of any format. A hosts.yaml is returned, for its other keys.
    pub fn load(&mut self, path: &Path) -> Result<Option<Document>, BadInput> {
        self.with_open_file(path, |this, path, text| {
            match FileFormat::of(&text) {
                FileFormat::List => this.file_hosts = this.list(path, &text)?,
                FileFormat::Ini => {
                    this.load_inventory(path, ansible::ini::read(path, &text)?, None)?
                }
                FileFormat::Yaml => {
                    let document = Document::parse(path, text)?;
                    let keys = top_level(document.root())?;
                    if !ansible::yaml::recognises(&keys) {
                        this.load_keys(document.root())?;
                        return Ok(Some(document));
                    }
                    let inventory = ansible::yaml::read(&keys)?;
                    this.load_inventory(path, inventory, Some(document))?;
                }
            }
            Ok(None)
        })
    }

    /// Loads the keys of a hosts.yaml that list hosts.
    fn load_keys(&mut self, root: Node<'_>) -> Result<(), BadInput> {
        if let Some(other) = root.get("hostfile")? {
            other.parse(|path| match self.load(&self.files.beside_current(path))? {
                None => Ok(()),
                Some(_) => Err(BadInput::new(
                    "`hostfile` names another hosts.yaml",
                    "name a plain list, an MPI host file or an Ansible inventory",
                )),
            })?;
        }
        if let Some(listed) = root.get("hosts")? {
            let hosts = hosts_yaml::read(listed, |text| self.expand(text))?.into_list();
            hosts.iter().for_each(|host| self.groups.add_to_rack(host));
            self.file_hosts
                .add(hosts)
                .map_err(|bad| listed.locate(bad))?;
        }
        Ok(())
    }

    fn load_inventory(
        &mut self,
        path: &Path,
        inventory: ansible::Inventory,
        document: Option<Document>,
    ) -> Result<(), BadInput> {
        let finished = inventory.finish(path, document);
        let (groups, connections) = finished.map_err(|bad| bad.at(path.display()))?;
        self.connections = Some(connections);
        self.groups = groups;
        self.file_hosts.add(self.groups.hosts.iter().cloned())
    }

    /// The hosts of the file that was loaded.
    pub fn file_hosts(&self) -> HostSet {
        self.file_hosts.clone()
    }

    /// The hosts of an expression, or of the list on standard input for `-`.
    pub fn expand(&mut self, text: &str) -> Result<Vec<ListedHost>, BadInput> {
        if text == "-" {
            return self.read_list(Path::new(text));
        }
        expression::evaluate(text, |term| self.term(term))
    }

    /// The hosts of `-g`: a group of any name, or several with commas between them.
    pub fn group(&mut self, names: &str) -> Result<Vec<ListedHost>, BadInput> {
        match self.groups.members(names, &mut self.limit)? {
            Some(hosts) => Ok(hosts),
            None => expression::evaluate(names, |term| match term {
                Term::Hosts(name) => self.term(Term::Group(name)),
                other => self.term(other),
            }),
        }
    }

    /// The hosts of a plain list or an MPI host file.
    pub fn read_list(&mut self, path: &Path) -> Result<Vec<ListedHost>, BadInput> {
        self.with_open_file(path, |this, path, text| match FileFormat::of(&text) {
            FileFormat::List => Ok(this.list(path, &text)?.into_list()),
            FileFormat::Ini | FileFormat::Yaml => Err(BadInput::new(
                "the file is not a plain list of hosts",
                "give a hosts.yaml or an Ansible inventory with --hostfile",
            )
            .at(path.display())),
        })
    }

    /// Adds the loaded file's settings to each selected host, and checks them.
    pub fn fill_in(&mut self, hosts: &mut [ListedHost]) -> Result<(), BadInput> {
        for host in hosts.iter_mut() {
            if let Some(file_hosts) = self.file_hosts.get(&host.spec) {
                host.fill_in(file_hosts);
            }
        }
        if let Some(connections) = &self.connections {
            self.notes.extend(connections.apply(hosts)?);
        }
        Ok(())
    }

    /// Notes for the user on how the input was read.
    pub fn into_notes(mut self) -> Vec<String> {
        let guesses = [
            (&self.with_count, "a process count, and dropped"),
            (&self.with_port, "an SSH port"),
        ];
        for (names, meaning) in guesses.into_iter().filter(|(names, _)| !names.is_empty()) {
            let names = fold(names.iter().map(String::as_str));
            self.notes.push(format!(
                "the number after {names} is taken as {meaning}: in a list, only one above {MAX_PROCESSES} is a port"
            ));
        }
        self.notes
    }

    fn term(&mut self, term: Term<'_>) -> Result<Vec<ListedHost>, BadInput> {
        match term {
            Term::Hosts(text) => host_term::hosts(text, Dialect::Pdsh, &mut self.limit),
            Term::File(path) => self.read_list(&self.files.beside_current(path)),
            Term::Group(text) => {
                let about = |bad: BadInput| bad.about(quoted(&format!("@{text}")));
                let mut hosts = HostSet::default();
                for name in Pattern::parse(text, Dialect::Pdsh).map_err(about)?.names() {
                    hosts.add(self.members(&name)?)?;
                }
                Ok(hosts.into_list())
            }
        }
    }

    fn members(&mut self, group: &str) -> Result<Vec<ListedHost>, BadInput> {
        if let Some(hosts) = self.groups.members(group, &mut self.limit)? {
            return Ok(hosts);
        }
        // ClusterShell puts the name into shell commands.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-:*".contains(c);
        let listing =
            if !group.is_empty() && !group.starts_with('-') && group.chars().all(is_allowed) {
                programs::clustershell_group(group)
            } else {
                Err("ClusterShell allows no such name".to_owned())
            };
        let names = listing.map_err(|why| {
            let remedy = match nearest(group, self.groups.names()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "name a rack or a group of the --hostfile, or one that `nodeset -L` lists"
                    .to_owned(),
            };
            let cause = format!(
                "unknown group {}: no host file has it, and {why}",
                quoted(group)
            );
            BadInput::new(cause, remedy)
        })?;
        let hosts = expression::expand(&names)
            .map_err(|bad| bad.at(format_args!("nodeset -e @{group}")))?;
        self.limit.consume(hosts.len())?;
        Ok(hosts)
    }

    fn list(&mut self, path: &Path, text: &str) -> Result<HostSet, BadInput> {
        self.notes.extend(table_check::check(path, text)?);
        let mut all = HostSet::default();
        let mut previous = None;
        for (index, line) in text.lines().enumerate() {
            // MPI files repeat a name for each of its cores.
            if previous.replace(line) != Some(line) {
                self.list_line(line)
                    .and_then(|hosts| all.add(hosts))
                    .map_err(|bad| bad.at_line(path, index + 1))?;
            }
        }
        Ok(all)
    }

    fn list_line(&mut self, line: &str) -> Result<Vec<ListedHost>, BadInput> {
        let entries = match ListLine::parse(line)? {
            ListLine::Include(path) => return self.term(Term::File(path)),
            ListLine::Hosts(entries) => entries,
        };
        let mut hosts = Vec::new();
        for entry in entries {
            for host in expression::evaluate(&entry.expression, |term| self.list_term(term))? {
                hosts.push(host.with_login(entry.user.as_deref(), entry.port)?);
            }
        }
        Ok(hosts)
    }

    fn list_term(&mut self, term: Term<'_>) -> Result<Vec<ListedHost>, BadInput> {
        let numbered = match term {
            Term::Hosts(item) => plain_list::split_number(item),
            _ => None,
        };
        let (hosts, noted_names) = match numbered {
            None => return self.term(term),
            Some((name, ..=MAX_PROCESSES)) => (self.term(Term::Hosts(name))?, &mut self.with_count),
            Some(_) => (self.term(term)?, &mut self.with_port),
        };
        noted_names.extend(hosts.iter().map(|host| host.spec.name.clone()));
        Ok(hosts)
    }

    /// Gives a file's name and text to `read`, while the file counts as open.
    fn with_open_file<T>(
        &mut self,
        path: &Path,
        read: impl FnOnce(&mut Self, &Path, String) -> Result<T, BadInput>,
    ) -> Result<T, BadInput> {
        let (name, text) = self.files.open(path)?;
        let result = read(self, name, text);
        self.files.close();
        result
    }
}

fn top_level(root: Node<'_>) -> Result<Vec<Entry<'_>>, BadInput> {
    if root.is_map() || root.is_null() {
        return root.entries();
    }
    let remedy = "put a line `hosts:` above a YAML list, and a space after each key's colon";
    Err(root.locate(BadInput::new("the YAML has no keys", remedy)))
}
