//! Logging in over SSH: in process where libssh2 can do all that the user's set-up asks for, and
//! through OpenSSH where it can't.

mod askpass;
mod auth;
mod caution;
mod config;
mod connection;
mod known_hosts;
mod openssh;
mod reasons;

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use color_eyre::eyre::{WrapErr, eyre};
use color_eyre::{Result, Section};
use tokio::time::sleep;

use self::auth::Keyring;
use self::caution::Scouts;
use self::config::HostConfig;
use self::connection::Connection;
use self::known_hosts::{KnownHosts, KnownKeys};
use self::openssh::OpenSsh;
use super::failure::{Failure, Outlook};
use super::line::Line;
use super::queue::{PATIENCE, Queue, Turn, backoff};
use super::script::{Audience, Unheard};
use super::starter::{Common, Target};
use super::{Launcher, Options};
use crate::model::HostSpec;

/// Under sshd's default `MaxStartups` of 10.
const LOGINS_PER_SSHD: usize = 8;
const TRIES_WHEN_CROWDED: u32 = 8;
/// A live host on a cluster's network has greeted by then.
const GREETING_PATIENCE: Duration = Duration::from_millis(100);
/// A new allocation may take a moment to be known on its nodes.
const ALLOCATION_LAG: Duration = Duration::from_secs(1);

pub struct Ssh {
    options: Options,
    openssh: Option<OpenSsh>,
    known_hosts: KnownHosts,
    keyring: Keyring,
    scouts: Scouts,
    /// The pending logins of each sshd that is dialled directly, be it a host's or a jump host's.
    doors: Mutex<HashMap<String, Arc<Queue>>>,
}

/// How one host is reached.
pub struct Route {
    config: HostConfig,
    client: Client,
}

enum Client {
    InProcess(KnownKeys),
    OpenSsh,
}

/// Why a login in process did not work.
enum Setback {
    Failed(Failure),
    /// OpenSSH may do better, for this reason. If it is not to be had, the failure stands.
    HandOver(String, Failure),
    /// The server hung up on a key. Only OpenSSH can tell what it said.
    TurnedAway(Failure),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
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
            keyring: Keyring::new(options.ask_pass)?,
            scouts: Scouts::default(),
            doors: Mutex::default(),
        })
    }

    pub async fn start(&self, target: &mut Target, common: &Common) -> Result<Line, Failure> {
        let Target { spec, route, note } = target;
        let mut turn = common.fanout.turn();
        let route = match route {
            Some(route) => route,
            None => route.insert(
                turn.during(PATIENCE, self.plan(spec, note, common))
                    .await?
                    .into(),
            ),
        };
        let door = self.door(&route.config);
        let mut drops = 0;
        loop {
            if door.is_full() {
                turn.step_aside();
            }
            let mut entry = door.turn();
            let login = Box::pin(self.log_in(spec, route, &mut turn, common));
            let setback = match entry.during(PATIENCE, login).await {
                Ok(line) => return Ok(line),
                Err(setback) => setback,
            };
            turn.step_aside();
            match setback {
                Setback::Failed(Failure {
                    outlook: Outlook::Crowded,
                    ..
                }) if drops + 1 < TRIES_WHEN_CROWDED => {
                    entry.narrow_queue();
                    sleep(backoff(Duration::from_millis(100), drops, 2 * PATIENCE)).await;
                    drops += 1;
                }
                Setback::HandOver(why, _) if self.may_hand_over() => {
                    *note = Some(handed_over(&why));
                    route.client = Client::OpenSsh;
                }
                Setback::TurnedAway(_) if self.may_hand_over() => {
                    entry.step_aside();
                    sleep(ALLOCATION_LAG).await;
                    route.client = Client::OpenSsh;
                }
                Setback::Failed(failure)
                | Setback::HandOver(_, failure)
                | Setback::TurnedAway(failure) => {
                    return Err(failure);
                }
            }
        }
    }

    async fn plan(
        &self,
        host: &HostSpec,
        note: &mut Option<String>,
        common: &Common,
    ) -> Result<Route, Failure> {
        let config = if let Some(openssh) = &self.openssh {
            openssh.read_config(host, common.timeout).await?
        } else {
            *note = Some("no SSH config was read, since there is no ssh on the PATH".into());
            HostConfig::assumed(host, &self.options)
        };
        let client = match (&self.options.launcher, config.needs_openssh()) {
            (Launcher::OpenSsh, _) => Client::OpenSsh,
            (_, None) => Client::InProcess(self.known_hosts.look_up(&config)),
            (_, Some(why)) if self.may_hand_over() => {
                *note = Some(handed_over(&why));
                Client::OpenSsh
            }
            (_, Some(why)) => return Err(reasons::beyond_ssh2(&why)),
        };
        Ok(Route { config, client })
    }

    fn may_hand_over(&self) -> bool {
        self.options.launcher == Launcher::Auto && self.openssh.is_some()
    }

    fn door(&self, config: &HostConfig) -> Arc<Queue> {
        let mut doors = self.doors.lock().unwrap_or_else(PoisonError::into_inner);
        let door = doors.entry(config.first_hop());
        Arc::clone(door.or_insert_with(|| Queue::new(LOGINS_PER_SSHD).into()))
    }

    async fn log_in(
        &self,
        host: &HostSpec,
        route: &mut Route,
        turn: &mut Turn<'_>,
        common: &Common,
    ) -> Result<Line, Setback> {
        let config = &route.config;
        let limit =
            (self.options.connect_timeout.or(config.connect_timeout())).unwrap_or(common.timeout);
        let script = common.script(Audience::OneHost);
        match (&mut route.client, &self.openssh) {
            (Client::InProcess(keys), _) => {
                let mut connection =
                    (turn.during(GREETING_PATIENCE, Connection::dial(config, limit))).await?;
                let start = async {
                    connection.shake_hands(config, keys).await?;
                    keys.verify(connection.host_key(), config, self.options.accept_new)?;
                    (self
                        .scouts
                        .send(self.keyring.authenticate(&connection, config, host)))
                    .await?;
                    let line = connection.run(&script.command()).await?;
                    match script.begun(line, limit).await {
                        Ok(line) => Ok(script.finish(line, host, limit).await?),
                        Err(Unheard::TimedOut(stall)) => Err(stall.in_shell(host).await.into()),
                        Err(Unheard::Ended(ending)) => {
                            Err(reasons::no_command(&ending, host).into())
                        }
                    }
                };
                turn.during(PATIENCE, start).await
            }
            (Client::OpenSsh, Some(openssh)) => {
                let start = async {
                    let login = openssh.log_in(host, config, &script, &self.keyring, limit);
                    Ok(script
                        .finish(self.scouts.send(login).await?, host, limit)
                        .await?)
                };
                turn.during(PATIENCE, start).await
            }
            (Client::OpenSsh, None) => {
                Err(Failure::bug("OpenSSH was chosen, and there is none").into())
            }
        }
    }
}

fn handed_over(why: &str) -> String {
    format!("logging in through OpenSSH, since {why}")
}
