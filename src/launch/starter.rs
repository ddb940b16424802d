//! Starts an agent on a host, with the launcher that the user chose.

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

use super::agent_binary::AgentBinaries;
use super::bootstrap::{self, Bootstrap, BootstrapAction, NoReply, UploadMethod};
use super::channel::Channel;
use super::error::{LaunchError, quote};
use super::slurm::Slurm;
use super::ssh::{self, Ssh};
use super::throttle::{MAX_HOLD, Throttle};
use super::{DEFAULT_CONNECT_TIMEOUT, DEFAULT_FANOUT, Launcher, Options};
use crate::model::HostSpec;

/// The start command that runs the script on this machine.
const ON_HEAD: &str = "env";

/// A host, and the state that is kept between its starts.
pub struct LaunchTarget {
    pub spec: HostSpec,
    pub plan: Option<Box<ssh::LoginPlan>>,
    /// A note for the user about the last start.
    pub note: Option<String>,
}

impl LaunchTarget {
    pub fn new(spec: &HostSpec) -> Self {
        Self {
            spec: spec.clone(),
            plan: None,
            note: None,
        }
    }
}

/// What all launchers share.
pub struct LaunchContext {
    agents: Arc<AgentBinaries>,
    action: BootstrapAction,
    pub fanout: Throttle,
    /// The timeout of each step of a start.
    pub timeout: Duration,
}

impl LaunchContext {
    pub fn script(&self, delivery: UploadMethod) -> Bootstrap {
        Bootstrap::new(&self.agents, self.action, delivery)
    }
}

pub struct Starter {
    context: LaunchContext,
    backend: Backend,
}

enum Backend {
    /// The agent as a file in memory, so that nothing is left on this machine.
    Memory(File),
    Exec(Vec<String>),
    Ssh(Box<Ssh>),
    Slurm(Slurm),
}

impl Starter {
    /// Fails early on errors that every host would hit.
    pub fn new(options: &Options, action: BootstrapAction) -> Result<Self> {
        let agents = AgentBinaries::load(&options.agents)?;
        let backend = match &options.launcher {
            Launcher::Local if action == BootstrapAction::Clean => {
                Backend::Exec(vec![ON_HEAD.into()])
            }
            Launcher::Local => Backend::Memory(in_memory(&agents)?),
            Launcher::Exec(words) => Backend::Exec(words.clone()),
            Launcher::Slurm => Backend::Slurm(Slurm::new()?),
            Launcher::Auto | Launcher::Ssh2 | Launcher::OpenSsh => {
                Backend::Ssh(Ssh::new(options)?.into())
            }
        };
        let context = LaunchContext {
            agents: Arc::new(agents),
            action,
            fanout: Throttle::new(options.fanout.unwrap_or(DEFAULT_FANOUT)),
            timeout: options.connect_timeout.unwrap_or(DEFAULT_CONNECT_TIMEOUT),
        };
        Ok(Self { context, backend })
    }

    /// Gives a channel whose agent has just sent its greeting, or whose host has been cleaned.
    pub async fn start(&self, target: &mut LaunchTarget) -> Result<Channel, LaunchError> {
        let (context, host) = (&self.context, &target.spec);
        let mut slot = context.fanout.slot();
        // Boxed, since each host's task would otherwise keep memory for the largest of these futures.
        match &self.backend {
            Backend::Memory(agent) => {
                Box::pin(slot.run(MAX_HOLD, local(agent, host, context))).await
            }
            Backend::Exec(words) => Box::pin(slot.run(MAX_HOLD, exec(words, host, context))).await,
            Backend::Ssh(_) if host.local => {
                Box::pin(slot.run(MAX_HOLD, exec(&[ON_HEAD.into()], host, context))).await
            }
            Backend::Ssh(ssh) => Box::pin(ssh.start(target, context)).await,
            Backend::Slurm(slurm) => Box::pin(slurm.start(target, context)).await,
        }
    }
}

fn in_memory(agents: &AgentBinaries) -> Result<File> {
    let agent = (agents.for_arch(std::env::consts::ARCH))
        .ok_or_eyre("this build has no agent for its own machine")
        .suggestion("name hosts with -w")?;
    let file = memfd_create("fabtop-agent", MFdFlags::MFD_CLOEXEC);
    let mut file = File::from(file.wrap_err("cannot create a memfd for the agent")?);
    file.write_all(&agent.bytes)?;
    Ok(file)
}

async fn local(
    agent: &File,
    host: &HostSpec,
    context: &LaunchContext,
) -> Result<Channel, LaunchError> {
    let mut command = Command::new(format!("/proc/self/fd/{}", agent.as_raw_fd()));
    // A group of its own, out of reach of the terminal's Ctrl-C.
    command.arg0("fabtop-agent").arg("serve").process_group(0);
    let channel = Channel::spawn(&mut command).map_err(|error| {
        LaunchError::on_head(
            "start an agent",
            &error,
            "check that /proc is mounted and vm.memfd_noexec is not 2",
        )
    })?;
    bootstrap::wait_for_greeting(channel, host, context.timeout).await
}

/// The start command is the one word `/bin/sh`, and the script follows on stdin. That suits both
/// commands that keep their arguments apart, as kubectl does, and those that join them, as ssh does.
async fn exec(
    words: &[String],
    host: &HostSpec,
    context: &LaunchContext,
) -> Result<Channel, LaunchError> {
    const REMEDY: &str = "--exec must run its further arguments on the host and pass stdin on, as `kubectl exec -i %h --` does";
    let name = host.ssh_target();
    let mut words = words.iter().map(|word| word.replace("%h", name));
    let program = words.next().unwrap_or_default();
    let mut command = Command::new(&program);
    command.args(words).arg("/bin/sh").process_group(0);
    let mut channel = Channel::spawn(&mut command).map_err(|error| {
        let what = format!("run {:?}", quote(&program, host));
        LaunchError::on_head(what, &error, "check the command of --exec")
    })?;

    let script = context.script(UploadMethod::Direct);
    // In braces, so that the shell reads the whole script before it runs any. A write error means that the
    // command failed, and its output is read next.
    let _ = (channel
        .input
        .write_all(format!("{{ {} }}\n", script.text()).as_bytes()))
    .await;
    match script.wait_for_start(channel, context.timeout).await {
        Ok(channel) => script.finish(channel, host, context.timeout).await,
        Err(NoReply::TimedOut(stalled)) => {
            Err(stalled.in_command("the --exec command", host).await)
        }
        Err(NoReply::Exited(exit)) => Err(LaunchError::transient(
            exit.describe("the --exec command exited", host),
            REMEDY,
        )),
    }
}
