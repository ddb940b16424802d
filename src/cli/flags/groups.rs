//! Groups of flags that several commands share.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, ValueHint};

use super::values;
use crate::cli::config::Config;
use crate::input::{BadInput, quantity};
use crate::inventory::check_user;
use crate::launch::Launcher;
use crate::model;
use crate::model::Transport;
use crate::model::settings::{Network, Probes};
use crate::report::Format;
use crate::units::{BitsPerSec, Bytes, Share};

#[derive(Debug, Args)]
#[group(skip)]
#[command(next_help_heading = "Hosts")]
pub struct HostFlags {
    /// The same as -w
    #[arg(value_name = "HOSTS", value_hint = ValueHint::Hostname)]
    pub expressions: Vec<String>,
    /// Hosts to use, as in pdsh: 'n[01-16],login1', ^FILE, or - for standard input
    #[arg(short = 'w', long, value_name = "EXPR", value_hint = ValueHint::Hostname, allow_hyphen_values = true)]
    pub hosts: Vec<String>,
    /// Hosts to exclude
    #[arg(short = 'x', long, value_name = "EXPR", value_hint = ValueHint::Hostname, allow_hyphen_values = true)]
    pub exclude: Vec<String>,
    /// Use a rack, an inventory's group or a ClusterShell group
    #[arg(short = 'g', long, value_name = "GROUP")]
    pub group: Vec<String>,
    /// A hosts.yaml, a plain list, an MPI host file or an Ansible inventory
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub hostfile: Option<PathBuf>,
    /// Start N real agents on this machine
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub local: Option<u16>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Logging in")]
pub struct LoginFlags {
    /// The user to log in as
    #[arg(short = 'l', long, value_hint = ValueHint::Username, value_parser = check_user)]
    user: Option<String>,
    /// A private key file; repeatable
    #[arg(short = 'i', long, value_name = "KEY", value_hint = ValueHint::FilePath)]
    identity: Vec<PathBuf>,
    /// An SSH config file to read instead of ~/.ssh/config
    #[arg(short = 'F', long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    ssh_config: Option<PathBuf>,
    /// How many hosts to log in to at once [default: 32]
    #[arg(short = 'f', long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    fanout: Option<u16>,
    /// The timeout for connecting, and for each later step of a login [default: ConnectTimeout, else 10]
    #[arg(short = 't', long, value_name = "SECONDS", value_parser = quantity::seconds)]
    connect_timeout: Option<Duration>,
    /// Add unknown host keys to known_hosts; a changed key is always refused
    #[arg(long)]
    accept_new: bool,
    /// Ask for a password once, try it on one host first, and never store it
    #[arg(long)]
    ask_pass: bool,
    /// Read root-only sensors through `sudo -n`; the probes stay unprivileged
    #[arg(long)]
    sudo: bool,
    /// How agents start [default: auto]
    #[arg(short = 'R', long, value_name = "HOW")]
    launcher: Option<LauncherName>,
    /// Start agents through this command, where %h is the host; implies -R exec
    #[arg(long, value_name = "CMD", value_parser = values::exec)]
    exec: Option<values::Words>,
    /// The agent binary for an architecture that this build doesn't include; repeatable
    #[arg(long, value_name = "ARCH=PATH", value_parser = values::agent)]
    agent: Vec<(String, PathBuf)>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum LauncherName {
    /// ssh2 where it supports the SSH config, otherwise OpenSSH
    Auto,
    /// The built-in SSH client
    Ssh2,
    /// The system's OpenSSH
    Ssh,
    /// srun, inside an allocation
    Slurm,
    /// The command of --exec
    Exec,
}

impl LoginFlags {
    pub fn apply(self, config: &mut Config) -> Result<(), BadInput> {
        if self
            .exec
            .as_ref()
            .is_some_and(|words| !words.iter().any(|word| word.contains("%h")))
        {
            config
                .notes
                .push("--exec has no %h, so it runs the same command for every host".to_owned());
        }
        let launch = &mut config.launch;
        launch.launcher = match (self.exec, self.launcher) {
            (Some(words), _) => Launcher::Exec(words),
            (None, None | Some(LauncherName::Auto)) => Launcher::Auto,
            (None, Some(LauncherName::Ssh2)) => Launcher::Ssh2,
            (None, Some(LauncherName::Ssh)) => Launcher::OpenSsh,
            (None, Some(LauncherName::Slurm)) => Launcher::Slurm,
            (None, Some(LauncherName::Exec)) => {
                return Err(BadInput::new(
                    "-R exec has no command to run",
                    "give one, as in --exec 'kubectl exec -i %h --'",
                ));
            }
        };
        launch.user = self.user;
        launch.identities = self.identity;
        launch.ssh_config = self.ssh_config;
        launch.fanout = self.fanout.map(usize::from);
        launch.connect_timeout = self.connect_timeout;
        launch.accept_new = self.accept_new;
        launch.ask_pass = self.ask_pass;
        launch.sudo = self.sudo;
        launch.agents = self.agent;
        Ok(())
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Probing")]
pub struct NetworkFlags {
    /// The network to probe: an interface, an RDMA device, a glob of either, or a subnet; repeatable
    #[arg(long, value_name = "PORT|CIDR", value_delimiter = ',', value_parser = values::network)]
    network: Vec<Network>,
    /// The transport for probes [default: auto]
    #[arg(long)]
    transport: Option<TransportName>,
    /// The traffic class of RoCE probes
    #[arg(long, value_name = "N")]
    tclass: Option<u8>,
    /// The TCP and UDP ports that agents may use, for firewalled hosts
    #[arg(long, value_name = "LOW-HIGH", value_parser = values::ports)]
    ports: Option<RangeInclusive<u16>>,
    /// Run bandwidth probes on busy hosts too
    #[arg(long)]
    force_load: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum TransportName {
    /// RDMA on each rail (one port per host, on one network) where most hosts have it, otherwise tcp
    Auto,
    /// TCP for bandwidth, and UDP for latency
    Tcp,
    /// InfiniBand or RoCE
    Rdma,
}

impl NetworkFlags {
    pub fn apply(self, config: &mut Config) {
        config.launch.ports = self.ports;
        let settings = &mut config.settings;
        settings.networks = self.network;
        settings.transport = match self.transport {
            None | Some(TransportName::Auto) => None,
            Some(TransportName::Tcp) => Some(Transport::Tcp),
            Some(TransportName::Rdma) => Some(Transport::Rdma),
        };
        settings.traffic_class = self.tclass;
        settings.force_load = self.force_load;
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Probing")]
pub struct LoadFlags {
    /// The percentage of time that each host may spend on bandwidth probes [default: 2; serve: 0]
    #[arg(long, value_name = "PERCENT", value_parser = quantity::percent)]
    budget: Option<Share>,
    /// A limit on the total traffic of the run: 500MB, 1TB
    #[arg(long, value_name = "SIZE", value_parser = quantity::size)]
    max_traffic: Option<Bytes>,
    /// Send latency probes only
    #[arg(long)]
    no_bandwidth: bool,
    /// Send no probes, and read only counters and power
    #[arg(long)]
    passive: bool,
}

impl LoadFlags {
    pub fn apply(self, config: &mut Config) {
        let settings = &mut config.settings;
        settings.max_traffic = self.max_traffic;
        match self.budget {
            _ if self.passive => settings.probes = Probes::Passive,
            _ if self.no_bandwidth => settings.probes = Probes::LatencyOnly,
            Some(Share(0.0)) => settings.probes = Probes::LatencyOnly,
            Some(budget) => (settings.probes, settings.budget) = (Probes::All, budget),
            None => {}
        }
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Thresholds")]
pub struct ThresholdFlags {
    /// The expected line rate, in bits per second: 200M, 100G, 25Gb/s
    #[arg(long, value_name = "RATE", value_parser = quantity::rate)]
    expect_bandwidth: Option<BitsPerSec>,
    /// How far a link may be below its peers or the expected rate [default: 15]
    #[arg(long, value_name = "PERCENT", value_parser = values::tolerance)]
    tolerance: Option<Share>,
    /// An earlier `check --json` report of these hosts, to compare with
    #[arg(long, value_name = "REPORT.json", value_hint = ValueHint::FilePath)]
    pub baseline: Option<PathBuf>,
}

impl ThresholdFlags {
    pub fn apply(&self, config: &mut Config) {
        let settings = &mut config.settings;
        settings.expect_bandwidth = self.expect_bandwidth;
        settings.tolerance = self.tolerance.unwrap_or(settings.tolerance);
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct PriceFlag {
    /// The price of a kWh, as in 0.25 or '$0.25', to show the cost of wasted power
    #[arg(long, value_name = "PRICE", value_parser = values::price)]
    pub price_per_kwh: Option<model::Price>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct RecordFlag {
    /// Record the run in a new file, for `fabtop replay`
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub record: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct JsonFlag {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl JsonFlag {
    pub fn apply(self, config: &mut Config) {
        if self.json {
            config.output.format = Format::Json;
        }
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct ReportFlags {
    #[command(flatten)]
    json: JsonFlag,
    /// Print the ports to repair as CSV
    #[arg(long)]
    csv: bool,
    /// Also write a self-contained HTML report
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,
}

impl ReportFlags {
    pub fn apply(self, config: &mut Config) {
        self.json.apply(config);
        if self.csv {
            config.output.format = Format::Csv;
        }
        config.output.html = self.html;
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct AsciiFlag {
    /// Draw with ASCII characters only
    #[arg(long)]
    pub ascii: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct ScreenFlags {
    /// A built-in theme, or a theme file
    #[arg(long, value_name = "NAME|FILE")]
    theme: Option<String>,
    /// For public screens: findings cycle, names are masked, and all keys but Ctrl-C are ignored
    #[arg(long)]
    kiosk: bool,
    #[command(flatten)]
    ascii: AsciiFlag,
}

impl ScreenFlags {
    pub fn apply(self, config: &mut Config) {
        config.screen.theme = self.theme;
        config.screen.kiosk = self.kiosk;
        config.screen.ascii = self.ascii.ascii;
    }
}
