//! Taking turns, and waiting between tries.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// How long a login may keep others waiting.
pub const PATIENCE: Duration = Duration::from_secs(1);

/// Lets a bounded number of hosts work at once. One that takes too long goes on without its place,
/// so that however many hosts hang, the others get through.
pub struct Queue {
    places: Arc<Semaphore>,
    width: AtomicUsize,
}

pub struct Turn<'a> {
    queue: &'a Queue,
    place: Option<OwnedSemaphorePermit>,
}

impl Queue {
    pub fn new(width: usize) -> Self {
        let width = width.clamp(1, Semaphore::MAX_PERMITS);
        Self {
            places: Arc::new(Semaphore::new(width)),
            width: width.into(),
        }
    }

    pub fn turn(&self) -> Turn<'_> {
        Turn {
            queue: self,
            place: None,
        }
    }

    pub fn is_full(&self) -> bool {
        self.places.available_permits() == 0
    }
}

impl Turn<'_> {
    /// Does `work` once this turn has a place, and keeps the place if it is done within `patience`.
    pub async fn during<T>(&mut self, patience: Duration, work: impl Future<Output = T>) -> T {
        if self.place.is_none() {
            self.place = Arc::clone(&self.queue.places).acquire_owned().await.ok();
        }
        let mut work = pin!(work);
        if let Ok(done) = timeout(patience, &mut work).await {
            return done;
        }
        self.step_aside();
        work.await
    }

    pub fn step_aside(&mut self) {
        self.place = None;
    }

    /// Takes this turn's place out of the queue for good, unless few are left.
    pub fn narrow_queue(self) {
        let narrower = |width| (width > 2).then(|| width - 1);
        let width = &self.queue.width;
        if let Some(place) = self.place
            && (width.fetch_update(Ordering::Relaxed, Ordering::Relaxed, narrower)).is_ok()
        {
            place.forget();
        }
    }
}

/// A pause that doubles with each failure, and is cut by up to half so that hosts fall out of step.
pub fn backoff(first: Duration, failures: u32, longest: Duration) -> Duration {
    let pause = first.saturating_mul(2_u32.saturating_pow(failures));
    pause.min(longest).mul_f32(1.0 - fastrand::f32() / 2.0)
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn more_hanging_hosts_than_places_let_the_last_one_through() {
        let queue = Queue::new(1);
        let hang = || async { queue.turn().during(Duration::ZERO, pending::<()>()).await };
        let mut turn = queue.turn();
        let first = tokio::select! {
            biased;
            () = hang() => "hung",
            () = hang() => "hung",
            done = turn.during(PATIENCE, async { "healthy" }) => done,
        };
        assert_eq!(first, "healthy");
        assert!(queue.is_full());
    }

    #[tokio::test]
    async fn a_queue_narrows_but_never_closes() {
        let queue = Queue::new(4);
        for _ in 0..9 {
            let mut turn = queue.turn();
            turn.during(PATIENCE, async {}).await;
            turn.narrow_queue();
        }
        assert_eq!(queue.places.available_permits(), 2);
    }

    #[test]
    fn pauses_stay_bounded_however_often_a_host_fails() {
        let second = Duration::from_secs(1);
        assert!((2 * second..=4 * second).contains(&backoff(second, 2, 20 * second)));
        assert!((10 * second..=20 * second).contains(&backoff(second, 9999, 20 * second)));
    }
}
