//! Groups of flags that several commands share.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum, ValueHint};

use super::values;
use crate::input::quantity;
use crate::inventory::{check_bmc_url, check_user};
use crate::model;
use crate::model::settings::Network;
use crate::units::{BitsPerSec, Bytes, Ratio, Share};
use crate::wire::probe::PartitionKey;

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
    /// Use the hosts of a Slurm job
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub job: Vec<String>,
    /// Use the hosts of a Slurm partition
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub partition: Vec<String>,
    /// A hosts.yaml, a plain list, an MPI host file or an Ansible inventory
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub hostfile: Option<PathBuf>,
    /// Start N real agents on this machine
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub local: Option<u16>,
}

impl HostFlags {
    pub fn names_any(&self) -> bool {
        let lists = [
            &self.expressions,
            &self.hosts,
            &self.group,
            &self.job,
            &self.partition,
        ];
        lists.iter().any(|list| !list.is_empty()) || self.hostfile.is_some() || self.local.is_some()
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Logging in")]
pub struct LoginFlags {
    /// The user to log in as
    #[arg(short = 'l', long, value_hint = ValueHint::Username, value_parser = check_user)]
    pub user: Option<String>,
    /// A private key file; repeatable
    #[arg(short = 'i', long, value_name = "KEY", value_hint = ValueHint::FilePath)]
    pub identity: Vec<PathBuf>,
    /// An SSH config file to read instead of ~/.ssh/config
    #[arg(short = 'F', long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub ssh_config: Option<PathBuf>,
    /// How many hosts to log in to at once [default: 32]
    #[arg(short = 'f', long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub fanout: Option<u16>,
    /// The timeout for connecting, and for each later step of a login [default: ConnectTimeout, else 10]
    #[arg(short = 't', long, value_name = "SECONDS", value_parser = quantity::seconds)]
    pub connect_timeout: Option<Duration>,
    /// Trust and remember unknown host keys and BMC certificates; a changed one is always refused
    #[arg(long)]
    pub accept_new: bool,
    /// Ask for a password once, try it on one host first, and never store it
    #[arg(long)]
    pub ask_pass: bool,
    /// Read root-only sensors through `sudo -n`; the probes stay unprivileged
    #[arg(long)]
    pub sudo: bool,
    /// How agents start [default: auto]
    #[arg(short = 'R', long, value_name = "HOW")]
    pub launcher: Option<LauncherName>,
    /// Start agents through this command, where %h is the host; implies -R exec
    #[arg(long, value_name = "CMD", value_parser = values::exec)]
    pub exec: Option<values::Words>,
    /// The agent binary for an architecture that this build doesn't include; repeatable
    #[arg(long, value_name = "ARCH=PATH", value_parser = values::agent)]
    pub agent: Vec<(String, PathBuf)>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LauncherName {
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

#[derive(Debug, Args)]
#[command(next_help_heading = "Probing")]
pub struct ReachFlags {
    /// The network to probe: an interface, an RDMA device, a glob of either, or a subnet; repeatable
    #[arg(long, value_name = "PORT|CIDR", value_delimiter = ',', value_parser = values::network)]
    pub network: Vec<Network>,
    /// The TCP and UDP ports that agents may use, for firewalled hosts
    #[arg(long, value_name = "LOW-HIGH", value_parser = values::ports)]
    pub ports: Option<RangeInclusive<u16>>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Probing")]
pub struct NetworkFlags {
    #[command(flatten)]
    pub reach: ReachFlags,
    /// The transport for probes [default: auto]
    #[arg(long)]
    pub transport: Option<TransportName>,
    /// The traffic class of RoCE probes
    #[arg(long, value_name = "N")]
    pub tclass: Option<u8>,
    /// The InfiniBand partition of the probes [default: that of the IPoIB interface]
    #[arg(long, value_name = "KEY", value_parser = values::pkey)]
    pub pkey: Option<PartitionKey>,
    /// The InfiniBand service level of the probes, from 0 to 15
    #[arg(long, value_name = "N", value_parser = values::service_level)]
    pub sl: Option<u8>,
    /// Run bandwidth probes on busy hosts too
    #[arg(long)]
    pub force_load: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum TransportName {
    /// RDMA on each rail (one port per host, on one network) where most hosts have it, otherwise tcp
    Auto,
    /// TCP for bandwidth, and UDP for latency
    Tcp,
    /// InfiniBand or RoCE
    Rdma,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Probing")]
pub struct TrafficFlags {
    /// The percentage of time that each host may spend on bandwidth probes [default: 2; serve: 0]
    #[arg(long, value_name = "PERCENT", value_parser = quantity::percent)]
    pub budget: Option<Share>,
    /// A limit on the total traffic of the run: 500MB, 1TB
    #[arg(long, value_name = "SIZE", value_parser = quantity::size)]
    pub max_traffic: Option<Bytes>,
    /// Send latency probes only
    #[arg(long)]
    pub no_bandwidth: bool,
    /// Send no probes, and read only counters and power
    #[arg(long)]
    pub passive: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Full load")]
pub struct LoadFlags {
    /// After the sweep, have all hosts send and receive at once for this long (30s, 2h)
    #[arg(long, value_name = "TIME", value_parser = quantity::time)]
    pub load: Option<Duration>,
    /// The oversubscription that the design allows: 1 is non-blocking; 3 or 3:1
    #[arg(long, value_name = "RATIO", value_parser = values::ratio)]
    pub expect_oversubscription: Option<Ratio>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Thresholds")]
pub struct ThresholdFlags {
    /// The expected line rate, in bits per second: 200M, 100G, 25Gb/s
    #[arg(long, value_name = "RATE", value_parser = quantity::rate)]
    pub expect_bandwidth: Option<BitsPerSec>,
    /// How far a link may be below its peers or the expected rate [default: 15, or down to 5 for a host, by the run's scatter]
    #[arg(long, value_name = "PERCENT", value_parser = values::tolerance)]
    pub tolerance: Option<Share>,
    /// An earlier `check --json` report of these hosts, to compare with
    #[arg(long, value_name = "REPORT.json", value_hint = ValueHint::FilePath)]
    pub baseline: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Power")]
pub struct PowerFlags {
    /// Read whole-node power over Redfish, where %h is the host: https://%h-bmc
    #[arg(long, value_name = "URL", value_parser = check_bmc_url)]
    pub bmc: Option<String>,
    /// USER:PASSWORD for the BMCs, in a file that only you can read
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub bmc_login: Option<PathBuf>,
    /// The authority of the BMCs' certificates, in PEM [default: the system's, or --accept-new]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub bmc_ca: Option<PathBuf>,
    /// A shell command that prints `HOST WATTS` lines of whole-node power; it is run every few seconds
    #[arg(long, value_name = "CMD", value_parser = NonEmptyStringValueParser::new())]
    pub power_command: Option<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Wiring")]
pub struct WiringFlags {
    /// The output of ibnetdiscover, or Slurm's topology.conf or topology.yaml; repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub topology: Vec<PathBuf>,
    /// Run InfiniBand's own tools on one host, through `sudo -n` if need be
    #[arg(long)]
    pub scan_fabric: bool,
    /// The cabling as it should be: Graphviz DOT, or an earlier `topology --json`
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub plan: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct TopologyFormatFlags {
    #[command(flatten)]
    pub json: JsonFlag,
    /// Print a drawing for Graphviz
    #[arg(long)]
    pub dot: bool,
    /// Print a topology.conf for Slurm
    #[arg(long)]
    pub slurm: bool,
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
    /// Record the run in a new file, for `fabtop replay`; compressed if the name ends in .zst
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub record: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct JsonFlag {
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct ReportFlags {
    #[command(flatten)]
    pub json: JsonFlag,
    /// Print the ports to repair as CSV
    #[arg(long)]
    pub csv: bool,
    /// Print only the hosts to drain: those that are themselves at fault
    #[arg(long)]
    pub culprits: bool,
    /// Also write a self-contained HTML report
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub html: Option<PathBuf>,
    /// The heading of the HTML report
    #[arg(long, value_name = "TEXT")]
    pub title: Option<String>,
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
    pub theme: Option<String>,
    /// For public screens: findings and views cycle, names are masked, and all keys but Ctrl-C are ignored
    #[arg(long)]
    pub kiosk: bool,
    #[command(flatten)]
    pub ascii: AsciiFlag,
}
