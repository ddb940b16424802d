//! The head's side of `bootstrap.sh`, which uploads and starts the agent on a host that has only a shell.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::agent_binary::{AgentBinaries, AgentBinary};
use super::channel::{Channel, ExitInfo, OutputTail, RELAY_BUFFER};
use super::error::LaunchError;
use super::stalled_login::StalledLogin;
use crate::model::HostSpec;
use crate::wire::frame::BANNER;

const SOURCE: &str = include_str!("bootstrap.sh");
/// The most bytes that a login may print before the script's first reply, or between two replies.
const MAX_SKIPPED: u64 = 4 << 20;
/// The agent is sent in chunks, each with its own timeout, so that a slow link does not fail.
const CHUNK: usize = RELAY_BUFFER;
/// Megabytes may still be in buffers when the last chunk has been written.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum BootstrapAction {
    Serve,
    Clean,
    /// Only checks that the host runs commands.
    Ping,
}

/// How the agent binary reaches the script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UploadMethod {
    Direct,
    /// As text on the stdin that all tasks of a Slurm step share.
    SlurmStep,
}

/// One run of the script.
#[derive(Clone)]
pub struct Bootstrap {
    /// Prefixes the script's replies. Random, so that no login banner can be mistaken for one.
    marker: String,
    agents: Arc<AgentBinaries>,
    pub action: BootstrapAction,
    delivery: UploadMethod,
}

/// Why no reply came from the script.
pub enum NoReply {
    TimedOut(Box<StalledLogin>),
    /// The output includes what was printed instead of a reply.
    Exited(ExitInfo),
}

impl Bootstrap {
    pub fn new(
        agents: &Arc<AgentBinaries>,
        action: BootstrapAction,
        delivery: UploadMethod,
    ) -> Self {
        Self {
            marker: format!("fabtop{:016x}", fastrand::u64(..)),
            agents: Arc::clone(agents),
            action,
            delivery,
        }
    }

    /// The same script, for another run.
    pub fn with_new_marker(&self) -> Self {
        self.with_action(self.action)
    }

    pub fn with_action(&self, action: BootstrapAction) -> Self {
        Self::new(&self.agents, action, self.delivery)
    }

    /// A word that occurs in this run's command line and in no other.
    pub fn marker(&self) -> &str {
        &self.marker
    }

    /// The script on one line, for a POSIX shell.
    pub fn text(&self) -> String {
        let (address, receive) = match self.delivery {
            UploadMethod::Direct => ("", "$copy"),
            UploadMethod::SlurmStep => (
                "$SLURM_PROCID",
                r#"sed -n -e "/^>$arch $/q" -e "s/^>$arch //p" | base64 -d"#,
            ),
        };
        let choice = |agent: &AgentBinary| {
            let AgentBinary {
                arch, hash, cksum, ..
            } = agent;
            format!(
                "{arch}) agent=fabtop-agent-{hash} sum={cksum} size={};;",
                agent.bytes.len()
            )
        };
        let choices = self.agents.iter().map(choice).join(" ");
        let statements = SOURCE.lines().map(str::trim);
        let body = (statements.filter(|text| !text.is_empty() && !text.starts_with('#'))).join(" ");
        format!(
            "marker={} action={} address={address}; receive() {{ {receive}; }}; \
             choose() {{ case $1 in {choices} *) false;; esac; }}; {body}",
            self.marker, self.action
        )
    }

    /// The script as a command for a login shell of any family.
    pub fn command(&self) -> String {
        format!("exec /bin/sh -c '{}'", self.text())
    }

    /// The verb and the argument of an output line, if it is a reply from the script.
    pub fn parse_reply<'a>(&self, reply: &'a str) -> Option<(&'a str, &'a str)> {
        let text = reply.strip_prefix(&self.marker)?.trim();
        Some(text.split_once(' ').unwrap_or((text, "")))
    }

    pub fn agent(&self, arch: &str) -> Option<&AgentBinary> {
        self.agents.for_arch(arch)
    }

    /// Waits for the script's first reply, which shows that the login worked.
    pub async fn wait_for_start(
        &self,
        channel: Channel,
        limit: Duration,
    ) -> Result<Channel, NoReply> {
        let (channel, _) =
            read_until(channel, limit, |text| self.parse_reply(text).is_some()).await?;
        Ok(channel)
    }

    /// Handles the replies of a started script, until the agent runs or the host is cleaned.
    pub async fn finish(
        &self,
        mut channel: Channel,
        host: &HostSpec,
        limit: Duration,
    ) -> Result<Channel, LaunchError> {
        let mut wait = limit;
        loop {
            let reply = read_until(channel, wait, |text| self.parse_reply(text).is_some()).await;
            let text;
            (channel, text) = reply.map_err(|no_reply| no_reply.into_error(host))?;
            match self.parse_reply(&text).unwrap_or_default() {
                ("send", arch) => {
                    self.send(arch, &mut channel, limit).await?;
                    wait = limit + DRAIN_TIMEOUT;
                }
                ("starting", _) => return wait_for_greeting(channel, host, limit).await,
                ("cleaned", _) => return Ok(channel),
                (verb, rest) => return Err(script_error(verb, rest, &channel.close().await, host)),
            }
        }
    }

    async fn send(
        &self,
        arch: &str,
        channel: &mut Channel,
        limit: Duration,
    ) -> Result<(), LaunchError> {
        let Some(agent) = self
            .agent(arch)
            .filter(|_| self.delivery == UploadMethod::Direct)
        else {
            return Ok(());
        };
        for chunk in agent.bytes.chunks(CHUNK) {
            match timeout(limit, channel.input.write_all(chunk)).await {
                Ok(Ok(())) => {}
                // The host's error message is read next.
                Ok(Err(_)) => break,
                Err(_) => return Err(LaunchError::timed_out("sending the agent", limit)),
            }
        }
        Ok(())
    }
}

