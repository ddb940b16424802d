//! Slurm's topology.conf and topology.yaml: a tree of switches, or blocks of hosts.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;

use super::{FORMATS, Parsed, broken_line, check_size, content_lines};
use crate::input::yaml::{Document, Node};
use crate::input::{BadInput, quoted};
use crate::inventory;
use crate::model::cabling::{
    Cabling, CablingSource, HostCable, Switch, SwitchCable, SwitchIndex, SwitchPort,
};
use crate::text::listed;

/// With this limit, a short file of long ranges is refused in a second.
const MAX_NAMES: usize = 1_000_000;
const FIRST_KEYS: [&str; 3] = ["switchname", "blockname", "blocksizes"];

/// What the lines have said so far. A block counts as a leaf.
#[derive(Default)]
struct Tree {
    cabling: Cabling,
    by_name: HashMap<String, SwitchIndex>,
    /// A switch may be named before its own line.
    children: Vec<(String, SwitchIndex)>,
}

pub fn conf_starts_with(line: &str) -> bool {
    let key = line.split('=').next().unwrap_or_default();
    FIRST_KEYS.contains(&key.trim().to_lowercase().as_str())
}

pub fn parse_conf(path: &Path, text: &str) -> Result<Parsed, BadInput> {
    let mut tree = Tree::default();
    let uncommented = content_lines(text).map(|(number, line)| {
        (
            number,
            line.split('#').next().unwrap_or_default().trim().to_owned(),
        )
    });
    let joined = uncommented.coalesce(|(number, line), next| match line.strip_suffix('\\') {
        Some(start) => Ok((number, [start, &next.1].concat())),
        None => Err(((number, line), next)),
    });
    for (number, line) in joined {
        tree.read_line(&line)
            .map_err(|bad| bad.at_line(path, number))?;
    }
    tree.finish().map_err(|bad| bad.at(path.display()))
}

/// Reads the first tree, the cluster's default before others, or else the first blocks.
pub fn parse_yaml(path: &Path, text: String) -> Result<Parsed, BadInput> {
    let document = Document::parse(path, text)?;
    let is_default = |topology: &Node<'_>| {
        let flag = topology.get("cluster_default").ok().flatten();
        flag.is_some_and(|flag| flag.text_without_location() == Ok("true"))
    };
    let topologies = document
        .root()
        .items()
        .sorted_by_key(|it| !is_default(it))
        .collect_vec();
    let shapes = [("tree", "switches", "switch"), ("block", "blocks", "block")];
    let mut choices = itertools::iproduct!(shapes, topologies);
    let Some(((kind, list, name_key), topology)) = choices.find(|((kind, ..), it)| it.has(kind))
    else {
        let cause = "no topology in the file has a `tree` or a `block`";
        return Err(document.root().locate(BadInput::new(cause, FORMATS)));
    };
    let mut tree = Tree::default();
    for entry in required(required(topology, kind)?, list)?.items() {
        let switch = required(entry, name_key)?.parse(|name| tree.add_switch(name))?;
        for list in entry.get("nodes")?.into_iter().flat_map(Node::items) {
            list.parse(|hosts| tree.add_hosts(switch, hosts))?;
        }
        for list in entry.get("children")?.into_iter().flat_map(Node::items) {
            list.parse(|children| tree.add_children(switch, children))?;
        }
    }
    tree.finish().map_err(|bad| bad.at(path.display()))
}

fn required<'a>(map: Node<'a>, key: &str) -> Result<Node<'a>, BadInput> {
    let missing = || map.locate(BadInput::new(format!("`{key}` is missing here"), FORMATS));
    map.get(key)?.ok_or_else(missing)
}

impl Tree {
    fn read_line(&mut self, line: &str) -> Result<(), BadInput> {
        let broken = || broken_line(line, "no line of a topology.conf");
        // Slurm allows spaces around `=`.
        let line = line.split('=').map(str::trim).join("=");
        let mut switch = None;
        for word in line.split_whitespace() {
            let (key, value) = word.split_once('=').ok_or_else(broken)?;
            let value = value.trim_matches('"');
            match (key.to_lowercase().as_str(), switch) {
                ("switchname" | "blockname", None) => switch = Some(self.add_switch(value)?),
                ("nodes", Some(switch)) => self.add_hosts(switch, value)?,
                ("switches", Some(switch)) => self.add_children(switch, value)?,
                ("linkspeed", Some(_)) | ("blocksizes", None) => {}
                _ => return Err(broken()),
            }
        }
        Ok(())
    }

    fn add_switch(&mut self, name: &str) -> Result<SwitchIndex, BadInput> {
        let switch = self.cabling.add_switch(Switch::named(name));
        if name.is_empty() || self.by_name.insert(name.to_owned(), switch).is_some() {
            let cause = format!("the name {} is empty, or given twice", quoted(name));
            return Err(BadInput::new(
                cause,
                "give each switch or block a name of its own",
            ));
        }
        check_size(&self.cabling).map(|()| switch)
    }

    fn add_hosts(&mut self, switch: SwitchIndex, list: &str) -> Result<(), BadInput> {
        for host in self.expand(list)? {
            let to = SwitchPort::new(switch, None);
            let cable = HostCable::new(Some(host), None, to, CablingSource::Slurm);
            self.cabling.host_cables.push(cable);
        }
        Ok(())
    }

    fn add_children(&mut self, parent: SwitchIndex, list: &str) -> Result<(), BadInput> {
        let children = self.expand(list)?.into_iter();
        self.children.extend(children.map(|child| (child, parent)));
        Ok(())
    }

    fn expand(&self, list: &str) -> Result<Vec<String>, BadInput> {
        if self.children.len() + self.cabling.host_cables.len() > MAX_NAMES {
            let cause = format!("too many names: with repeats, the limit is {MAX_NAMES}");
            return Err(BadInput::new(cause, "check the ranges"));
        }
        Ok(inventory::expand(list)?
            .iter()
            .map(ToString::to_string)
            .collect())
    }

    fn finish(mut self) -> Result<Parsed, BadInput> {
        if self.cabling.switches.is_empty() {
            return Err(BadInput::new(
                "the file names no switch and no block",
                FORMATS,
            ));
        }
        let (mut undefined, mut looped) = (Vec::new(), Vec::new());
        for (name, parent) in &self.children {
            match self.by_name.get(name) {
                None => undefined.push(name),
                Some(child) if child == parent => looped.push(name),
                Some(&child) => self.cabling.cables.push(SwitchCable {
                    ends: [child, *parent].map(|switch| SwitchPort::new(switch, None)),
                    rate: None,
                    source: CablingSource::Slurm,
                }),
            }
        }
        let left_out = [
            ("that are not defined", undefined),
            ("that loop to themselves", looped),
        ];
        let notes = left_out.into_iter().filter(|(_, names)| !names.is_empty());
        let note = |(which, names): (&str, Vec<&String>)| {
            format!(
                "left out the links to switches {which}: {}",
                listed(names.iter().unique())
            )
        };
        Ok(Parsed {
            notes: notes.map(note).collect(),
            cabling: self.cabling,
        })
    }
}
