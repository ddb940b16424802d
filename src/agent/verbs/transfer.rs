//! The two measurements. The peer's NIC answers by itself, so only the sender uses a core.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::connection::{Connected, Operation, QUEUE_DEPTH};
use super::failure;
use super::protocol::{Answer, Done};
use crate::agent::random;
use crate::agent::rdma_device::{MESSAGE_SIZE, write_traffic};
use crate::units::{Bytes, Nanos};
use crate::wire::ports::Traffic;
use crate::wire::probe::{Burst, Failure, TransferTimes};

const READS: usize = 1000;
const READ_SIZE: u32 = 8;
/// A distant peer gets fewer reads.
const READ_TIME: Duration = Duration::from_millis(10);
const MIN_READS: usize = 16;

/// A window of messages that takes this long hides the round trip, and still drains soon.
const WINDOW_TIME: Duration = Duration::from_millis(2);
/// A traffic limit may shorten a burst down to this.
const MIN_DURATION: Duration = Duration::from_millis(10);
/// A burst whose queues were empty for this share of its time shows the core's limit.
const STARVED_SHARE: f64 = 0.1;
const STALL_TIMEOUT: Duration = Duration::from_secs(5);

/// Times small RDMA reads, one at a time.
pub fn time_reads(connected: &Connected<'_>) -> Done<Vec<Nanos>> {
    let mut queues = SendQueues::new(connected, None);
    let mut time_all = || {
        // The first read also fills the NICs' caches.
        queues.read(0, READ_SIZE)?;
        let (start, mut round_trips) = (Instant::now(), Vec::new());
        while round_trips.len() < MIN_READS
            || (round_trips.len() < READS && start.elapsed() < READ_TIME)
        {
            round_trips.push(queues.read(0, READ_SIZE)?.into());
        }
        Ok(round_trips)
    };
    Done {
        result: time_all().map_err(Failure::Error),
        traffic: queues.traffic,
        load: Duration::ZERO,
    }
}

/// Writes on all queue pairs for these `times`, and then checks what has arrived.
pub fn write(connected: &Connected<'_>, times: TransferTimes, limit: Option<Bytes>) -> Done<Burst> {
    let mut queues = SendQueues::new(connected, limit);
    let seed = random();
    queues.fill(|place| pattern(seed, place));
    let start = Instant::now();
    let mut measure = || {
        let window = queues.find_window()?;
        queues.stream(window, times.warm_up)?;
        let burst = queues.stream(window, times.measured)?;
        queues.stream(window, times.tail)?;
        if burst.is_some() {
            queues.verify(seed)?;
        }
        Ok(burst)
    };
    let burst = measure().map_err(Failure::Error);
    Done {
        result: burst.and_then(|burst| burst.ok_or(Failure::OverLimit)),
        traffic: queues.traffic,
        load: start.elapsed(),
    }
}

/// Differs from word to word, and from burst to burst.
fn pattern(seed: u64, place: u64) -> u64 {
    seed.wrapping_add(place).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

struct SendQueues<'a> {
    connected: &'a Connected<'a>,
    /// By queue pair.
    outstanding: Vec<u32>,
    last_progress: Instant,
    traffic: Traffic,
    /// Of all queue pairs together.
    writes_left: u64,
}

impl<'a> SendQueues<'a> {
    fn new(connected: &'a Connected<'a>, limit: Option<Bytes>) -> Self {
        let Traffic { sent, received } = write_traffic(MESSAGE_SIZE);
        let messages = limit.map_or(u64::MAX, |limit| limit.0 / (sent + received).0);
        Self {
            connected,
            outstanding: vec![0; connected.queue_pairs()],
            last_progress: Instant::now(),
            traffic: Traffic::default(),
            // Each queue pair also reads one message back.
            writes_left: messages.saturating_sub(connected.queue_pairs() as u64),
        }
    }

