//! Looks up routers' names in the background, since the system's resolver blocks and may hang.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_blocking};

/// The threads that may wait for the resolver at once.
const MAX_THREADS: usize = 32;
/// For one answer, its wait for a thread included.
const TIMEOUT: Duration = Duration::from_secs(10);
/// In bytes, as DNS limits it.
const MAX_NAME: usize = 253;

type Resolver = fn(IpAddr) -> Option<String>;
type Answer = (IpAddr, Option<String>);

pub struct ReverseDns {
    resolver: Resolver,
    timeout: Duration,
    threads: Arc<Semaphore>,
    lookups: JoinSet<Answer>,
}

impl ReverseDns {
    /// Asks getnameinfo, which also reads /etc/hosts.
    pub fn system() -> Self {
        Self::new(|address| dns_lookup::lookup_addr(&address).ok(), TIMEOUT)
    }

    fn new(resolver: Resolver, timeout: Duration) -> Self {
        Self {
            resolver,
            timeout,
            threads: Arc::new(Semaphore::new(MAX_THREADS)),
            lookups: JoinSet::new(),
        }
    }

    /// Every address gets one answer, which has no name if it timed out.
    pub fn look_up(&mut self, address: IpAddr) {
        let (resolver, threads) = (self.resolver, Arc::clone(&self.threads));
        let lookup = tokio::time::timeout(self.timeout, async move {
            let permit = threads.acquire_owned().await.ok()?;
            let name = spawn_blocking(move || {
                // A timeout can't stop the thread, so the thread holds the permit.
                let _permit = permit;
                resolver(address)
            });
            checked(&name.await.ok()??)
        });
        self.lookups
            .spawn(async move { (address, lookup.await.ok().flatten()) });
    }

    pub fn try_next(&mut self) -> Option<Answer> {
        self.lookups.try_join_next()?.ok()
    }
}

/// A name that is too long is dropped: cut short, it might be another router's.
fn checked(name: &str) -> Option<String> {
    let name = name.strip_suffix('.').unwrap_or(name);
    (1..=MAX_NAME).contains(&name.len()).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

    fn names(mut dns: ReverseDns, count: usize) -> Vec<Option<String>> {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let answers = runtime.block_on(async {
            (0..count).for_each(|_| dns.look_up(LOOPBACK));
            dns.lookups.join_all().await
        });
        runtime.shutdown_background();
        assert!(answers.iter().all(|(address, _)| *address == LOOPBACK));
        answers.into_iter().map(|(_, name)| name).collect()
    }

    #[test]
    fn more_addresses_than_threads_all_get_the_name_in_etc_hosts() {
        let names = names(ReverseDns::system(), 3 * MAX_THREADS);
        assert_eq!(names.iter().flatten().count(), 3 * MAX_THREADS);
    }

    #[test]
    fn a_resolver_that_hangs_gives_no_names_and_holds_few_threads() {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let hang = |_| {
            CALLS.fetch_add(1, Ordering::Relaxed);
            loop {
                std::thread::park();
            }
        };
        let dns = ReverseDns::new(hang, Duration::from_millis(50));
        assert_eq!(names(dns, 2000), vec![None; 2000]);
        assert!(CALLS.load(Ordering::Relaxed) <= MAX_THREADS);
    }

    #[test]
    fn a_name_loses_its_last_dot_and_has_a_bounded_length() {
        assert_eq!(checked("leaf2.hpc.test.").unwrap(), "leaf2.hpc.test");
        assert_eq!([checked("."), checked(&"x".repeat(254))], [None, None]);
    }
}
