//! The commands and their flags, as typed. Each command takes only the groups of flags that it uses.

pub mod groups;
pub mod help;
mod values;

use std::net::SocketAddr;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

pub use self::groups::HostFlags;
use self::groups::{
    AsciiFlag, JsonFlag, LoadFlags, LoginFlags, NetworkFlags, PowerFlags, PriceFlag, ReachFlags,
    RecordFlag, ReportFlags, ScreenFlags, ThresholdFlags, TopologyFormatFlags, TrafficFlags,
    WiringFlags,
};
use super::{demo, diff, replay, study};
use crate::input::quantity;

#[derive(Debug, Parser)]
#[command(
    name = "fabtop",
    version,
    about,
    long_about = help::ABOUT,
    after_help = help::EXAMPLES,
    after_long_help = help::epilogue(),
    args_conflicts_with_subcommands = true,
    args_override_self = true,
    max_term_width = 100
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub survey: SurveyFlags,
    #[command(flatten)]
    pub load: LoadFlags,
    #[command(flatten)]
    pub screen: ScreenFlags,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Measure once, or for a time, and print a verdict
    #[command(after_help = help::CHECK)]
    Check {
        /// Keep measuring for this long (90s, 12h), and report intermittent faults too
        #[arg(long, value_name = "TIME", value_parser = quantity::time)]
        duration: Option<Duration>,
        /// Measure every pair, even with more than 64 hosts
        #[arg(long)]
        all_pairs: bool,
        #[command(flatten)]
        survey: SurveyFlags,
        #[command(flatten)]
        load: LoadFlags,
        #[command(flatten)]
        reports: ReportFlags,
        #[command(flatten)]
        ascii: AsciiFlag,
    },
    /// Print the switches and cables, and the faults of the wiring
    #[command(after_help = help::TOPOLOGY)]
    Topology {
        #[command(flatten)]
        hosts: HostFlags,
        #[command(flatten)]
        login: LoginFlags,
        #[command(flatten)]
        reach: ReachFlags,
        #[command(flatten)]
        wiring: WiringFlags,
        #[command(flatten)]
        formats: TopologyFormatFlags,
        #[command(flatten)]
        ascii: AsciiFlag,
    },
    /// Show what has changed between two reports or recordings
    #[command(after_help = help::DIFF)]
    Diff {
        #[command(flatten)]
        args: diff::Args,
        #[command(flatten)]
        json: JsonFlag,
        #[command(flatten)]
        ascii: AsciiFlag,
    },
    /// Show the live screen on a simulated cluster
    #[command(after_help = help::DEMO)]
    Demo {
        #[command(flatten)]
        args: demo::Args,
        #[command(flatten)]
        load: LoadFlags,
        #[command(flatten)]
        price: PriceFlag,
        #[command(flatten)]
        record: RecordFlag,
        #[command(flatten)]
        screen: ScreenFlags,
    },
    /// Play a recording, or write a report from it
    #[command(after_help = help::REPLAY)]
    Replay {
        #[command(flatten)]
        args: replay::Args,
        #[command(flatten)]
        reports: ReportFlags,
        #[command(flatten)]
        screen: ScreenFlags,
    },
    /// Export Prometheus metrics, with no screen
    #[command(after_help = help::SERVE)]
    Serve {
        /// Where to serve /metrics: ADDRESS:PORT, or :PORT for every address
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9477", value_parser = values::listen)]
        listen: SocketAddr,
        #[command(flatten)]
        survey: SurveyFlags,
    },
    /// Run an experiment on communication and energy
    #[command(after_help = help::STUDY)]
    Study {
        #[command(flatten)]
        args: study::Args,
        #[command(flatten)]
        hosts: HostFlags,
        #[command(flatten)]
        login: LoginFlags,
        #[command(flatten)]
        network: NetworkFlags,
        #[command(flatten)]
        price: PriceFlag,
        #[command(flatten)]
        json: JsonFlag,
    },
    /// Print the selected hosts, without connecting to them
    #[command(after_help = help::HOSTS)]
    Hosts {
        /// Print one expression with ranges, instead of one name per line
        #[arg(long)]
        fold: bool,
        #[command(flatten)]
        hosts: HostFlags,
    },
    /// Remove cached agents, and restore clock settings that a killed study changed
    #[command(after_help = help::CLEAN)]
    Clean {
        #[command(flatten)]
        hosts: HostFlags,
        #[command(flatten)]
        login: LoginFlags,
    },
    /// Print the completion script for a shell
    #[command(after_help = help::COMPLETIONS)]
    Completions {
        /// The shell to generate completions for
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_help = help::MAN)]
    Man,
}

// The flags of the commands that watch real hosts. Clap would show a doc comment as their summary.
#[derive(Debug, Args)]
pub struct SurveyFlags {
    #[command(flatten)]
    pub hosts: HostFlags,
    #[command(flatten)]
    pub login: LoginFlags,
    #[command(flatten)]
    pub network: NetworkFlags,
    #[command(flatten)]
    pub traffic: TrafficFlags,
    #[command(flatten)]
    pub thresholds: ThresholdFlags,
    #[command(flatten)]
    pub power: PowerFlags,
    #[command(flatten)]
    pub wiring: WiringFlags,
    #[command(flatten)]
    pub price: PriceFlag,
    #[command(flatten)]
    pub record: RecordFlag,
}
