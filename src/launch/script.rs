//! The head's side of `script.sh`, which gets an agent running on a host that has only a shell.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::agents::{Agent, Agents};
use super::failure::Failure;
use super::line::{Ending, Line, Tail};
use super::stall::Stall;
use crate::model::HostSpec;
use crate::wire::frame::GREETING;

const SOURCE: &str = include_str!("script.sh");
/// The most that a login may print before the script speaks, or between two of its lines.
const MAX_NOISE: u64 = 4 << 20;
/// The agent is sent in pieces, each with its own deadline, so that a slow link is no failure.
const PIECE: usize = 32 << 10;
/// Megabytes may still be in buffers on their way when the last piece has been taken.
const ARRIVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Errand {
    Serve,
    Clean,
    /// Only shows that the host runs commands.
    Answer,
}

/// Whether a line leads to one host or to many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    OneHost,
    /// The tasks of a Slurm step. Its carrier sends the agent to all, as text.
    Step,
}

/// One run of the script.
#[derive(Clone)]
pub struct Script {
    /// Random, so that nothing else that a login prints can be taken for the script's words.
    mark: String,
    agents: Arc<Agents>,
    pub errand: Errand,
    audience: Audience,
}

/// Why the script said nothing more.
pub enum Unheard {
    TimedOut(Box<Stall>),
    /// The words include what was printed instead.
    Ended(Ending),
}

impl Script {
    pub fn new(agents: &Arc<Agents>, errand: Errand, audience: Audience) -> Self {
        Self {
            mark: format!("fabtop{:016x}", fastrand::u64(..)),
            agents: Arc::clone(agents),
            errand,
            audience,
        }
    }

    /// The same script, for another run.
    pub fn remarked(&self) -> Self {
        self.with_errand(self.errand)
    }

    pub fn with_errand(&self, errand: Errand) -> Self {
        Self::new(&self.agents, errand, self.audience)
    }

    /// A word of this run's command that no other command holds.
    pub fn mark(&self) -> &str {
        &self.mark
    }

    /// The script on one line, for a POSIX shell.
    pub fn text(&self) -> String {
        let (address, receive) = match self.audience {
            Audience::OneHost => ("", r#"head -c "$size""#),
            Audience::Step => (
                "$SLURM_PROCID",
                r#"sed -n -e "/^>$arch $/q" -e "s/^>$arch //p" | base64 -d"#,
            ),
        };
        let choice = |agent: &Agent| {
            let Agent {
                arch, hash, cksum, ..
            } = agent;
            format!(
                "{arch}) agent=fabtop-agent-{hash} sum={cksum} size={};;",
                agent.bytes.len()
            )
        };
        let choices = self.agents.iter().map(choice).join(" ");
        let statements = SOURCE.lines().map(str::trim);
        let body = (statements.filter(|line| !line.is_empty() && !line.starts_with('#'))).join(" ");
        format!(
            "mark={} errand={} address={address}; receive() {{ {receive}; }}; \
             choose() {{ case $1 in {choices} *) false;; esac; }}; {body}",
            self.mark, self.errand
        )
    }

    /// The script as a command for a login shell of any family.
    pub fn command(&self) -> String {
        format!("exec /bin/sh -c '{}'", self.text())
    }

    /// The verb and the rest of a line, if it is the script's.
    pub fn read<'a>(&self, line: &'a str) -> Option<(&'a str, &'a str)> {
        let said = line.strip_prefix(&self.mark)?.trim();
        Some(said.split_once(' ').unwrap_or((said, "")))
    }

    pub fn agent(&self, arch: &str) -> Option<&Agent> {
        self.agents.of(arch)
    }

    /// Waits for the script's first words, which show that the login worked.
    pub async fn begun(&self, line: Line, limit: Duration) -> Result<Line, Unheard> {
        let (line, _) = listen(line, limit, |said| self.read(said).is_some()).await?;
        Ok(line)
    }

    /// Answers a script that has begun, until its agent runs or its host is clean.
    pub async fn finish(
        &self,
        mut line: Line,
        host: &HostSpec,
        limit: Duration,
    ) -> Result<Line, Failure> {
        let mut wait = limit;
        loop {
            let heard = listen(line, wait, |said| self.read(said).is_some()).await;
            let said;
            (line, said) = heard.map_err(|unheard| unheard.while_starting(host))?;
            match self.read(&said).unwrap_or_default() {
                ("send", arch) => {
                    self.send(arch, &mut line, limit).await?;
                    wait = limit + ARRIVAL;
                }
                ("starting", _) => return greeted(line, host, limit).await,
                ("cleaned", _) => return Ok(line),
                (verb, rest) => return Err(complaint(verb, rest, &line.hang_up().await, host)),
            }
        }
    }