    /// Doubles the messages that each queue pair has outstanding. This also warms the path up.
    fn find_window(&mut self) -> Answer<u32> {
        let mut window = 2;
        loop {
            let start = Instant::now();
            self.top_up(window)?;
            self.drain()?;
            if window == QUEUE_DEPTH || start.elapsed() >= WINDOW_TIME {
                return Ok(window);
            }
            window *= 2;
        }
    }

    /// `None` if the traffic limit ends the burst too soon.
    fn stream(&mut self, window: u32, duration: Duration) -> Answer<Option<Burst>> {
        let (start, writes_before) = (Instant::now(), self.writes_left);
        let mut starved = Duration::ZERO;
        while start.elapsed() < duration && self.writes_left > 0 {
            let since = Instant::now();
            self.top_up(window)?;
            if self.collect()? == 0 {
                thread::yield_now();
                self.collect()?;
            }
            if self.is_drained() {
                starved += since.elapsed();
            }
        }
        self.drain()?;
        let took = start.elapsed();
        let bytes = Bytes((writes_before - self.writes_left) * u64::from(MESSAGE_SIZE));
        Ok(
            (took >= MIN_DURATION.min(duration) && bytes.0 > 0).then(|| Burst {
                rate: bytes.per(took),
                streams: self.outstanding.len() as u8,
                cpu_bound: starved > took.mul_f64(STARVED_SHARE),
                ..Burst::default()
            }),
        )
    }

    /// Reads the peer's slots back over zeros.
    fn verify(&mut self, seed: u64) -> Answer<()> {
        self.fill(|_| 0);
        for queue_pair in 0..self.outstanding.len() {
            self.read(queue_pair, MESSAGE_SIZE)?;
        }
        let is_intact =
            (self.words()).all(|(place, word)| word.load(Relaxed) == pattern(seed, place));
        is_intact.then_some(()).ok_or(failure::CORRUPTED.to_owned())
    }

    fn fill(&self, value: impl Fn(u64) -> u64) {
        for (place, word) in self.words() {
            word.store(value(place), Relaxed);
        }
    }

    fn words(&self) -> impl Iterator<Item = (u64, &AtomicU64)> {
        let queue_pairs = 0..self.outstanding.len();
        (0..).zip(queue_pairs.flat_map(|queue_pair| self.connected.words(queue_pair)))
    }

    /// Returns how long the read took.
    fn read(&mut self, queue_pair: usize, length: u32) -> Answer<Duration> {
        self.traffic = self.traffic + write_traffic(length).reversed();
        self.outstanding[queue_pair] += 1;
        let start = Instant::now();
        self.connected.post(queue_pair, Operation::Read, length)?;
        self.drain()?;
        Ok(self.last_progress - start)
    }

    fn top_up(&mut self, window: u32) -> Answer<()> {
        for (queue_pair, outstanding) in self.outstanding.iter_mut().enumerate() {
            while *outstanding < window && self.writes_left > 0 {
                (self.connected).post(queue_pair, Operation::Write, MESSAGE_SIZE)?;
                *outstanding += 1;
                self.writes_left -= 1;
                self.traffic = self.traffic + write_traffic(MESSAGE_SIZE);
            }
        }
        Ok(())
    }

    /// Takes the completions that are waiting, and counts them.
    fn collect(&mut self) -> Answer<u32> {
        let mut count = 0;
        while !self.is_drained()
            && let Some(queue_pair) = self.connected.poll()?
        {
            self.outstanding[queue_pair] -= 1;
            count += 1;
        }
        if count > 0 {
            self.last_progress = Instant::now();
        } else if self.last_progress.elapsed() > STALL_TIMEOUT {
            return Err(failure::STALLED.to_owned());
        }
        Ok(count)
    }

    fn drain(&mut self) -> Answer<()> {
        while !self.is_drained() {
            self.collect()?;
        }
        Ok(())
    }

    fn is_drained(&self) -> bool {
        self.outstanding.iter().all(|&count| count == 0)
    }
}
