//! SSH logins: with libssh2 where it supports the user's config, and with OpenSSH otherwise.

mod askpass;
mod auth;
mod config;
mod known_hosts;
mod libssh2;
mod lockout;
mod messages;
mod openssh;

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use color_eyre::eyre::{WrapErr, eyre};
use color_eyre::{Result, Section};
use tokio::time::sleep;

use self::auth::Credentials;
use self::config::HostConfig;
use self::known_hosts::{KnownHosts, KnownKeys};
use self::libssh2::Connection;
use self::lockout::CanaryLogins;
use self::openssh::OpenSsh;
use super::bootstrap::{NoReply, UploadMethod};
use super::channel::Channel;
use super::error::{LaunchError, Retry};
use super::starter::{LaunchContext, LaunchTarget};
use super::throttle::{MAX_HOLD, Permit, Throttle, backoff};
use super::{Launcher, Options};
use crate::model::HostSpec;

/// Under sshd's default `MaxStartups` of 10.
const LOGINS_PER_SSHD: usize = 8;
const MAX_TRIES_WHEN_DROPPED: u32 = 8;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(2);
/// A healthy host on a cluster network has sent its SSH banner by then, so a slower one loses its slot.
const BANNER_HOLD: Duration = Duration::from_millis(100);
/// A new allocation may take a moment to be known on its nodes.
const ALLOCATION_LAG: Duration = Duration::from_secs(1);

pub struct Ssh {
    options: Options,
    openssh: Option<OpenSsh>,
    known_hosts: KnownHosts,
    credentials: Credentials,
    canaries: CanaryLogins,
    /// Limits the pending logins at each sshd that the head connects to, whether a host's or a jump host's.
    sshd_throttles: Mutex<HashMap<String, Arc<Throttle>>>,
}

/// The SSH config and the client for one host.
pub struct LoginPlan {
    config: HostConfig,
    client: Client,
}

enum Client {
    InProcess(KnownKeys),
    OpenSsh,
}

/// Why a login failed, and whether to retry it with OpenSSH.
enum LoginError {
    Failed(LaunchError),
    /// OpenSSH may succeed, for the given reason. Without OpenSSH, the error is reported.
    NeedsOpenSsh(String, LaunchError),
    /// The server disconnected during authentication. Only OpenSSH shows the server's message.
    Disconnected(LaunchError),
}

impl From<LaunchError> for LoginError {
    fn from(failure: LaunchError) -> Self {
        Self::Failed(failure)
    }
}

impl Ssh {
    pub fn new(options: &Options) -> Result<Self> {
        for key in &options.identities {
            File::open(key)
                .wrap_err_with(|| format!("cannot read the key {key:?}"))
                .suggestion("give -i the path of a private key")?;
        }
        if let Some(config) = options.ssh_config.as_ref().filter(|path| *path != "none") {
            File::open(config)
                .wrap_err_with(|| format!("cannot read the SSH config {config:?}"))
                .suggestion("give -F the path of an ssh_config file")?;
        }
        let openssh = OpenSsh::find(options);
        if openssh.is_none()
            && (options.launcher == Launcher::OpenSsh || options.ssh_config.is_some())
        {
            return Err(eyre!(
                "-R ssh and -F need OpenSSH, and there is no ssh on the PATH"
            ))
            .suggestion("install OpenSSH's client");
        }
        Ok(Self {
            options: options.clone(),
            openssh,
            known_hosts: KnownHosts::default(),
            credentials: Credentials::new(options.ask_pass)?,
            canaries: CanaryLogins::default(),
            sshd_throttles: Mutex::default(),
        })
    }