    async fn send(&self, arch: &str, line: &mut Line, limit: Duration) -> Result<(), Failure> {
        let Some(agent) = self
            .agent(arch)
            .filter(|_| self.audience == Audience::OneHost)
        else {
            return Ok(());
        };
        for piece in agent.bytes.chunks(PIECE) {
            match timeout(limit, line.input.write_all(piece)).await {
                Ok(Ok(())) => {}
                // What the host has to say about that is read next.
                Ok(Err(_)) => break,
                Err(_) => return Err(Failure::timed_out("sending the agent", limit)),
            }
        }
        Ok(())
    }
}

/// Waits for an agent's first line, and checks that it speaks this build's wire.
pub async fn greeted(line: Line, host: &HostSpec, limit: Duration) -> Result<Line, Failure> {
    let heard = listen(line, limit, |said| said.starts_with("fabtop-agent ")).await;
    match heard.map_err(|unheard| unheard.while_starting(host))? {
        (line, greeting) if greeting.trim_end() == GREETING => Ok(line),
        _ => Err(Failure::lasting(
            "the agent is of another build of fabtop",
            "give --agent one that was built from the same source",
        )),
    }
}

/// Skips lines until one is `wanted`.
async fn listen(
    mut line: Line,
    limit: Duration,
    wanted: impl Fn(&str) -> bool,
) -> Result<(Line, String), Unheard> {
    let (mut noise, mut bytes) = (Tail::default(), Vec::new());
    let search = async {
        let mut output = (&mut line.output).take(MAX_NOISE);
        while let Ok(1..) = output.read_until(b'\n', &mut bytes).await {
            let said = String::from_utf8_lossy(&bytes);
            if wanted(&said) {
                return Some(said.into_owned());
            }
            noise.push(&bytes);
            bytes.clear();
        }
        None
    };
    match timeout(limit, search).await {
        Ok(Some(said)) => Ok((line, said)),
        Ok(None) => {
            let mut ending = line.hang_up().await;
            ending.words = format!("{}\n{}", noise.text(), ending.words);
            Err(Unheard::Ended(ending))
        }
        Err(_) => {
            // What is left is a line with no end, as a prompt is.
            noise.push(&bytes);
            let printed = noise.text();
            Err(Unheard::TimedOut(Box::new(Stall {
                line,
                limit,
                printed,
            })))
        }
    }
}

impl Unheard {
    fn while_starting(self, host: &HostSpec) -> Failure {
        match self {
            Self::TimedOut(stall) => Failure::timed_out("starting the agent", stall.limit),
            Self::Ended(ending) => Failure::passing(
                ending.explain("the agent did not start", host),
                "see whether the host lets this user run programs",
            ),
        }
    }
}

/// What it means when the script gives up.
fn complaint(verb: &str, rest: &str, ending: &Ending, host: &HostSpec) -> Failure {
    match verb {
        "foreign" => Failure::lasting(
            format!("this build has no agent for {rest}"),
            format!("give one with --agent {rest}=PATH"),
        ),
        "nowhere" => Failure::passing(
            format!("no folder can hold the agent: {rest}"),
            "make room in one that allows programs",
        ),
        "damaged" => Failure::passing(
            ending.explain(&format!("the agent did not arrive whole in {rest}"), host),
            "see that there is room, and that the line passes binary data",
        ),
        "broken" => Failure::lasting(
            ending.explain(&format!("the agent for {rest} does not run"), host),
            format!("give one that does with --agent {rest}=PATH"),
        ),
        _ => Failure::lasting(
            ending.explain("not all could be cleaned", host),
            "clean as the user who ran fabtop",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_has_nothing_that_a_login_shell_would_rewrite() {
        let agents = Arc::new(Agents::load(&[]).unwrap());
        for audience in [Audience::OneHost, Audience::Step] {
            let text = Script::new(&agents, Errand::Serve, audience).text();
            assert!(!text.contains(['\'', '!', '\\', '\n']), "{text}");
            assert!(text.len() < 4000, "csh takes no longer word");
        }
    }
}
