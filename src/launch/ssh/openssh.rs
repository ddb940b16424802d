//! OpenSSH's client: as the reader of the user's config, and as the way in where libssh2 won't do.

use std::env;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use itertools::Itertools;
use tokio::process::Command;
use tokio::time::timeout;

use super::askpass::{Askpass, Refused};
use super::auth::Keyring;
use super::caution::Verdict;
use super::config::HostConfig;
use super::{Setback, reasons};
use crate::launch::Options;
use crate::launch::failure::{Failure, Outlook, quote};
use crate::launch::line::{Ending, Line, SSH_FAILED};
use crate::launch::script::{Script, Unheard};
use crate::model::HostSpec;

/// Whatever the user's config says: a clean stream, and nothing left behind or repeated per host.
const OVERRIDES: &[&str] = &[
    "ControlMaster=no",
    "ControlPersist=no",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    // If the head is killed, ssh must not wait for ever on a host that is frozen.
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
    // Lower levels hide the server's words.
    "LogLevel=INFO",
];

/// Options that could cut the stream. An older ssh takes them for errors, so each is overridden
/// only where `ssh -G` has printed it.
const NEWER_OVERRIDES: &[(&str, &str)] = &[
    ("remotecommand", "none"),
    ("stdinnull", "no"),
    ("sessiontype", "default"),
    ("forkafterauthentication", "no"),
];

pub struct OpenSsh {
    ssh: PathBuf,
    setsid: Option<PathBuf>,
    options: Options,
}

impl OpenSsh {
    pub fn find(options: &Options) -> Option<Self> {
        Some(Self {
            ssh: find_program("ssh")?,
            setsid: find_program("setsid"),
            options: options.clone(),
        })
    }

    /// Runs `ssh -G`, since only OpenSSH knows all the rules of its config files.
    pub async fn read_config(
        &self,
        host: &HostSpec,
        limit: Duration,
    ) -> Result<HostConfig, Failure> {
        let mut command = Command::new(&self.ssh);
        command.arg("-G").stdin(Stdio::null()).kill_on_drop(true);
        self.aim(&mut command, host);
        let output = timeout(limit, command.output()).await.map_err(|_| {
            Failure::passing(
                "`ssh -G` hangs",
                "check the `Match exec` commands of the SSH config",
            )
        })?;
        let output = output.map_err(|error| cannot_run(&error))?;
        if !output.status.success() {
            let words = quote(&String::from_utf8_lossy(&output.stderr), host);
            return Err(Failure::lasting(
                format!("`ssh -G` failed: \"{words}\""),
                "correct the SSH config",
            ));
        }
        Ok(HostConfig::new(
            String::from_utf8_lossy(&output.stdout).into_owned(),
        ))
    }

    /// Adds what the user said of the host, and last its name.
    fn aim(&self, command: &mut Command, host: &HostSpec) {
        if let Some(config) = &self.options.ssh_config {
            command.arg("-F").arg(config);
        }
        for key in self.options.keys_for(host) {
            command.arg("-i").arg(key);
        }
        if let Some(user) = host.user.as_ref().or(self.options.user.as_ref()) {
            command.args(["-l", user]);
        }
        if let Some(port) = host.port {
            command.args(["-p", &port.to_string()]);
        }
        command.args(["-T", "--", host.dialled()]);
    }

    /// A line on which the script has begun.
    pub(super) async fn log_in(
        &self,
        host: &HostSpec,
        config: &HostConfig,
        script: &Script,
        keyring: &Keyring,
        limit: Duration,
    ) -> Result<Line, Setback> {
        let attempt = async |askpass: Option<&Askpass>| {
            let mut command = self.command(config, askpass, keyring, limit);
            self.aim(&mut command, host);
            let line =
                Line::spawn(command.arg(script.command())).map_err(|error| cannot_run(&error))?;
            // ConnectTimeout covers neither the jump host, nor the login, nor the shell.
            match script.begun(line, 3 * limit).await {
                Ok(mut line) => {
                    line.address = config.hostname().parse().ok();
                    Ok(line)
                }
                Err(Unheard::TimedOut(stall)) => Err(stall.in_command("the login", host).await),
                Err(Unheard::Ended(ending)) => Err(match askpass.and_then(Askpass::refused) {
                    Some(Refused::JumpHost(prompt)) => reasons::jump_host_prompt(&prompt),
                    Some(Refused::SecondPrompt) => reasons::wrong_password(config.user()),
                    None => interpret(&ending, host, config, limit),
                }),
            }
        };
        let Some(password) = &keyring.password else {
            // With nobody to ask, ssh would send a jump host three empty passwords.
            let askpass = config.has_jump_host().then(|| Askpass::new(script).ok());
            return Ok(attempt(askpass.flatten().as_ref()).await?);
        };
        let askpass = &Askpass::new(script)
            .map_err(|error| Failure::on_head("hand ssh the password", &error, "check TMPDIR"))?;
        let mut attempt = pin!(attempt(Some(askpass)));
        // Only a login that gets as far as the prompt waits for the password, or makes others wait.
        tokio::select! {
            outcome = &mut attempt => return Ok(outcome?),
            () = askpass.asked() => {}
        }
        let refusal = || Err(reasons::wrong_password(config.user()));
        let answer = |text| async move {
            if let Err(error) = askpass.answer(text) {
                return (Err(Failure::bug(error)), Verdict::Unknown);
            }
            match attempt.await {
                Ok(line) => (Ok(line), Verdict::Accepted),
                Err(failure) if failure.outlook == Outlook::Lasting => {
                    (refusal(), Verdict::Refused)
                }
                // As when the connection broke before the host had answered.
                outcome => (outcome, Verdict::Unknown),
            }
        };
        Ok(password.lend(answer).await.unwrap_or_else(refusal)?)
    }