    pub async fn start(
        &self,
        target: &mut LaunchTarget,
        context: &LaunchContext,
    ) -> Result<Channel, LaunchError> {
        let LaunchTarget { spec, plan, note } = target;
        let mut slot = context.fanout.slot();
        let plan = match plan {
            Some(plan) => plan,
            None => plan.insert(
                slot.run(MAX_HOLD, self.plan(spec, note, context))
                    .await?
                    .into(),
            ),
        };
        let sshd_throttle = self.sshd_throttle(&plan.config);
        let mut drops = 0;
        loop {
            if sshd_throttle.is_full() {
                slot.release();
            }
            let mut sshd_slot = sshd_throttle.slot();
            let login = Box::pin(self.log_in(spec, plan, &mut slot, context));
            let error = match sshd_slot.run(MAX_HOLD, login).await {
                Ok(channel) => return Ok(channel),
                Err(error) => error,
            };
            slot.release();
            match error {
                LoginError::Failed(LaunchError {
                    retry: Retry::Soon, ..
                }) if drops + 1 < MAX_TRIES_WHEN_DROPPED => {
                    sshd_slot.shrink_throttle();
                    sleep(backoff(FIRST_BACKOFF, drops, MAX_BACKOFF)).await;
                    drops += 1;
                }
                LoginError::NeedsOpenSsh(why, _) if self.can_fall_back() => {
                    *note = Some(fallback_note(&why));
                    plan.client = Client::OpenSsh;
                }
                LoginError::Disconnected(_) if self.can_fall_back() => {
                    sshd_slot.release();
                    sleep(ALLOCATION_LAG).await;
                    plan.client = Client::OpenSsh;
                }
                LoginError::Failed(failure)
                | LoginError::NeedsOpenSsh(_, failure)
                | LoginError::Disconnected(failure) => {
                    return Err(failure);
                }
            }
        }
    }

    async fn plan(
        &self,
        host: &HostSpec,
        note: &mut Option<String>,
        context: &LaunchContext,
    ) -> Result<LoginPlan, LaunchError> {
        let config = if let Some(openssh) = &self.openssh {
            openssh.read_config(host, context.timeout).await?
        } else {
            *note = Some("no SSH config was read, since there is no ssh on the PATH".into());
            HostConfig::defaults(host, &self.options)
        };
        let client = match (&self.options.launcher, config.needs_openssh()) {
            (Launcher::OpenSsh, _) => Client::OpenSsh,
            (_, None) => Client::InProcess(self.known_hosts.look_up(&config)),
            (_, Some(why)) if self.can_fall_back() => {
                *note = Some(fallback_note(&why));
                Client::OpenSsh
            }
            (_, Some(why)) => return Err(messages::unsupported_by_ssh2(&why)),
        };
        Ok(LoginPlan { config, client })
    }

    fn can_fall_back(&self) -> bool {
        self.options.launcher == Launcher::Auto && self.openssh.is_some()
    }

    fn sshd_throttle(&self, config: &HostConfig) -> Arc<Throttle> {
        let mut sshd_throttles = self
            .sshd_throttles
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let sshd_throttle = sshd_throttles.entry(config.first_hop());
        Arc::clone(sshd_throttle.or_insert_with(|| Throttle::new(LOGINS_PER_SSHD).into()))
    }

    async fn log_in(
        &self,
        host: &HostSpec,
        plan: &mut LoginPlan,
        slot: &mut Permit<'_>,
        context: &LaunchContext,
    ) -> Result<Channel, LoginError> {
        let config = &plan.config;
        let limit =
            (self.options.connect_timeout.or(config.connect_timeout())).unwrap_or(context.timeout);
        let script = context.script(UploadMethod::Direct);
        match (&mut plan.client, &self.openssh) {
            (Client::InProcess(keys), _) => {
                let mut connection =
                    (slot.run(BANNER_HOLD, Connection::dial(config, limit))).await?;
                let start = async {
                    connection.handshake(config, keys).await?;
                    keys.verify(connection.host_key(), config, self.options.accept_new)?;
                    (self
                        .canaries
                        .run(self.credentials.authenticate(&connection, config, host)))
                    .await?;
                    let channel = connection.run(&script.command()).await?;
                    match script.wait_for_start(channel, limit).await {
                        Ok(channel) => Ok(script.finish(channel, host, limit).await?),
                        Err(NoReply::TimedOut(stalled)) => Err(stalled.in_shell(host).await.into()),
                        Err(NoReply::Exited(exit)) => Err(messages::no_command(&exit, host).into()),
                    }
                };
                slot.run(MAX_HOLD, start).await
            }
            (Client::OpenSsh, Some(openssh)) => {
                let start = async {
                    let login = openssh.log_in(host, config, &script, &self.credentials, limit);
                    Ok(script
                        .finish(self.canaries.run(login).await?, host, limit)
                        .await?)
                };
                slot.run(MAX_HOLD, start).await
            }
            (Client::OpenSsh, None) => {
                Err(LaunchError::bug("OpenSSH was chosen, and there is none").into())
            }
        }
    }
}

fn fallback_note(why: &str) -> String {
    format!("logging in through OpenSSH, since {why}")
}
