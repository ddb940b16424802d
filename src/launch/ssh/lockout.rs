//! Avoids account lockouts and fail2ban bans, by trying credentials on a few hosts before all.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::LoginError;
use crate::launch::error::{LaunchError, Retry};

const CANARIES: usize = 3;
/// The canaries may hang, so the other logins wait only this long for them.
const CANARY_TIMEOUT: Duration = Duration::from_millis(500);
/// If all canaries were refused, this pause lets the user press Ctrl-C before the other logins fail too.
const PAUSE_AFTER_REFUSALS: Duration = Duration::from_secs(3);

/// Lets the first few logins go ahead of the rest.
#[derive(Default)]
pub struct CanaryLogins {
    started: AtomicUsize,
    first_started: OnceLock<Instant>,
    results: watch::Sender<Results>,
}

#[derive(Default)]
struct Results {
    accepted: bool,
    refused: usize,
}

impl CanaryLogins {
    pub(super) async fn run<T>(
        &self,
        login: impl Future<Output = Result<T, LoginError>>,
    ) -> Result<T, LoginError> {
        let began = *self.first_started.get_or_init(Instant::now);
        if self.started.fetch_add(1, Ordering::Relaxed) >= CANARIES {
            let mut results = self.results.subscribe();
            let decided =
                results.wait_for(|results| results.accepted || results.refused >= CANARIES);
            let all_refused = matches!(timeout_at(began + CANARY_TIMEOUT, decided).await, Ok(Ok(results)) if !results.accepted);
            if all_refused {
                sleep_until(began + PAUSE_AFTER_REFUSALS).await;
            }
        }
        let outcome = login.await;
        self.results.send_modify(|results| match &outcome {
            Ok(_) => results.accepted = true,
            Err(
                LoginError::Disconnected(_)
                | LoginError::Failed(LaunchError {
                    retry: Retry::Never,
                    ..
                }),
            ) => results.refused += 1,
            Err(_) => {}
        });
        outcome
    }
}

/// The password of `--ask-pass`. Only one host at a time gets it, until a host has accepted it.
pub struct Password {
    text: String,
    accepted: AtomicBool,
    /// Locked by the login that is trying the password.
    refused: Mutex<bool>,
}

/// Whether a host accepted the password.
pub enum PasswordOutcome {
    Accepted,
    Refused,
    Unknown,
}

impl Password {
    pub fn ask() -> io::Result<Self> {
        rpassword::prompt_password("SSH password: ").map(Self::new)
    }

    fn new(text: String) -> Self {
        Self {
            text,
            accepted: AtomicBool::new(false),
            refused: Mutex::new(false),
        }
    }

    /// Runs `login` with the password, unless the first host has refused it.
    pub async fn try_login<'a, T, Login>(
        &'a self,
        login: impl FnOnce(&'a str) -> Login,
    ) -> Option<T>
    where
        Login: Future<Output = (T, PasswordOutcome)>,
    {
        let mut refused = self.refused.lock().await;
        if *refused {
            return None;
        }
        if self.accepted.load(Ordering::Relaxed) {
            drop(refused);
            return Some(login(&self.text).await.0);
        }
        let (outcome, password_outcome) = login(&self.text).await;
        match password_outcome {
            PasswordOutcome::Accepted => self.accepted.store(true, Ordering::Relaxed),
            PasswordOutcome::Refused => *refused = true,
            PasswordOutcome::Unknown => {}
        }
        Some(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn is_sent(password: &Password, password_outcome: PasswordOutcome) -> bool {
        password
            .try_login(|_| async { ((), password_outcome) })
            .await
            .is_some()
    }

    #[tokio::test]
    async fn a_password_that_the_first_host_refuses_goes_to_no_other() {
        let password = Password::new("wrong".into());
        assert!(is_sent(&password, PasswordOutcome::Unknown).await);
        assert!(is_sent(&password, PasswordOutcome::Refused).await);
        assert!(!is_sent(&password, PasswordOutcome::Accepted).await);
    }

    #[tokio::test]
    async fn once_accepted_a_password_outlives_one_hosts_refusal() {
        let password = Password::new("right".into());
        for password_outcome in [
            PasswordOutcome::Accepted,
            PasswordOutcome::Refused,
            PasswordOutcome::Accepted,
        ] {
            assert!(is_sent(&password, password_outcome).await);
        }
    }
}
