//! Sites lock accounts and ban addresses, so credentials are tried on few hosts before all.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Setback;
use crate::launch::failure::{Failure, Outlook};

const SCOUTS: usize = 3;
/// The scouts may hang, so the others wait only this long to hear from them.
const HEAD_START: Duration = Duration::from_millis(500);
/// If all scouts were refused, this is the user's chance to stop before the others are too.
const PAUSE: Duration = Duration::from_secs(3);

/// Lets the first few logins go ahead of the rest.
#[derive(Default)]
pub struct Scouts {
    sent: AtomicUsize,
    first_sent: OnceLock<Instant>,
    tally: watch::Sender<Tally>,
}

#[derive(Default)]
struct Tally {
    accepted: bool,
    refused: usize,
}

impl Scouts {
    pub(super) async fn send<T>(
        &self,
        login: impl Future<Output = Result<T, Setback>>,
    ) -> Result<T, Setback> {
        let began = *self.first_sent.get_or_init(Instant::now);
        if self.sent.fetch_add(1, Ordering::Relaxed) >= SCOUTS {
            let mut tally = self.tally.subscribe();
            let heard = tally.wait_for(|tally| tally.accepted || tally.refused >= SCOUTS);
            let all_refused = matches!(timeout_at(began + HEAD_START, heard).await, Ok(Ok(tally)) if !tally.accepted);
            if all_refused {
                sleep_until(began + PAUSE).await;
            }
        }
        let outcome = login.await;
        self.tally.send_modify(|tally| match &outcome {
            Ok(_) => tally.accepted = true,
            Err(
                Setback::TurnedAway(_)
                | Setback::Failed(Failure {
                    outlook: Outlook::Lasting,
                    ..
                }),
            ) => tally.refused += 1,
            Err(_) => {}
        });
        outcome
    }
}

/// The password of `--ask-pass`. Until a host has accepted it, only one is sent it.
pub struct Password {
    text: String,
    accepted: AtomicBool,
    /// Held by the login that is trying it.
    refused: Mutex<bool>,
}

/// What a login made of the password.
pub enum Verdict {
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
    pub async fn lend<'a, T, Login>(&'a self, login: impl FnOnce(&'a str) -> Login) -> Option<T>
    where
        Login: Future<Output = (T, Verdict)>,
    {
        let mut refused = self.refused.lock().await;
        if *refused {
            return None;
        }
        if self.accepted.load(Ordering::Relaxed) {
            drop(refused);
            return Some(login(&self.text).await.0);
        }
        let (outcome, verdict) = login(&self.text).await;
        match verdict {
            Verdict::Accepted => self.accepted.store(true, Ordering::Relaxed),
            Verdict::Refused => *refused = true,
            Verdict::Unknown => {}
        }
        Some(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn is_sent(password: &Password, verdict: Verdict) -> bool {
        password.lend(|_| async { ((), verdict) }).await.is_some()
    }

    #[tokio::test]
    async fn a_password_that_the_first_host_refuses_goes_to_no_other() {
        let password = Password::new("wrong".into());
        assert!(is_sent(&password, Verdict::Unknown).await);
        assert!(is_sent(&password, Verdict::Refused).await);
        assert!(!is_sent(&password, Verdict::Accepted).await);
    }

    #[tokio::test]
    async fn once_accepted_a_password_outlives_one_hosts_refusal() {
        let password = Password::new("right".into());
        for verdict in [Verdict::Accepted, Verdict::Refused, Verdict::Accepted] {
            assert!(is_sent(&password, verdict).await);
        }
    }
}
