//! Expressions to hosts, with the files and groups that they name.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::budget::Budget;
use super::expression::{self, Term};
use super::file::MAX_HOST_FILE;
use super::groups::Groups;
use super::list::{self, Line, MAX_PROCESSES};
use super::pattern::{Dialect, Pattern};
use super::set::{HostSet, Listed};
use super::syntax::Syntax;
use super::yaml::Document;
use super::{BadInput, ansible, clustershell, entries, file, fold, item, nearest, quoted};
use crate::units::Bytes;

/// How many files one run may read, which also bounds how deep they include each other.
const MAX_FILES: usize = 256;

#[derive(Debug, Default)]
pub struct Resolver {
    /// The hosts of `--hostfile`, with what it says of them.
    stated: HostSet,
    groups: Groups,
    budget: Budget,
    /// The files being read, the outermost first.
    open: Vec<PathBuf>,
    files_read: usize,
    bytes_read: Bytes,
    /// The names in lists whose `:N` was taken for a process count, and for a port.
    with_count: BTreeSet<String>,
    with_port: BTreeSet<String>,
    notes: Vec<String>,
}

impl Resolver {
    /// Takes in a host file of any kind. A hosts.yaml is handed back, for its other keys.
    pub fn load(&mut self, path: &Path) -> Result<Option<Document>, BadInput> {
        self.reading(path, |this, path, text| match Syntax::of(&text) {
            Syntax::List => {
                let hosts = this.list(path, &text)?.into_list();
                this.adopt(Groups::by_rack(hosts)).map(|()| None)
            }
            Syntax::Ini => this
                .adopt_inventory(path, ansible::ini::read(path, &text)?)
                .map(|()| None),
            Syntax::Yaml => this.load_yaml(Document::parse(path, text)?),
        })
    }

    fn load_yaml(&mut self, document: Document) -> Result<Option<Document>, BadInput> {
        let keys = document.root().entries()?;
        if ansible::yaml::recognises(&keys) {
            self.adopt_inventory(document.path(), ansible::yaml::read(&keys)?)?;
            return Ok(None);
        }
        if let Some(entry) = keys.iter().find(|entry| entry.name == "hosts") {
            let hosts = entries::read(entry.value, |text| self.expand(text))?;
            self.adopt(Groups::by_rack(hosts.into_list()))?;
        }
        Ok(Some(document))
    }

    fn adopt_inventory(
        &mut self,
        path: &Path,
        inventory: ansible::Inventory,
    ) -> Result<(), BadInput> {
        let (groups, note) = inventory.finish().map_err(|bad| bad.at(path.display()))?;
        self.notes
            .extend(note.map(|note| format!("{}: {note}", path.display())));
        self.adopt(groups)
    }

    fn adopt(&mut self, groups: Groups) -> Result<(), BadInput> {
        self.groups = groups;
        self.stated.add(self.groups.hosts.iter().cloned())
    }

    /// The hosts of the file that was loaded.
    pub fn stated(&self) -> HostSet {
        self.stated.clone()
    }

    /// The hosts of an expression, or of the list on standard input for `-`.
    pub fn expand(&mut self, text: &str) -> Result<Vec<Listed>, BadInput> {
        if text == "-" {
            return self.read_list(Path::new(text));
        }
        expression::evaluate(text, |term| self.term(term))
    }

    /// The hosts of `-g`: a group of any name, or several with commas between them.
    pub fn group(&mut self, names: &str) -> Result<Vec<Listed>, BadInput> {
        match self.groups.members(names, &mut self.budget)? {
            Some(hosts) => Ok(hosts),
            None => expression::evaluate(names, |term| match term {
                Term::Hosts(name) => self.term(Term::Group(name)),
                other => self.term(other),
            }),
        }
    }

    /// The hosts of a plain list or an MPI host file.
    pub fn read_list(&mut self, path: &Path) -> Result<Vec<Listed>, BadInput> {
        self.reading(path, |this, path, text| match Syntax::of(&text) {
            Syntax::List => Ok(this.list(path, &text)?.into_list()),
            Syntax::Ini | Syntax::Yaml => Err(BadInput::new(
                "the file is not a plain list of hosts",
                "give a hosts.yaml or an Ansible inventory with --hostfile",
            )
            .at(path.display())),
        })
    }

