//! From the words of the command line to a job and its `Config`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgMatches, CommandFactory, FromArgMatches};
use color_eyre::Result;

use super::contradiction::{self, Given};
use super::selection::{Otherwise, Sources};
use super::{Config, keys, overwrite};
use crate::cli::flags::{Cli, Command, Survey};
use crate::cli::{demo, replay, study};
use crate::input::BadInput;
use crate::model::settings::Probes;

/// What to do, with what `Config` doesn't hold.
#[derive(Debug)]
pub enum Job {
    Live,
    Check,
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
pub fn resolve(mut words: Vec<OsString>) -> Result<(Job, Config)> {
    let mut program = Cli::command();
    let mut matches = program.try_get_matches_from_mut(&words)?;
    let (command, own) = chosen(&program, &matches);
    let typed = Given::typed(command, own);
    contradiction::check_flags(&typed)?;
    let hostfile = own.try_get_one::<PathBuf>("hostfile").ok().flatten();
    let sources = Sources::load(hostfile.map(PathBuf::as_path))?;
    if let Some(file) = &sources.yaml {
        let flags = keys::as_flags(file, &program, command, &typed)?;
        let after_command = 1 + usize::from(matches.subcommand().is_some());
        words.splice(
            after_command..after_command,
            flags.into_iter().map(OsString::from),
        );
        matches = program.try_get_matches_from_mut(&words)?;
    }
    let (command, own) = chosen(&program, &matches);
    overwrite::check(command, own)?;
    let cli = Cli::from_arg_matches(&matches)?;
    if cli.command.is_none() {
        refuse_misplaced_command(&program, &cli.survey.hosts.expressions)?;
    }
    let mut config = Config::default();
    config.settings.head = crate::agent::facts::machine_id("/".as_ref());
    Ok((apply(cli, sources, &mut config)?, config))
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

fn apply(cli: Cli, sources: Sources, config: &mut Config) -> Result<Job> {
    let Some(command) = cli.command else {
        cli.look.apply(config);
        apply_survey(cli.survey, sources, Otherwise::TryLocally, config)?;
        return Ok(Job::Live);
    };
    Ok(match command {
        Command::Check {
            duration,
            all_pairs,
            survey,
            reports,
            ascii,
        } => {
            config.duration = duration;
            config.settings.all_pairs = all_pairs;
            config.output.ascii = ascii.ascii;
            reports.apply(config);
            apply_survey(survey, sources, Otherwise::Fail, config)?;
            Job::Check
        }
        Command::Demo {
            args,
            price,
            record,
            look,
        } => {
            config.settings.price_per_kwh = price.price_per_kwh;
            config.record = record.record;
            look.apply(config);
            Job::Demo(args)
        }
        Command::Replay {
            args,
            reports,
            look,
        } => {
            reports.apply(config);
            look.apply(config);
            config.output.ascii = config.screen.ascii;
            Job::Replay(args)
        }
        Command::Serve { listen, survey } => {
            config.listen = Some(listen);
            config.settings.probes = Probes::LatencyOnly;
            apply_survey(survey, sources, Otherwise::Fail, config)?;
            Job::Serve
        }
        Command::Study {
            args,
            hosts,
            login,
            paths,
            price,
            json,
        } => {
            config.settings.price_per_kwh = price.price_per_kwh;
            login.apply(config)?;
            paths.apply(config);
            json.apply(config);
            sources.select(&hosts, Otherwise::Fail, config)?;
            Job::Study(args)
        }
        Command::Hosts { fold, hosts } => {
            let names = sources.select(&hosts, Otherwise::Fail, config)?;
            Job::Hosts { names, fold }
        }
        Command::Clean { hosts, login } => {
            login.apply(config)?;
            sources.select(&hosts, Otherwise::Fail, config)?;
            Job::Clean
        }
        Command::Completions { shell } => Job::Completions(shell),
        Command::Man => Job::Man,
    })
}

fn apply_survey(
    flags: Survey,
    sources: Sources,
    otherwise: Otherwise,
    config: &mut Config,
) -> Result<()> {
    flags.login.apply(config)?;
    flags.paths.apply(config);
    flags.load.apply(config);
    flags.judging.apply(config);
    config.settings.price_per_kwh = flags.price.price_per_kwh;
    config.record = flags.record.record;
    sources.select(&flags.hosts, otherwise, config)?;
    if let Some(path) = flags.judging.baseline.filter(|_| !config.hosts.is_empty()) {
        let (baseline, note) = crate::input::baseline::load(&path, &config.hosts)?;
        (config.settings.baseline, config.baseline_note) = (Some(baseline), note);
    }
    Ok(())
}
