//! The INI form: `[group]`, `[group:children]` and `[group:vars]`.

use std::path::Path;

use super::variables::{Location, Variables, is_template};
use super::{Inventory, UNGROUPED};
use crate::input::{BadInput, quoted};
use crate::inventory::file_format::ini_section;

/// A group takes about as long to deal with as this many hosts.
const GROUP_COST: usize = 4;

#[derive(Clone, Copy)]
enum Section<'a> {
    Hosts(&'a str),
    Children(&'a str),
    Variables(&'a str),
}

pub fn read(path: &Path, text: &str) -> Result<Inventory, BadInput> {
    let mut inventory = Inventory::default();
    let mut section = Section::Hosts(UNGROUPED);
    let mut children = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let bare = line
            .split_once('#')
            .map_or(line, |(bare, _)| bare.trim_end());
        let location = Location::Line(number);
        let read = match (ini_section(bare), section) {
            (Some(title), _) => open(title, &mut inventory).map(|next| section = next),
            (None, Section::Hosts(group)) => hosts(line, location, group, &mut inventory),
            (None, Section::Variables(group)) => variable(line, location, group, &mut inventory),
            (None, Section::Children(group)) => {
                inventory.group(group).children.push(bare.to_owned());
                children.push((number, bare));
                inventory.limit.consume(GROUP_COST)
            }
        };
        read.map_err(|bad| bad.at_line(path, number))?;
    }
    let known = &inventory.groups;
    match children
        .iter()
        .find(|(_, child)| *child != UNGROUPED && !known.contains_key(*child))
    {
        None => Ok(inventory),
        Some((number, child)) => {
            let known = known.keys().map(String::as_str);
            Err(BadInput::unknown("group", child, known).at_line(path, *number))
        }
    }
}

fn open<'a>(title: &'a str, inventory: &mut Inventory) -> Result<Section<'a>, BadInput> {
    let (group, kind) = title.split_once(':').unwrap_or((title, "hosts"));
    inventory.limit.consume(GROUP_COST)?;
    inventory.group(group);
    match kind {
        "hosts" => Ok(Section::Hosts(group)),
        "children" => Ok(Section::Children(group)),
        "vars" => Ok(Section::Variables(group)),
        _ => Err(BadInput::unknown(
            "kind of section",
            kind,
            ["children", "vars"],
        )),
    }
}

/// A pattern, and then `key=value` pairs, quoted as for a shell.
fn hosts(
    line: &str,
    location: Location,
    group: &str,
    inventory: &mut Inventory,
) -> Result<(), BadInput> {
    let mut words = words(line)?.into_iter();
    let pattern = words.next().unwrap_or_default();
    let mut variables = Variables::default();
    for word in words {
        let (key, value) = word.split_once('=').ok_or_else(|| not_a_variable(&word))?;
        variables.set(key, Ok(value), location);
    }
    inventory.add_hosts(group, &pattern, variables, location)
}

fn variable(
    line: &str,
    location: Location,
    group: &str,
    inventory: &mut Inventory,
) -> Result<(), BadInput> {
    let (key, value) = line.split_once('=').ok_or_else(|| not_a_variable(line))?;
    let value = value.trim();
    let unquoted = if is_template(value) || value.contains('\\') {
        Ok(value.trim_matches(['"', '\'']).to_owned())
    } else {
        words(value).map(|words| words.join(" "))
    };
    let text = unquoted.as_deref().map_err(BadInput::clone);
    inventory
        .variables_of(group)
        .set(key.trim(), text, location);
    Ok(())
}

fn words(text: &str) -> Result<Vec<String>, BadInput> {
    const LONGEST_LINE: usize = 65_536;
    if text.len() > LONGEST_LINE {
        let cause = format!("the line is longer than {LONGEST_LINE} characters");
        return Err(BadInput::new(cause, "put each host on a line of its own"));
    }
    shell_words::split(text).map_err(|_| BadInput::new("a quote is not closed", "close it"))
}

fn not_a_variable(text: &str) -> BadInput {
    BadInput::new(
        format!("expected `key=value`, but found {}", quoted(text)),
        "put each host on a line of its own, under a plain [group]",
    )
}
