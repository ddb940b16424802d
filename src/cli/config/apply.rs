//! Puts each group of flags into the `Config`.

use super::Config;
use crate::cli::flags::groups::{
    JsonFlag, LauncherName, LoadFlags, LoginFlags, NetworkFlags, PowerFlags, ReachFlags,
    ReportFlags, ScreenFlags, ThresholdFlags, TopologyFormatFlags, TrafficFlags, TransportName,
    WiringFlags,
};
use crate::input::BadInput;
use crate::launch::Launcher;
use crate::model::Transport;
use crate::model::settings::Probes;
use crate::node_power::{Redfish, RedfishOptions};
use crate::report::Format;
use crate::topology::read;
use crate::units::Share;

impl LoginFlags {
    pub(super) fn apply(self, config: &mut Config) -> Result<(), BadInput> {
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

impl ReachFlags {
    pub(super) fn apply(self, config: &mut Config) {
        config.launch.ports = self.ports;
        config.settings.networks = self.network;
    }
}

impl NetworkFlags {
    pub(super) fn apply(self, config: &mut Config) {
        self.reach.apply(config);
        let settings = &mut config.settings;
        settings.transport = match self.transport {
            None | Some(TransportName::Auto) => None,
            Some(TransportName::Tcp) => Some(Transport::Tcp),
            Some(TransportName::Rdma) => Some(Transport::Rdma),
        };
        settings.traffic_class = self.tclass;
        (settings.partition, settings.service_level) = (self.pkey, self.sl);
        settings.force_load = self.force_load;
    }
}

impl LoadFlags {
    pub(super) fn apply(self, config: &mut Config) {
        config.settings.load = self.load;
        config.settings.expect_oversubscription = self.expect_oversubscription;
    }
}

impl TrafficFlags {
    pub(super) fn apply(self, config: &mut Config) {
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

impl ThresholdFlags {
    pub(super) fn apply(&self, config: &mut Config) {
        let settings = &mut config.settings;
        settings.expect_bandwidth = self.expect_bandwidth;
        settings.tolerance = self.tolerance;
    }
}

impl PowerFlags {
    /// After the hosts are chosen.
    pub(super) fn apply(self, config: &mut Config) -> Result<(), BadInput> {
        let home = std::env::home_dir();
        let options = RedfishOptions {
            home: home.as_deref(),
            url: self.bmc.as_deref(),
            login: self.bmc_login.as_deref(),
            authority: self.bmc_ca.as_deref(),
            accept_new: config.launch.accept_new,
        };
        config.node_power.redfish = Redfish::load(&config.hosts, options)?;
        config.node_power.command = self.power_command;
        Ok(())
    }
}

impl WiringFlags {
    pub(super) fn apply(self, config: &mut Config) -> Result<(), BadInput> {
        config.settings.scan_fabric = self.scan_fabric;
        config.settings.has_plan = self.plan.is_some();
        for path in &self.topology {
            config.wiring.topology.push(read::topology_file(path)?);
        }
        if let Some(path) = &self.plan {
            config.wiring.plan = read::plan_file(path)?;
        }
        Ok(())
    }
}

impl TopologyFormatFlags {
    pub(super) fn apply(self, config: &mut Config) {
        self.json.apply(config);
        if self.dot {
            config.output.format = Format::Dot;
        } else if self.slurm {
            config.output.format = Format::Slurm;
        }
    }
}

impl JsonFlag {
    pub(super) fn apply(self, config: &mut Config) {
        if self.json {
            config.output.format = Format::Json;
        }
    }
}

impl ReportFlags {
    pub(super) fn apply(self, config: &mut Config) {
        self.json.apply(config);
        if self.csv {
            config.output.format = Format::Csv;
        } else if self.culprits {
            config.output.format = Format::Culprits;
        }
        config.output.html = self.html;
        config.output.title = self.title;
    }
}

impl ScreenFlags {
    pub(super) fn apply(self, config: &mut Config) {
        config.screen.theme = self.theme;
        config.screen.kiosk = self.kiosk;
        config.screen.ascii = self.ascii.ascii;
    }
}