/// Waits for an agent's first line, and checks that its wire protocol matches this build's.
pub async fn wait_for_greeting(
    channel: Channel,
    host: &HostSpec,
    limit: Duration,
) -> Result<Channel, LaunchError> {
    let reply = read_until(channel, limit, |text| text.starts_with("fabtop-agent ")).await;
    match reply.map_err(|no_reply| no_reply.into_error(host))? {
        (channel, greeting) if greeting.trim_end() == BANNER => Ok(channel),
        _ => Err(LaunchError::permanent(
            "the agent is from another build of fabtop",
            "give --agent an agent built from the same source",
        )),
    }
}

/// Skips lines until one is `wanted`.
async fn read_until(
    mut channel: Channel,
    limit: Duration,
    wanted: impl Fn(&str) -> bool,
) -> Result<(Channel, String), NoReply> {
    let (mut skipped, mut bytes) = (OutputTail::default(), Vec::new());
    let search = async {
        let mut output = (&mut channel.output).take(MAX_SKIPPED);
        while let Ok(1..) = output.read_until(b'\n', &mut bytes).await {
            let text = String::from_utf8_lossy(&bytes);
            if wanted(&text) {
                return Some(text.into_owned());
            }
            skipped.push(&bytes);
            bytes.clear();
        }
        None
    };
    match timeout(limit, search).await {
        Ok(Some(text)) => Ok((channel, text)),
        Ok(None) => {
            let mut exit = channel.close().await;
            exit.output = format!("{}\n{}", skipped.text(), exit.output);
            Err(NoReply::Exited(exit))
        }
        Err(_) => {
            // The rest is an unterminated line, such as a prompt.
            skipped.push(&bytes);
            let stdout = skipped.text();
            Err(NoReply::TimedOut(Box::new(StalledLogin {
                channel,
                limit,
                stdout,
            })))
        }
    }
}

impl NoReply {
    fn into_error(self, host: &HostSpec) -> LaunchError {
        match self {
            Self::TimedOut(stalled) => LaunchError::timed_out("starting the agent", stalled.limit),
            Self::Exited(exit) => LaunchError::transient(
                exit.describe("the agent did not start", host),
                "check that this user may run programs on the host",
            ),
        }
    }
}

/// The error for a failure that the script reported.
fn script_error(verb: &str, rest: &str, exit: &ExitInfo, host: &HostSpec) -> LaunchError {
    match verb {
        "no-agent" => LaunchError::permanent(
            format!("this build has no agent for {rest}"),
            format!("supply one with --agent {rest}=PATH"),
        ),
        "no-directory" => LaunchError::transient(
            format!("no usable directory for the agent: {rest}"),
            "free some space in one that is not mounted noexec",
        ),
        "damaged" => LaunchError::transient(
            exit.describe(
                &format!("the agent failed its checksum after the upload to {rest}"),
                host,
            ),
            "check the free space, and that the connection passes binary data",
        ),
        "broken" => LaunchError::permanent(
            exit.describe(&format!("the agent for {rest} does not run"), host),
            format!("supply a working one with --agent {rest}=PATH"),
        ),
        _ => LaunchError::permanent(
            exit.describe("the cleanup was incomplete", host),
            "run `fabtop clean` as the user who ran fabtop",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_has_nothing_that_a_login_shell_would_rewrite() {
        let agents = Arc::new(AgentBinaries::load(&[]).unwrap());
        for delivery in [UploadMethod::Direct, UploadMethod::SlurmStep] {
            let text = Bootstrap::new(&agents, BootstrapAction::Serve, delivery).text();
            assert!(!text.contains(['\'', '!', '\\', '\n']), "{text}");
            assert!(text.len() < 4000, "csh takes no longer word");
        }
    }
}