    /// Adds what the loaded file says of each host.
    pub fn complete(&self, hosts: &mut [Listed]) {
        for host in hosts {
            if let Some(stated) = self.stated.get(&host.spec) {
                host.complete(stated);
            }
        }
    }

    /// What the user should be told of how the input was read.
    pub fn into_notes(mut self) -> Vec<String> {
        let taken = [
            (
                &self.with_count,
                "a process count, and dropped: in a list, only a number above",
            ),
            (&self.with_port, "an SSH port: in a list, any number above"),
        ];
        for (names, meaning) in taken.into_iter().filter(|(names, _)| !names.is_empty()) {
            let names = fold(names.iter().map(String::as_str));
            self.notes.push(format!(
                "the number after {names} is taken as {meaning} {MAX_PROCESSES} is a port"
            ));
        }
        self.notes
    }

    fn term(&mut self, term: Term<'_>) -> Result<Vec<Listed>, BadInput> {
        match term {
            Term::Hosts(text) => item::hosts(text, Dialect::Pdsh, &mut self.budget),
            Term::File(path) => self.read_list(&self.beside_open_file(path)),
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

    fn members(&mut self, group: &str) -> Result<Vec<Listed>, BadInput> {
        if let Some(hosts) = self.groups.members(group, &mut self.budget)? {
            return Ok(hosts);
        }
        // ClusterShell puts the name into shell commands.
        let fits = |c: char| c.is_ascii_alphanumeric() || "._-:*".contains(c);
        let answer = if !group.is_empty() && !group.starts_with('-') && group.chars().all(fits) {
            clustershell::members(group)
        } else {
            Err("ClusterShell allows no such name".to_owned())
        };
        let names = answer.map_err(|why| {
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
        self.budget.spend(hosts.len())?;
        Ok(hosts)
    }

    fn list(&mut self, path: &Path, text: &str) -> Result<HostSet, BadInput> {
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

    fn list_line(&mut self, line: &str) -> Result<Vec<Listed>, BadInput> {
        match Line::parse(line)? {
            Line::Blank => Ok(Vec::new()),
            Line::Include(path) => self.term(Term::File(path)),
            Line::Expression(text) => expression::evaluate(text, |term| self.list_term(term)),
        }
    }

    fn list_term(&mut self, term: Term<'_>) -> Result<Vec<Listed>, BadInput> {
        let numbered = match term {
            Term::Hosts(item) => list::split_number(item),
            _ => None,
        };
        let (hosts, told) = match numbered {
            None => return self.term(term),
            Some((name, ..=MAX_PROCESSES)) => (self.term(Term::Hosts(name))?, &mut self.with_count),
            Some(_) => (self.term(term)?, &mut self.with_port),
        };
        told.extend(hosts.iter().map(|host| host.spec.name.clone()));
        Ok(hosts)
    }

    /// As in pdsh, a relative path in a file starts at that file's folder.
    fn beside_open_file(&self, path: &str) -> PathBuf {
        let folder = self.open.last().and_then(|file| file.parent());
        folder.map_or_else(|| path.into(), |folder| folder.join(path))
    }

    /// Gives a file's text to `read`, unless files include each other without end.
    fn reading<T>(
        &mut self,
        path: &Path,
        read: impl FnOnce(&mut Self, &Path, String) -> Result<T, BadInput>,
    ) -> Result<T, BadInput> {
        let real = path.canonicalize().ok();
        if real.is_some()
            && self
                .open
                .iter()
                .any(|open| open.canonicalize().ok() == real)
        {
            let cause = format!("{} includes itself, in a loop", path.display());
            return Err(BadInput::new(cause, "remove this line"));
        }
        let (path, text) = if path == Path::new("-") {
            let name = Path::new("standard input");
            let text = file::read_stream(io::stdin(), MAX_HOST_FILE);
            (name, text.map_err(|bad| bad.at(name.display()))?)
        } else {
            (path, file::read_text(path, MAX_HOST_FILE)?)
        };
        self.files_read += 1;
        self.bytes_read += Bytes(text.len() as u64);
        if self.files_read > MAX_FILES || self.bytes_read > MAX_HOST_FILE {
            return Err(BadInput::new(
                format!(
                    "too much is included: the limit is {MAX_FILES} files, and {MAX_HOST_FILE} in all"
                ),
                "put the hosts in fewer files, and fold their names",
            ));
        }
        self.open.push(path.to_owned());
        let result = read(self, path, text);
        self.open.pop();
        result
    }
}
