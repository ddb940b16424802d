//! User authentication with libssh2: ssh-agent's keys, then key files, then the password.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use color_eyre::eyre::WrapErr;
use color_eyre::{Result, Section};
use libssh2_sys as raw;
use ssh2::{Agent, ErrorCode, KeyboardInteractivePrompt, Prompt, PublicKey};
use tokio::task::block_in_place;

use super::config::{HostConfig, expand_home};
use super::known_hosts::key_type;
use super::libssh2::Connection;
use super::{LoginError, messages};
use crate::model::HostSpec;
use crate::password::{Password, PasswordOutcome};

pub struct Credentials {
    pub password: Option<Password>,
    /// Tried first, since each key that is refused counts against `MaxAuthTries`.
    last_accepted: Mutex<Option<Key>>,
}

#[derive(Clone, PartialEq)]
enum Key {
    InAgent(Arc<PublicKey>),
    File(PathBuf),
}

/// The result of one authentication attempt.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AuthResult {
    Accepted,
    Refused,
    /// libssh2 could not read the key, or sign with it.
    Unusable,
    Disconnected,
    TimedOut,
}

impl Credentials {
    pub fn new(ask_pass: bool) -> Result<Self> {
        let ask = || rpassword::prompt_password("SSH password: ").map(Password::new);
        let password = (ask_pass.then(ask).transpose())
            .wrap_err("cannot ask for the password")
            .suggestion("--ask-pass needs a terminal; without one, use a key")?;
        Ok(Self {
            password,
            last_accepted: Mutex::default(),
        })
    }

    pub(super) async fn authenticate(
        &self,
        connection: &Connection,
        config: &HostConfig,
        host: &HostSpec,
    ) -> Result<(), LoginError> {
        let (session, user) = (&connection.session, config.user());
        let methods = connection.complete(|| session.auth_methods(user)).await;
        if session.authenticated() {
            return Ok(());
        }
        let methods = methods
            .map_err(|error| connection.failure("the login", &error))?
            .to_owned();
        let offers = |method| methods.split(',').any(|offered| offered == method);
        let mut results = Vec::new();
        let mut fallback_reason = None;

        if offers("publickey") {
            let (agent, mut keys) = block_in_place(|| keys(connection, config));
            if keys.extract_if(.., |key| key.needs_openssh()).count() > 0 {
                fallback_reason = Some("a key is a certificate or needs a security token");
            }
            let preferred = self.last_accepted().clone();
            keys.sort_by_key(|key| Some(key) != preferred.as_ref());
            for key in keys {
                let offer = || match (&key, &agent) {
                    // A call to ssh-agent blocks, perhaps until the user confirms.
                    (Key::InAgent(key), Some(agent)) => {
                        block_in_place(|| agent.userauth(user, key))
                    }
                    (Key::InAgent(_), None) => Err(ssh2::Error::unknown()),
                    (Key::File(path), _) => {
                        session.userauth_pubkey_file(user, None, path, Some(""))
                    }
                };
                results.push(AuthResult::from(connection.complete(offer).await));
                match results.last() {
                    Some(AuthResult::Accepted) => {
                        *self.last_accepted() = Some(key);
                        return Ok(());
                    }
                    Some(AuthResult::Disconnected | AuthResult::TimedOut) => break,
                    _ => {}
                }
            }
        }
        let banner = session.userauth_banner().ok().flatten().unwrap_or_default();
        let refusal = messages::login_refused(user, banner, host);
        match results.last() {
            Some(AuthResult::Disconnected) => return Err(LoginError::Disconnected(refusal)),
            Some(AuthResult::TimedOut) => return Err(connection.timed_out("the login").into()),
            _ => {}
        }
        if let Some(password) = &self.password
            && (offers("password") || offers("keyboard-interactive"))
        {
            let login = |text| send_password(connection, user, text, offers("password"));
            return match password.try_login(login).await {
                Some(AuthResult::Accepted) => Ok(()),
                Some(AuthResult::TimedOut) => Err(connection.timed_out("the login").into()),
                _ => Err(messages::wrong_password(user).into()),
            };
        }
        if offers("gssapi-with-mic") && config.is_enabled("gssapiauthentication") {
            fallback_reason = Some("the host accepts Kerberos tickets");
        } else if results.contains(&AuthResult::Unusable) {
            fallback_reason = Some("libssh2 cannot use a key");
        }
        Err(match fallback_reason {
            Some(why) => LoginError::NeedsOpenSsh(why.into(), refusal),
            None => refusal.into(),
        })
    }

