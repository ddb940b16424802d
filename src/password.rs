//! A password that many hosts share. Only one at a time gets it until one has accepted it, so that a
//! wrong password locks no account.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Mutex;

pub struct Password {
    text: String,
    accepted: AtomicBool,
    /// Locked by the login that is trying the password.
    refused: Mutex<bool>,
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Password").finish_non_exhaustive()
    }
}

/// Whether a host accepted the password.
pub enum PasswordOutcome {
    Accepted,
    Refused,
    Unknown,
}

impl Password {
    pub fn new(text: String) -> Self {
        Self {
            text,
            accepted: AtomicBool::new(false),
            refused: Mutex::new(false),
        }
    }

    pub fn is_accepted(&self) -> bool {
        self.accepted.load(Ordering::Relaxed)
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
        if self.is_accepted() {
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
