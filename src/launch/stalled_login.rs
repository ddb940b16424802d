//! Diagnoses a login that timed out. Often the host is fine, and a login script waits at a prompt.

use std::time::Duration;

use itertools::Itertools;

use super::channel::{Channel, SSH_FAILED};
use super::error::{LaunchError, quote};
use crate::model::HostSpec;

pub struct StalledLogin {
    pub channel: Channel,
    pub limit: Duration,
    /// The end of what came on stdout.
    pub stdout: String,
}

impl StalledLogin {
    /// For a login that is known to have reached the shell.
    pub async fn in_shell(self, host: &HostSpec) -> LaunchError {
        self.diagnose(host)
            .await
            .unwrap_or_else(|limit| hung(limit, ""))
    }

    /// For a command that may not have reached the host. Without a sign of a shell, `what` timed out.
    pub async fn in_command(self, what: &str, host: &HostSpec) -> LaunchError {
        (self.diagnose(host).await).unwrap_or_else(|limit| LaunchError::timed_out(what, limit))
    }

    /// Closes the login's stdin, which unblocks a script that reads it. Without a sign of a shell, gives
    /// only the timeout.
    async fn diagnose(self, host: &HostSpec) -> Result<LaunchError, Duration> {
        let exit = self.channel.close().await;
        let last_lines = [&self.stdout, &exit.output].map(|text| text.trim().lines().next_back());
        let prompt = match quote(&last_lines.into_iter().flatten().join(" "), host) {
            prompt if prompt.is_empty() => prompt,
            prompt => format!(": \"{prompt}\""),
        };
        if exit.status.is_some_and(|status| status != SSH_FAILED) {
            Ok(LaunchError::transient(
                format!("the login shell waits for input at a prompt{prompt}"),
                "make login scripts such as ~/.bashrc ask only in interactive shells; \
                 if the login is only slow, raise the timeout with -t",
            ))
        } else if self.stdout.trim().is_empty() {
            Err(self.limit)
        } else {
            Ok(hung(self.limit, &prompt))
        }
    }
}

fn hung(limit: Duration, prompt: &str) -> LaunchError {
    LaunchError::transient(
        format!(
            "the login shell ran no command in {} s{prompt}",
            limit.as_secs_f32()
        ),
        "check whether a login script such as ~/.bashrc waits at a prompt or hangs, or raise the timeout with -t",
    )
}