    fn last_accepted(&self) -> MutexGuard<'_, Option<Key>> {
        self.last_accepted
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// The keys in OpenSSH's order: ssh-agent's keys that the config names, its other keys, and then files.
fn keys(connection: &Connection, config: &HostConfig) -> (Option<Agent>, Vec<Key>) {
    let agent = ssh_agent(connection, config);
    let mut agent_keys =
        (agent.as_ref().and_then(|agent| agent.identities().ok())).unwrap_or_default();
    let (mut keys, mut files) = (Vec::new(), Vec::new());
    for path in config.identity_files() {
        let public = public_key(&path);
        match agent_keys
            .iter()
            .position(|key| Some(key.blob()) == public.as_deref())
        {
            Some(index) => keys.push(Key::InAgent(agent_keys.remove(index).into())),
            None => files.push(Key::File(path)),
        }
    }
    if !config.is_enabled("identitiesonly") {
        keys.extend(agent_keys.into_iter().map(Arc::new).map(Key::InAgent));
    }
    keys.extend(files);
    (agent, keys)
}

fn ssh_agent(connection: &Connection, config: &HostConfig) -> Option<Agent> {
    let mut agent = connection.session.agent().ok()?;
    match config.get("identityagent") {
        Some("none") => return None,
        Some("SSH_AUTH_SOCK") | None => {}
        Some(path) => agent.set_identity_path(&expand_home(path)).ok()?,
    }
    agent.connect().ok()?;
    agent.list_identities().ok()?;
    Some(agent)
}

/// From the `.pub` file beside a private key, or from the file itself if it is the public one.
fn public_key(path: &Path) -> Option<Vec<u8>> {
    let text =
        fs::read_to_string(path.with_added_extension("pub")).or_else(|_| fs::read_to_string(path));
    BASE64.decode(text.ok()?.split_whitespace().nth(1)?).ok()
}

impl Key {
    fn needs_openssh(&self) -> bool {
        let blob = match self {
            Self::InAgent(key) => key.blob().to_vec(),
            Self::File(path) => public_key(path).unwrap_or_default(),
        };
        key_type(&blob).starts_with("sk-") || key_type(&blob).contains("-cert-")
    }
}

async fn send_password(
    connection: &Connection,
    user: &str,
    password: &str,
    use_password_method: bool,
) -> (AuthResult, PasswordOutcome) {
    let session = &connection.session;
    let mut responder = PasswordResponder(Some(password));
    let send = || match use_password_method {
        true => session.userauth_password(user, password),
        false => session.userauth_keyboard_interactive(user, &mut responder),
    };
    match connection.complete(send).await.into() {
        AuthResult::Accepted => (AuthResult::Accepted, PasswordOutcome::Accepted),
        // Also after a timeout, since the host may have counted a failure.
        result => (result, PasswordOutcome::Refused),
    }
}

/// Answers the first hidden prompt with the password. Later prompts ask for a one-time code or a new
/// password.
struct PasswordResponder<'a>(Option<&'a str>);

impl KeyboardInteractivePrompt for PasswordResponder<'_> {
    fn prompt(&mut self, _user: &str, _instructions: &str, prompts: &[Prompt<'_>]) -> Vec<String> {
        let result = |prompt: &Prompt| {
            let password = self.0.take_if(|_| !prompt.echo);
            password.unwrap_or_default().to_owned()
        };
        prompts.iter().map(result).collect()
    }
}

impl From<Result<(), ssh2::Error>> for AuthResult {
    fn from(outcome: Result<(), ssh2::Error>) -> Self {
        let Err(error) = outcome else {
            return Self::Accepted;
        };
        match error.code() {
            ErrorCode::Session(raw::LIBSSH2_ERROR_TIMEOUT) => Self::TimedOut,
            ErrorCode::Session(raw::LIBSSH2_ERROR_AUTHENTICATION_FAILED) => Self::Refused,
            // One code stands for a refusal, a failure to sign and a lost connection.
            ErrorCode::Session(raw::LIBSSH2_ERROR_PUBLICKEY_UNVERIFIED) => match error.message() {
                message if message.starts_with("Waiting for") => Self::Disconnected,
                message if message.starts_with("Callback") => Self::Unusable,
                _ => Self::Refused,
            },
            ErrorCode::Session(
                raw::LIBSSH2_ERROR_SOCKET_SEND
                | raw::LIBSSH2_ERROR_SOCKET_RECV
                | raw::LIBSSH2_ERROR_SOCKET_DISCONNECT,
            ) => Self::Disconnected,
            _ => Self::Unusable,
        }
    }
}
