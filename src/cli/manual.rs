//! `fabtop completions` and `fabtop man`, both made from the flags themselves.

use std::io::{self, Write};

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use color_eyre::Result;
use itertools::Itertools;

use super::Exit;
use super::flags::{Cli, help};

pub fn completions(shell: Shell) -> Result<Exit> {
    // The generator panics if it can't write, as when a pipe closes.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "fabtop", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Exit::Clean)
}

/// One page for all commands, where clap_mangen by itself would point to a page for each.
pub fn man() -> Result<Exit> {
    let mut program = Cli::command().disable_help_subcommand(true);
    program.build();
    let out = &mut io::stdout().lock();
    let page = Man::new(program.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;

    let mut roff = Roff::new();
    // A hyphen at the end of a line would pass for part of a flag.
    roff.control("nh", []).control("ad", ["l"]);
    roff.control("SH", ["SYNOPSIS"]);
    roff.text([bold("fabtop"), roman(" [COMMAND] [OPTIONS] [HOSTS]...")]);
    roff.to_writer(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;

    let mut roff = Roff::new();
    roff.control("SH", ["COMMANDS"]);
    for command in program.get_subcommands() {
        describe(command, &program, &mut roff);
    }
    roff.control("SH", ["FILES"]);
    definitions(help::FILES, &mut roff);
    roff.control("SH", ["ENVIRONMENT"]);
    definitions(help::ENVIRONMENT, &mut roff);
    roff.control("SH", ["EXIT STATUS"]);
    definitions(help::EXIT_CODES, &mut roff);
    roff.control("SH", ["EXAMPLES"]);
    examples(&program, &mut roff);
    roff.control("SH", ["SEE ALSO"]);
    roff.text([roman("pdsh(1), nodeset(1), ssh_config(5), srun(1)")]);
    roff.to_writer(out)?;
    Ok(Exit::Clean)
}

/// A command's own flags in full, and by name those that it shares with the live screen.
fn describe(command: &Command, program: &Command, roff: &mut Roff) {
    roff.control("SS", [format!("fabtop {}", command.get_name()).as_str()]);
    roff.text([roman(format!(
        "{}.",
        command.get_about().unwrap_or_default()
    ))]);
    let is_shared = |arg: &&clap::Arg| {
        program
            .get_arguments()
            .any(|other| other.get_id() == arg.get_id())
    };
    let (shared, own): (Vec<_>, Vec<_>) = command.get_arguments().partition(is_shared);
    let own = own.iter().map(|arg| {
        let mut meaning = arg.get_help().unwrap_or_default().to_string();
        if let [default] = arg.get_default_values()
            && arg.get_action().takes_values()
        {
            meaning += &format!(" [default: {}]", default.display());
        }
        let choices = arg.get_possible_values();
        if !choices.is_empty() && arg.get_action().takes_values() {
            meaning += &format!(
                ": {}",
                choices.iter().map(|choice| choice.get_name()).join(", ")
            );
        }
        (arg.to_string(), meaning)
    });
    definitions(own, roff);
    let longs = shared
        .iter()
        .filter_map(|arg| arg.get_long())
        .filter(|long| *long != "help");
    let flags = longs.map(|long| format!("--{long}")).join(", ");
    if !flags.is_empty() {
        roff.control("PP", [])
            .text([roman(format!("It also takes {flags}."))]);
    }
    examples(command, roff);
}

fn definitions(
    rows: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    roff: &mut Roff,
) {
    for (term, meaning) in rows {
        roff.control("TP", [])
            .text([bold(term)])
            .text([roman(meaning)]);
    }
}

fn examples(command: &Command, roff: &mut Roff) {
    let text = command.get_after_help().unwrap_or_default().to_string();
    roff.control("PP", []).control("nf", []);
    for line in text.lines().skip(1) {
        roff.text([roman(line)]);
    }
    roff.control("fi", []);
}
