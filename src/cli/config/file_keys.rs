//! Converts the keys of a hosts.yaml to flags, so that one definition and one parser serve both.

use std::collections::BTreeMap;
use std::path::Path;

use clap::{Arg, ArgAction, Command, ValueHint};

use super::conflicts::GivenFlag;
use crate::input::file::beside;
use crate::input::yaml::{Document, Entry, Node};
use crate::input::{BadInput, quoted};

/// Keys that are read during host selection, so that an error in an expression has a line number.
const HOST_KEYS: [&str; 4] = ["hostfile", "hosts", "exclude", "group"];
/// Keys that have no flag, and are also read during host selection.
const FILE_ONLY_KEYS: [&str; 2] = ["ignore", "switches"];
const MAX_REPEATS: usize = 256;

/// The flags that the file adds to those `typed` for `command`. The keys of other commands are checked, and
/// then ignored.
pub fn as_flags(
    file: &Document,
    program: &Command,
    command: &Command,
    typed: &[GivenFlag],
) -> Result<Vec<String>, BadInput> {
    let (known, own) = (
        all_keys(program),
        keys_of(command).collect::<BTreeMap<_, _>>(),
    );

    let (mut flags, mut taken) = (Vec::new(), Vec::<GivenFlag>::new());
    for entry in file.root().entries()? {
        if FILE_ONLY_KEYS.contains(&entry.name) {
            continue;
        }
        let Some(arg) = known.get(entry.name) else {
            let names = known.keys().map(String::as_str).chain(FILE_ONLY_KEYS);
            return Err(entry
                .key
                .locate(BadInput::unknown("key", entry.name, names)));
        };
        let is_read_later = HOST_KEYS.contains(&entry.name);
        let values = if is_read_later {
            vec![String::new()]
        } else {
            values(entry, arg, file.path())?
        };
        // A file that serves `check` must not make each start of the screen fill the fabric.
        let applies =
            own.contains_key(entry.name) && (entry.name != "load" || command.get_name() == "check");
        let Some(last) = values.last().filter(|_| applies) else {
            continue;
        };
        let given = GivenFlag {
            key: entry.name.to_owned(),
            value: last.clone(),
        };
        if typed.iter().any(|flag| flag.overrules(&given)) {
            continue;
        }
        for earlier in &taken {
            if let Some(why) = given.conflict_with(earlier) {
                let cause = format!(
                    "`{}` can't be used with `{}`: {why}",
                    given.key, earlier.key
                );
                return Err(entry
                    .key
                    .locate(BadInput::new(cause, "leave one of them out")));
            }
        }
        if is_boolean(arg) {
            flags.push(given.flag());
        } else if !is_read_later {
            flags.extend(
                values
                    .iter()
                    .map(|value| format!("{}={value}", given.flag())),
            );
        }
        taken.push(given);
    }
    Ok(flags)
}

fn keys_of(command: &Command) -> impl Iterator<Item = (String, &Arg)> {
    let flags = command
        .get_arguments()
        .filter_map(|arg| Some((arg.get_long()?, arg)));
    flags
        .filter(|(long, _)| !matches!(*long, "help" | "version"))
        .map(|(long, arg)| (long.replace('-', "_"), arg))
}

fn all_keys(program: &Command) -> BTreeMap<String, &Arg> {
    let commands = program.get_subcommands().chain([program]);
    commands.flat_map(keys_of).collect()
}

fn is_boolean(arg: &Arg) -> bool {
    !arg.get_action().takes_values()
}

/// The checked values of a key. A boolean that is true has one, and one that is false has none.
fn values(entry: Entry<'_>, arg: &Arg, file: &Path) -> Result<Vec<String>, BadInput> {
    if entry.value.is_null() {
        let cause = format!("`{}` has no value", entry.name);
        return Err(entry
            .key
            .locate(BadInput::new(cause, "give it one, or remove the line")));
    }
    if is_boolean(arg) {
        let on = entry
            .value
            .parse(|text| boolean(text).map_err(|bad| bad.about(entry.name)))?;
        return Ok(on.then(String::new).into_iter().collect());
    }
    let nodes: Vec<Node<'_>> = match arg.get_action() {
        ArgAction::Append => entry.value.items().collect(),
        _ => vec![entry.value],
    };
    if nodes.len() > MAX_REPEATS {
        let cause = format!("`{}` has over {MAX_REPEATS} values", entry.name);
        return Err(entry.key.locate(BadInput::new(cause, "list fewer")));
    }
    let value = |text: &str| {
        check(arg, text).map_err(|bad| bad.about(entry.name))?;
        Ok(with_full_path(arg, text, file))
    };
    nodes.into_iter().map(|node| node.parse(value)).collect()
}

fn boolean(text: &str) -> Result<bool, BadInput> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(BadInput::new(
            format!("{} is neither true nor false", quoted(text)),
            "write `true` or `false`",
        )),
    }
}

/// Runs the flag's own parser on a value.
fn check(arg: &Arg, text: &str) -> Result<(), BadInput> {
    let alone = Arg::new("value")
        .value_parser(arg.get_value_parser().clone())
        .value_delimiter(arg.get_value_delimiter())
        .action(ArgAction::Append);
    let Err(error) = Command::new("")
        .arg(alone)
        .try_get_matches_from(["", "--", text])
    else {
        return Ok(());
    };
    let choices = arg.get_possible_values();
    if !choices.is_empty() {
        return Err(BadInput::unknown(
            "value",
            text,
            choices.iter().map(|choice| choice.get_name()),
        ));
    }
    let reason = std::error::Error::source(&error)
        .map_or_else(|| error.kind().to_string(), ToString::to_string);
    Err(match reason.rsplit_once("; ") {
        Some((cause, remedy)) => BadInput::new(cause, remedy),
        None => BadInput::new(
            format!("{} is not valid: {reason}", quoted(text)),
            format!(
                "see --{} in `fabtop --help`",
                arg.get_long().unwrap_or_default()
            ),
        ),
    })
}

fn with_full_path(arg: &Arg, text: &str, file: &Path) -> String {
    let full = |path| beside(file, path);
    match (arg.get_long(), text.split_once('=')) {
        (Some("agent"), Some((architecture, path))) => {
            format!("{architecture}={}", full(path).display())
        }
        (Some("theme"), _) if full(text).is_file() => full(text).display().to_string(),
        (Some("ssh-config"), _) if text == "none" => text.to_owned(),
        _ if arg.get_value_hint() == ValueHint::FilePath => full(text).display().to_string(),
        _ => text.to_owned(),
    }
}