    fn command(
        &self,
        config: &HostConfig,
        askpass: Option<&Askpass>,
        keyring: &Keyring,
        limit: Duration,
    ) -> Command {
        // No option reaches the ssh of a jump host. Only having no terminal keeps it from prompting.
        let mut command = Command::new(self.setsid.as_ref().unwrap_or(&self.ssh));
        match self.setsid {
            Some(_) => command.arg(&self.ssh),
            None => command.process_group(0),
        };
        let mut options: Vec<String> = OVERRIDES.iter().map(ToString::to_string).collect();
        let newer = NEWER_OVERRIDES
            .iter()
            .filter(|(keyword, _)| config.get(keyword).is_some());
        options.extend(newer.map(|(keyword, value)| format!("{keyword}={value}")));
        options.push(format!("ConnectTimeout={}", limit.as_secs_f32().ceil()));
        // Also in place of `no`, which would let a changed key through.
        let trusting = self.options.accept_new || config.accepts_new_keys();
        options.push(format!(
            "StrictHostKeyChecking={}",
            if trusting { "accept-new" } else { "yes" }
        ));
        if keyring.password.is_some() {
            options.extend(["BatchMode=no".into(), "NumberOfPasswordPrompts=1".into()]);
        } else {
            options.push("BatchMode=yes".into());
        }
        if let Some(askpass) = askpass {
            askpass.offer_to(&mut command);
        } else {
            command.env("SSH_ASKPASS_REQUIRE", "never");
        }
        command
            .args(["-a", "-x"])
            .args(options.iter().flat_map(|option| ["-o", option]));
        command
    }
}

fn find_program(name: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

fn cannot_run(error: &std::io::Error) -> Failure {
    Failure::on_head("run ssh", error, "check OpenSSH's client")
}

/// Puts ssh's complaint in fabtop's words.
fn interpret(ending: &Ending, host: &HostSpec, config: &HostConfig, limit: Duration) -> Failure {
    let words = ending.words.as_str();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let after = |phrase: &str| words.split_once(phrase)?.1.lines().next();
    let changed_key = || {
        let (file, line) = after("Offending ")?
            .split_once(" in ")?
            .1
            .trim()
            .rsplit_once(':')?;
        let name = after("ost key for ")?.split(' ').next()?;
        Some(reasons::changed_key(name, file, line))
    };
    let failure = if ending.status != Some(SSH_FAILED) {
        return reasons::no_command(ending, host);
    } else if says(&["REVOKED HOST KEY"]) {
        reasons::revoked_key()
    } else if let Some(failure) = changed_key() {
        failure
    } else if says(&["Host key verification failed"]) {
        reasons::unknown_key()
    } else if says(&[
        "Permission denied",
        "Too many authentication failures",
        "Access denied",
    ]) {
        reasons::login_refused(config.user(), &servers_words(words), host)
    } else if says(&[
        "Could not resolve hostname",
        "Name or service not known",
        "name resolution",
    ]) {
        reasons::unresolved()
    } else if says(&["Connection refused"]) {
        reasons::connection_refused(config.port())
    } else if says(&["No route to host", "Network is unreachable"]) {
        reasons::unreachable()
    } else if says(&["timed out"]) {
        Failure::timed_out("connecting", limit)
    } else if says(&["exchange_identification"]) && !says(&["open failed"]) {
        reasons::dropped()
    } else if says(&["Connection closed by"]) && !says(&["open failed"]) {
        // As after PAM's account check.
        reasons::login_refused(config.user(), &servers_words(words), host)
    } else {
        Failure::passing(
            ending.explain("ssh failed", host),
            "try plain ssh to the host",
        )
    };
    match config.get("proxyjump") {
        Some(jump) => Failure {
            reason: format!("by way of {jump}: {}", failure.reason),
            ..failure
        },
        None => failure,
    }
}

fn servers_words(words: &str) -> String {
    const SSHS_OWN: &[&str] = &[
        "Connection closed by",
        ": Permission denied (",
        "Warning: Permanently added",
    ];
    let by_server = |line: &&str| !SSHS_OWN.iter().any(|phrase| line.contains(phrase));
    words.lines().filter(by_server).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_bad_config_is_reported_with_the_error_from_ssh() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "Prot 22").unwrap();
        let options = Options {
            ssh_config: Some(file.path().into()),
            ..Options::default()
        };
        let Some(openssh) = OpenSsh::find(&options) else {
            return eprintln!("SKIPPED: ssh is not installed");
        };
        let host = HostSpec::named("n1");
        let config = openssh.read_config(&host, Duration::from_secs(60)).await;
        let reason = config.unwrap_err().reason;
        assert!(
            reason.contains("Bad configuration option: prot"),
            "{reason}"
        );
    }
}
