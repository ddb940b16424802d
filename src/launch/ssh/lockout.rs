//! Avoids account lockouts and fail2ban bans, by trying credentials on a few hosts before all.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::watch;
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
