//! Parses the command line into an `Invocation` and its `Config`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgMatches, CommandFactory, FromArgMatches};
use color_eyre::Result;

use super::conflicts::{self, GivenFlag};
use super::host_selection::{HostSources, IfNoHosts};
use super::{Config, file_keys};
use crate::cli::flags::{Cli, Command, SurveyFlags};
use crate::cli::{demo, diff, replay, study};
use crate::input::BadInput;
use crate::model::Transport;
use crate::model::settings::Probes;

/// The command to run, with the arguments that `Config` doesn't hold.
#[derive(Debug)]
pub enum Invocation {
    Live,
    Check,
    Topology,
    Diff(diff::Args),
    Demo(demo::Args),
    Replay(replay::Args),
    Serve,
    Study(study::Args),
    Hosts { names: Vec<String>, fold: bool },
    Clean,
    Completions(clap_complete::Shell),
    Man,
}

/// A request for help or for the version comes back as a `clap::Error`.
pub fn resolve(mut words: Vec<OsString>) -> Result<(Invocation, Config)> {
    let mut program = Cli::command();
    let mut matches = program.try_get_matches_from_mut(&words)?;
    let (command, own) = chosen(&program, &matches);
    let typed = GivenFlag::typed(command, own);
    conflicts::check_flags(&typed)?;
    let hostfile = own.try_get_one::<PathBuf>("hostfile").ok().flatten();
    let sources = HostSources::load(hostfile.map(PathBuf::as_path))?;
    if let Some(file) = &sources.yaml {
        let flags = file_keys::as_flags(file, &program, command, &typed)?;
        let after_command = 1 + usize::from(matches.subcommand().is_some());
        words.splice(
            after_command..after_command,
            flags.into_iter().map(OsString::from),
        );
        matches = program.try_get_matches_from_mut(&words)?;
    }
    let (command, own) = chosen(&program, &matches);
    conflicts::check_html_path(command, own)?;
    let cli = Cli::from_arg_matches(&matches)?;
    if cli.command.is_none() {
        refuse_misplaced_command(&program, &cli.survey.hosts.expressions)?;
    }
    let mut config = Config::default();
    config.screen.refused_flags = flags_of_others(&program, command);
    config.settings.head = crate::agent::facts::machine_id("/".as_ref());
    let invocation = apply(cli, sources, &mut config)?;
    conflicts::check_load_is_given(&typed, &config.settings)?;
    Ok((invocation, config))
}

/// The command that was asked for, and its part of the matches.
fn chosen<'a>(
    program: &'a clap::Command,
    matches: &'a ArgMatches,
) -> (&'a clap::Command, &'a ArgMatches) {
    matches
        .subcommand()
        .and_then(|(name, own)| Some((program.find_subcommand(name)?, own)))
        .unwrap_or((program, matches))
}

/// `fabtop chek` and `fabtop -w n1 check` don't mean hosts of those names.
fn refuse_misplaced_command(program: &clap::Command, words: &[String]) -> Result<(), BadInput> {
    let commands: Vec<_> = program
        .get_subcommands()
        .map(clap::Command::get_name)
        .collect();
    for word in words
        .iter()
        .filter(|word| word.chars().all(char::is_alphabetic))
    {
        if commands.contains(&word.as_str()) {
            let cause = format!("the command `{word}` must come first");
            return Err(BadInput::new(
                cause,
                format!("write `fabtop {word}`, and then its flags"),
            ));
        }
        if commands
            .iter()
            .any(|name| strsim::damerau_levenshtein(word, name) <= name.len() / 3)
        {
            return Err(BadInput::unknown("command", word, commands));
        }
    }
    Ok(())
}

/// The flags that some command takes, and `own` doesn't.
fn flags_of_others(program: &clap::Command, own: &clap::Command) -> Vec<String> {
    let is_refused = |long: &&str| own.get_arguments().all(|arg| arg.get_long() != Some(long));
    let commands = program.get_subcommands().chain([program]);
    let flags = commands.flat_map(|it| it.get_arguments().filter_map(|arg| arg.get_long()));
    flags
        .filter(is_refused)
        .map(|long| format!("--{long}"))
        .collect()
}

