//! Gets an agent running on a host, by the launcher that the user chose.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use color_eyre::eyre::{OptionExt, WrapErr};
use color_eyre::{Result, Section};
use nix::sys::memfd::{MFdFlags, memfd_create};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::agents::Agents;
use super::failure::Failure;
use super::line::Line;
use super::queue::{PATIENCE, Queue};
use super::script::{self, Audience, Errand, Script, Unheard};
use super::slurm::Slurm;
use super::ssh::{self, Ssh};
use super::{DEFAULT_CONNECT_TIMEOUT, DEFAULT_FANOUT, Launcher, Options};
use crate::model::HostSpec;

/// The start command that runs the script on this machine.
const ON_HEAD: &str = "env";

/// A host, and what is remembered of it from one start to the next.
pub struct Target {
    pub spec: HostSpec,
    pub route: Option<Box<ssh::Route>>,
    /// What the user should be told about the last start.
    pub note: Option<String>,
}

impl Target {
    pub fn new(spec: &HostSpec) -> Self {
        Self {
            spec: spec.clone(),
            route: None,
            note: None,
        }
    }
}

/// What all launchers share.
pub struct Common {
    agents: Arc<Agents>,
    errand: Errand,
    pub fanout: Queue,
    /// How long a host may stay silent while it is being started.
    pub timeout: Duration,
}

impl Common {
    pub fn script(&self, audience: Audience) -> Script {
        Script::new(&self.agents, self.errand, audience)
    }
}

pub struct Starter {
    common: Common,
    way: Way,
}

enum Way {
    /// The agent as a file in memory, so that nothing is left on this machine.
    Memory(File),
    Exec(Vec<String>),
    Ssh(Box<Ssh>),
    Slurm(Slurm),
}

impl Starter {
    /// Fails on what would fail for every host.
    pub fn new(options: &Options, errand: Errand) -> Result<Self> {
        let agents = Agents::load(&options.agents)?;
        let way = match &options.launcher {
            Launcher::Local if errand == Errand::Clean => Way::Exec(vec![ON_HEAD.into()]),
            Launcher::Local => Way::Memory(in_memory(&agents)?),
            Launcher::Exec(words) => Way::Exec(words.clone()),
            Launcher::Slurm => Way::Slurm(Slurm::new()?),
            Launcher::Auto | Launcher::Ssh2 | Launcher::OpenSsh => {
                Way::Ssh(Ssh::new(options)?.into())
            }
        };
        let common = Common {
            agents: Arc::new(agents),
            errand,
            fanout: Queue::new(options.fanout.unwrap_or(DEFAULT_FANOUT)),
            timeout: options.connect_timeout.unwrap_or(DEFAULT_CONNECT_TIMEOUT),
        };
        Ok(Self { common, way })
    }

    /// A line on which an agent has just greeted, or whose host is clean.
    pub async fn start(&self, target: &mut Target) -> Result<Line, Failure> {
        let (common, host) = (&self.common, &target.spec);
        let mut turn = common.fanout.turn();
        // Boxed, since each host's task would otherwise keep room for the largest for ever.
        match &self.way {
            Way::Memory(agent) => Box::pin(turn.during(PATIENCE, local(agent, host, common))).await,
            Way::Exec(words) => Box::pin(turn.during(PATIENCE, exec(words, host, common))).await,
            Way::Ssh(_) if host.local => {
                Box::pin(turn.during(PATIENCE, exec(&[ON_HEAD.into()], host, common))).await
            }
            Way::Ssh(ssh) => Box::pin(ssh.start(target, common)).await,
            Way::Slurm(slurm) => Box::pin(slurm.start(target, common)).await,
        }
    }
}

fn in_memory(agents: &Agents) -> Result<File> {
    let agent = (agents.of(std::env::consts::ARCH))
        .ok_or_eyre("this build has no agent for its own machine")
        .suggestion("name hosts with -w")?;
    let file = memfd_create("fabtop-agent", MFdFlags::MFD_CLOEXEC);
    let mut file = File::from(file.wrap_err("cannot hold the agent in memory")?);
    file.write_all(&agent.bytes)?;
    Ok(file)
}

async fn local(agent: &File, host: &HostSpec, common: &Common) -> Result<Line, Failure> {
    let mut command = Command::new(format!("/proc/self/fd/{}", agent.as_raw_fd()));
    // A group of its own, out of reach of the terminal's Ctrl-C.
    command.arg0("fabtop-agent").arg("serve").process_group(0);
    let line = Line::spawn(&mut command).map_err(|error| {
        Failure::on_head(
            "start an agent",
            &error,
            "see that /proc is mounted and vm.memfd_noexec is not 2",
        )
    })?;
    script::greeted(line, host, common.timeout).await
}

/// The start command is the one word `/bin/sh`, and the script follows on stdin. That suits both
/// commands that keep their arguments apart, as kubectl does, and those that join them, as ssh does.
async fn exec(words: &[String], host: &HostSpec, common: &Common) -> Result<Line, Failure> {
    const REMEDY: &str = "--exec must run its further arguments on the host and pass stdin on, as `kubectl exec -i %h --` does";
    let name = host.dialled();
    let mut words = words.iter().map(|word| word.replace("%h", name));
    let program = words.next().unwrap_or_default();
    let mut command = Command::new(&program);
    command.args(words).arg("/bin/sh").process_group(0);
    let mut line = Line::spawn(&mut command).map_err(|error| {
        let what = format!("run {:?}", super::failure::quote(&program, host));
        Failure::on_head(what, &error, "check the command of --exec")
    })?;

    let script = common.script(Audience::OneHost);
    // In braces, so that the shell has read all of it before any of it runs. If it can't be written
    // the command has failed, and what it said is read next.
    let _ = (line
        .input
        .write_all(format!("{{ {} }}\n", script.text()).as_bytes()))
    .await;
    match script.begun(line, common.timeout).await {
        Ok(line) => script.finish(line, host, common.timeout).await,
        Err(Unheard::TimedOut(stall)) => Err(stall.in_command("the --exec command", host).await),
        Err(Unheard::Ended(ending)) => Err(Failure::passing(
            ending.explain("the --exec command ended", host),
            REMEDY,
        )),
    }
}
