//! Runs OpenSSH's client: to read the user's config, and to log in where libssh2 can't.

use std::env;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use itertools::Itertools;
use tokio::process::Command;
use tokio::time::timeout;

use super::askpass::{Askpass, UnansweredPrompt};
use super::auth::Credentials;
use super::config::HostConfig;
use super::{LoginError, messages};
use crate::launch::Options;
use crate::launch::bootstrap::{Bootstrap, NoReply};
use crate::launch::channel::{Channel, ExitInfo, SSH_FAILED};
use crate::launch::error::{LaunchError, Retry, quote};
use crate::model::HostSpec;
use crate::password::PasswordOutcome;

/// These override the user's config, for a clean stream and no side effects per host.
const OVERRIDES: &[&str] = &[
    "ControlMaster=no",
    "ControlPersist=no",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    // If the head is killed, ssh must not wait for ever on a host that is frozen.
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
    // Lower levels hide the server's messages.
    "LogLevel=INFO",
];

/// Options that could break the stream. An older ssh rejects them, so each is overridden only if `ssh -G`
/// printed it.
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
    ) -> Result<HostConfig, LaunchError> {
        let mut command = Command::new(&self.ssh);
        command.arg("-G").stdin(Stdio::null()).kill_on_drop(true);
        self.add_destination(&mut command, host);
        let output = timeout(limit, command.output()).await.map_err(|_| {
            LaunchError::transient(
                "`ssh -G` hangs",
                "check the `Match exec` commands of the SSH config",
            )
        })?;
        let output = output.map_err(|error| cannot_run(&error))?;
        if !output.status.success() {
            let stderr = quote(&String::from_utf8_lossy(&output.stderr), host);
            return Err(LaunchError::permanent(
                format!("`ssh -G` failed: \"{stderr}\""),
                "correct the SSH config",
            ));
        }
        Ok(HostConfig::new(
            String::from_utf8_lossy(&output.stdout).into_owned(),
        ))
    }

    /// Adds the config file, keys, user and port, and last the host's name.
    fn add_destination(&self, command: &mut Command, host: &HostSpec) {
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
        command.args(["-T", "--", host.ssh_target()]);
    }

    /// Gives a channel on which the script has started.
    pub(super) async fn log_in(
        &self,
        host: &HostSpec,
        config: &HostConfig,
        script: &Bootstrap,
        credentials: &Credentials,
        limit: Duration,
    ) -> Result<Channel, LoginError> {
        let attempt = async |askpass: Option<&Askpass>| {
            let mut command = self.command(config, askpass, credentials, limit);
            self.add_destination(&mut command, host);
            let channel = Channel::spawn(command.arg(script.command()))
                .map_err(|error| cannot_run(&error))?;
            // ConnectTimeout covers neither the jump host, nor the login, nor the shell.
            match script.wait_for_start(channel, 3 * limit).await {
                Ok(mut channel) => {
                    channel.address = config.hostname().parse().ok();
                    Ok(channel)
                }
                Err(NoReply::TimedOut(stalled)) => Err(stalled.in_command("the login", host).await),
                Err(NoReply::Exited(exit)) => {
                    Err(match askpass.and_then(Askpass::unanswered_prompt) {
                        Some(UnansweredPrompt::JumpHost(prompt)) => {
                            messages::jump_host_prompt(&prompt)
                        }
                        Some(UnansweredPrompt::SecondPrompt) => {
                            messages::wrong_password(config.user())
                        }
                        None => classify_error(&exit, host, config, limit),
                    })
                }
            }
        };
        let Some(password) = &credentials.password else {
            // Without an askpass program, ssh would send a jump host three empty passwords.
            let askpass = config.has_jump_host().then(|| Askpass::new(script).ok());
            return Ok(attempt(askpass.flatten().as_ref()).await?);
        };
        let askpass = &Askpass::new(script).map_err(|error| {
            LaunchError::on_head("pass the password to ssh", &error, "check TMPDIR")
        })?;
        let mut attempt = pin!(attempt(Some(askpass)));
        // Only a login that gets as far as the prompt waits for the password, or makes others wait.
        tokio::select! {
            outcome = &mut attempt => return Ok(outcome?),
            () = askpass.asked() => {}
        }
        let refusal = || Err(messages::wrong_password(config.user()));
        let answer = |text| async move {
            if let Err(error) = askpass.answer(text) {
                return (Err(LaunchError::bug(error)), PasswordOutcome::Unknown);
            }
            match attempt.await {
                Ok(channel) => (Ok(channel), PasswordOutcome::Accepted),
                Err(failure) if failure.retry == Retry::Never => {
                    (refusal(), PasswordOutcome::Refused)
                }
                // As when the connection broke before the host had answered.
                outcome => (outcome, PasswordOutcome::Unknown),
            }
        };
        Ok(password.try_login(answer).await.unwrap_or_else(refusal)?)
    }

    fn command(
        &self,
        config: &HostConfig,
        askpass: Option<&Askpass>,
        credentials: &Credentials,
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
        let accept_new = self.options.accept_new || config.accepts_new_keys();
        options.push(format!(
            "StrictHostKeyChecking={}",
            if accept_new { "accept-new" } else { "yes" }
        ));
        if credentials.password.is_some() {
            options.extend(["BatchMode=no".into(), "NumberOfPasswordPrompts=1".into()]);
        } else {
            options.push("BatchMode=yes".into());
        }
        if let Some(askpass) = askpass {
            askpass.attach_to(&mut command);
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
    let directories = env::var_os("PATH")?;
    env::split_paths(&directories)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}

fn cannot_run(error: &std::io::Error) -> LaunchError {
    LaunchError::on_head("run ssh", error, "check OpenSSH's client")
}

/// Maps ssh's error output to the messages that both clients share.
fn classify_error(
    exit: &ExitInfo,
    host: &HostSpec,
    config: &HostConfig,
    limit: Duration,
) -> LaunchError {
    let stderr = exit.output.as_str();
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.contains(phrase));
    let after = |phrase: &str| stderr.split_once(phrase)?.1.lines().next();
    let changed_key = || {
        let (file, line) = after("Offending ")?
            .split_once(" in ")?
            .1
            .trim()
            .rsplit_once(':')?;
        let name = after("ost key for ")?.split(' ').next()?;
        Some(messages::changed_key(name, file, line))
    };
    let failure = if exit.status != Some(SSH_FAILED) {
        return messages::no_command(exit, host);
    } else if contains_any(&["REVOKED HOST KEY"]) {
        messages::revoked_key()
    } else if let Some(failure) = changed_key() {
        failure
    } else if contains_any(&["Host key verification failed"]) {
        messages::unknown_key()
    } else if contains_any(&[
        "Permission denied",
        "Too many authentication failures",
        "Access denied",
    ]) {
        messages::login_refused(config.user(), &server_message(stderr), host)
    } else if contains_any(&[
        "Could not resolve hostname",
        "Name or service not known",
        "name resolution",
    ]) {
        messages::unresolved()
    } else if contains_any(&["Connection refused"]) {
        messages::connection_refused(config.port())
    } else if contains_any(&["No route to host", "Network is unreachable"]) {
        messages::unreachable()
    } else if contains_any(&["timed out"]) {
        LaunchError::timed_out("connecting", limit)
    } else if contains_any(&["exchange_identification"]) && !contains_any(&["open failed"]) {
        messages::closed_before_login()
    } else if contains_any(&["Connection closed by"]) && !contains_any(&["open failed"]) {
        // As after PAM's account check.
        messages::login_refused(config.user(), &server_message(stderr), host)
    } else {
        LaunchError::transient(
            exit.describe("ssh failed", host),
            "try plain ssh to the host",
        )
    };
    match config.get("proxyjump") {
        Some(jump) => LaunchError {
            reason: format!("via jump host {jump}: {}", failure.reason),
            ..failure
        },
        None => failure,
    }
}

fn server_message(stderr: &str) -> String {
    const CLIENT_MESSAGES: &[&str] = &[
        "Connection closed by",
        ": Permission denied (",
        "Warning: Permanently added",
    ];
    let by_server = |line: &&str| !CLIENT_MESSAGES.iter().any(|phrase| line.contains(phrase));
    stderr.lines().filter(by_server).join("\n")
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