fn apply(cli: Cli, sources: HostSources, config: &mut Config) -> Result<Invocation> {
    let Some(command) = cli.command else {
        cli.screen.apply(config);
        cli.load.apply(config);
        apply_survey(cli.survey, sources, IfNoHosts::RunLocal, config)?;
        return Ok(Invocation::Live);
    };
    Ok(match command {
        Command::Check {
            duration,
            all_pairs,
            survey,
            load,
            reports,
            ascii,
        } => {
            config.duration = duration;
            config.settings.all_pairs = all_pairs;
            load.apply(config);
            config.output.ascii = ascii.ascii;
            reports.apply(config);
            apply_survey(survey, sources, IfNoHosts::Fail, config)?;
            Invocation::Check
        }
        Command::Topology {
            hosts,
            login,
            reach,
            wiring,
            formats,
            ascii,
        } => {
            // Traces need only UDP, and no load.
            config.settings.probes = Probes::LatencyOnly;
            config.settings.transport = Some(Transport::Tcp);
            config.settings.only_wiring = true;
            config.output.ascii = ascii.ascii;
            let needs_hosts = wiring.topology.is_empty() || wiring.scan_fabric;
            login.apply(config)?;
            reach.apply(config);
            wiring.apply(config)?;
            formats.apply(config);
            if needs_hosts || hosts.names_any() {
                sources.select(&hosts, IfNoHosts::Fail, config)?;
            }
            Invocation::Topology
        }
        Command::Diff { args, json, ascii } => {
            json.apply(config);
            config.output.ascii = ascii.ascii;
            Invocation::Diff(args)
        }
        Command::Demo {
            args,
            load,
            price,
            record,
            screen,
        } => {
            load.apply(config);
            config.settings.price_per_kwh = price.price_per_kwh;
            config.record = record.record;
            screen.apply(config);
            Invocation::Demo(args)
        }
        Command::Replay {
            args,
            reports,
            screen,
        } => {
            reports.apply(config);
            screen.apply(config);
            config.output.ascii = config.screen.ascii;
            Invocation::Replay(args)
        }
        Command::Serve { listen, survey } => {
            config.listen = Some(listen);
            config.settings.probes = Probes::LatencyOnly;
            apply_survey(survey, sources, IfNoHosts::Fail, config)?;
            Invocation::Serve
        }
        Command::Study {
            args,
            hosts,
            login,
            network,
            price,
            json,
        } => {
            config.settings.price_per_kwh = price.price_per_kwh;
            login.apply(config)?;
            network.apply(config);
            json.apply(config);
            sources.select(&hosts, IfNoHosts::Fail, config)?;
            Invocation::Study(args)
        }
        Command::Hosts { fold, hosts } => {
            let names = sources.select(&hosts, IfNoHosts::Fail, config)?;
            Invocation::Hosts { names, fold }
        }
        Command::Clean { hosts, login } => {
            login.apply(config)?;
            sources.select(&hosts, IfNoHosts::Fail, config)?;
            Invocation::Clean
        }
        Command::Completions { shell } => Invocation::Completions(shell),
        Command::Man => Invocation::Man,
    })
}

fn apply_survey(
    flags: SurveyFlags,
    sources: HostSources,
    if_no_hosts: IfNoHosts,
    config: &mut Config,
) -> Result<()> {
    flags.login.apply(config)?;
    flags.network.apply(config);
    flags.traffic.apply(config);
    flags.thresholds.apply(config);
    flags.wiring.apply(config)?;
    config.settings.price_per_kwh = flags.price.price_per_kwh;
    config.record = flags.record.record;
    sources.select(&flags.hosts, if_no_hosts, config)?;
    flags.power.apply(config)?;
    if let Some(path) = flags
        .thresholds
        .baseline
        .filter(|_| !config.hosts.is_empty())
    {
        if crate::recording::is_recording(&path) {
            let cause = format!(
                "{} is a recording, and a baseline is a report",
                path.display()
            );
            let remedy = "make one with `fabtop replay FILE --json > baseline.json`";
            return Err(BadInput::new(cause, remedy).into());
        }
        let earlier = crate::input::baseline::load(&path, &config.hosts)?;
        config.settings.baseline = Some(earlier.pairs);
        config.settings.load_baseline = earlier.load;
        config.settings.idle_baseline = earlier.idle;
        config.settings.earlier_run = Some(Box::new(earlier.figures));
        config.baseline_note = earlier.note;
    }
    Ok(())
}
