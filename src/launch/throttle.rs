//! Limits on concurrent logins, and backoff between retries.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// How long a login may hold its slot.
pub const MAX_HOLD: Duration = Duration::from_secs(1);

/// Limits how many hosts are started at once. A slow host loses its slot and continues without it, so that
/// hanging hosts never block the others.
pub struct Throttle {
    permits: Arc<Semaphore>,
    limit: AtomicUsize,
}

pub struct Permit<'a> {
    throttle: &'a Throttle,
    permit: Option<OwnedSemaphorePermit>,
}

impl Throttle {
    pub fn new(limit: usize) -> Self {
        let limit = limit.clamp(1, Semaphore::MAX_PERMITS);
        Self {
            permits: Arc::new(Semaphore::new(limit)),
            limit: limit.into(),
        }
    }

    pub fn slot(&self) -> Permit<'_> {
        Permit {
            throttle: self,
            permit: None,
        }
    }

    pub fn is_full(&self) -> bool {
        self.permits.available_permits() == 0
    }
}

impl Permit<'_> {
    /// Waits for a permit, and runs `work`. The permit is released early if `work` exceeds `max_hold`.
    pub async fn run<T>(&mut self, max_hold: Duration, work: impl Future<Output = T>) -> T {
        if self.permit.is_none() {
            self.permit = Arc::clone(&self.throttle.permits)
                .acquire_owned()
                .await
                .ok();
        }
        let mut work = pin!(work);
        if let Ok(done) = timeout(max_hold, &mut work).await {
            return done;
        }
        self.release();
        work.await
    }

    pub fn release(&mut self) {
        self.permit = None;
    }

    /// Lowers the throttle's limit by one for good, but not below two.
    pub fn shrink_throttle(self) {
        let lower = |limit| (limit > 2).then(|| limit - 1);
        let limit = &self.throttle.limit;
        if let Some(permit) = self.permit
            && (limit.fetch_update(Ordering::Relaxed, Ordering::Relaxed, lower)).is_ok()
        {
            permit.forget();
        }
    }
}

/// Exponential backoff, with up to 50% jitter so that hosts don't retry together.
pub fn backoff(first: Duration, failures: u32, max: Duration) -> Duration {
    let delay = first.saturating_mul(2_u32.saturating_pow(failures));
    delay.min(max).mul_f32(1.0 - fastrand::f32() / 2.0)
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn more_hanging_hosts_than_slots_let_the_last_one_through() {
        let throttle = Throttle::new(1);
        let hang = || async { throttle.slot().run(Duration::ZERO, pending::<()>()).await };
        let mut slot = throttle.slot();
        let first = tokio::select! {
            biased;
            () = hang() => "hung",
            () = hang() => "hung",
            done = slot.run(MAX_HOLD, async { "healthy" }) => done,
        };
        assert_eq!(first, "healthy");
        assert!(throttle.is_full());
    }

    #[tokio::test]
    async fn a_throttle_shrinks_but_never_to_zero() {
        let throttle = Throttle::new(4);
        for _ in 0..9 {
            let mut slot = throttle.slot();
            slot.run(MAX_HOLD, async {}).await;
            slot.shrink_throttle();
        }
        assert_eq!(throttle.permits.available_permits(), 2);
    }

    #[test]
    fn backoff_stays_bounded_however_often_a_host_fails() {
        let second = Duration::from_secs(1);
        assert!((2 * second..=4 * second).contains(&backoff(second, 2, 20 * second)));
        assert!((10 * second..=20 * second).contains(&backoff(second, 9999, 20 * second)));
    }
}
