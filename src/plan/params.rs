//! The parameters of a job's probe: packet counts, pace, streams and timeout.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::eligibility::Endpoints;
use super::job::{Job, Purpose, Subject};
use super::streams::{Reach, StreamCounts};
use crate::model::{Cluster, Metric, Transport};
use crate::units::{BitsPerSec, Bytes};
use crate::wire::probe::{
    Failure, MAX_HOPS, MAX_PING_SIZE, Measurement, Method, Outcome, Probe, Route, Streams,
    TrainParams, WriteParams,
};

/// Each host receives about this many packets in the first sweep, enough to show a loss of 1%.
const FIRST_SWEEP_PACKETS_PER_HOST: usize = 1200;
const ROUTINE_PACKETS: u16 = 32;
/// Few, since a continuous run sends them all the time.
const ROUTINE_LONG_PINGS: u16 = 4;
/// Enough to distinguish a loss of 1% from none, in both directions.
pub const RETEST_PACKETS: u16 = 2000;

/// The pace of full-size packets, as a share of the pair's measured rate. Before any burst it is a
/// small share of the line rate, since a policer may allow far less than that.
const SHARE_OF_MEASURED: f64 = 0.25;
const SHARE_OF_LINE: f64 = 0.02;
const SLOWEST_PACE: BitsPerSec = BitsPerSec::from_mbps(10);
/// Thorough trains run concurrently, and may share an uplink.
const FASTEST_THOROUGH_PACE: BitsPerSec = BitsPerSec::from_mbps(100);

/// How long an RDMA burst writes. It needs no ramp-up.
const WRITE: Duration = Duration::from_millis(30);
/// Long beside the differences in the rails' set-up times.
const SIDE_BY_SIDE_WRITE: Duration = Duration::from_millis(250);

const TIMEOUT: Duration = Duration::from_millis(400);
/// For a receiver that didn't answer last time, since all its peers wait for it in turn.
const SHORT_TIMEOUT: Duration = Duration::from_millis(120);
const RECENT_PROBES: u8 = 8;
/// Longer than TCP's first SYN retransmission, and than a short outage.
const LONG_TIMEOUT: Duration = Duration::from_millis(1200);

/// A switch answers a trace from its CPU. Once traces have shown how soon, less is waited for a
/// silent hop, of which each trace into a black hole has several.
const HOP_TIMEOUT: RangeInclusive<Duration> =
    Duration::from_millis(20)..=Duration::from_millis(100);
const HOP_TIMEOUT_IN_TRACES: u32 = 4;

/// Sizes probes by what earlier ones have shown.
#[derive(Debug)]
pub struct ProbeParams {
    first_sweep_packets: u16,
    history: Vec<HostHistory>,
    /// By rail.
    streams: Vec<StreamCounts>,
    /// A moving average, of the traces that every hop answered.
    trace_time: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default)]
struct HostHistory {
    /// How many probes to the host have been answered since one was not.
    answered_since_blocked: Option<u8>,
    /// A burst from or to the host has had retransmissions.
    has_retransmitted: bool,
}

impl ProbeParams {
    pub fn new(hosts: usize, first_sweep_partners: usize) -> Self {
        let packets = FIRST_SWEEP_PACKETS_PER_HOST / first_sweep_partners.max(2);
        Self {
            first_sweep_packets: (packets as u16).max(ROUTINE_PACKETS),
            streams: Vec::new(),
            trace_time: None,
            history: vec![HostHistory::default(); hosts],
        }
    }

    /// An upper bound on the traffic of the job's train.
    pub fn train_traffic(&self, cluster: &Cluster, job: Job, endpoints: &Endpoints<'_>) -> Bytes {
        /// The headers of a packet and of its answer, and a small ping's payload.
        const OVERHEAD: u64 = 200;
        const MTU_SEARCH: u64 = 20_000;
        let train = self.train(cluster, job, endpoints);
        let size = train.mtu.unwrap_or(u32::MAX).min(MAX_PING_SIZE.into());
        let long = u64::from(train.long_pings + train.segments);
        Bytes((u64::from(train.pings) + long) * OVERHEAD + long * u64::from(size) + MTU_SEARCH)
    }

    /// `None` if an RDMA device that the probe needs has gone, or can't repeat a flow.
    pub fn probe(
        &self,
        cluster: &Cluster,
        job: Job,
        endpoints: &Endpoints<'_>,
        limit: Option<Bytes>,
    ) -> Option<Probe> {
        let transport = match (job.subject, job.metric) {
            // Only UDP counts the packets that a flow loses.
            (Subject::Flow, Metric::Latency) => Transport::Tcp,
            _ => cluster[job.rail].layout.transport,
        };
        let method = match (transport, job.metric) {
            _ if let Purpose::Trace(params) = job.purpose => Method::Trace(params),
            (Transport::Tcp, Metric::Latency) => Method::Train(self.train(cluster, job, endpoints)),
            (Transport::Tcp, Metric::Bandwidth) => Method::Burst(self.streams(cluster, job)),
            (Transport::Rdma, Metric::Latency) => {
                let ends = cluster.rdma(job.rail, job.pair)?;
                let have_addresses = ends.local.address.is_some() && ends.remote.address.is_some();
                let train = have_addresses.then(|| self.train(cluster, job, endpoints));
                Method::RdmaLatency(ends, train)
            }
            (Transport::Rdma, Metric::Bandwidth) => {
                let ends = cluster.rdma(job.rail, job.pair)?;
                let params = WriteParams {
                    duration: match job.subject {
                        Subject::Hosts => SIDE_BY_SIDE_WRITE,
                        Subject::Pair | Subject::Flow => WRITE,
                    },
                    is_one_flow: job.subject == Subject::Flow,
                };
                if params.is_one_flow && !ends.repeats_flows() {
                    return None;
                }
                Method::RdmaBandwidth(ends, params)
            }
        };
        Some(Probe {
            route: Route {
                source: endpoints.source.clone(),
                target: endpoints.target,
            },
            source_port: job.source_port,
            timeout: self.timeout(cluster, job),
            method,
            limit,
        })
    }

    pub fn learn(&mut self, cluster: &Cluster, job: Job, outcome: &Outcome, took: Duration) {
        if matches!(&outcome.result, Ok(Measurement::Path(path)) if path.arrived && path.hops.iter().skip(1).all(Option::is_some))
        {
            self.trace_time = Some(self.trace_time.map_or(took, |usual| (usual * 7 + took) / 8));
        }
        if job.subject != Subject::Pair {
            return;
        }
        let receiver = &mut self.history[job.pair.to.index()];
        receiver.answered_since_blocked = match outcome.result {
            Err(Failure::Blocked(_)) => Some(0),
            _ => receiver
                .answered_since_blocked
                .map(|count| count.saturating_add(1)),
        };
        if let Ok(Measurement::Burst(burst)) = &outcome.result {
            let (rails, hosts) = (cluster.rails().len(), cluster.hosts().len());
            self.streams.resize_with(rails, || StreamCounts::new(hosts));
            self.streams[job.rail.index()].learn(job.pair, reach(cluster, job), burst);
            for host in job.pair.hosts() {
                let history = &mut self.history[host.index()];
                history.has_retransmitted |= burst.retransmitted.is_some_and(|share| share.0 > 0.0);
            }
        }
    }

    fn train(&self, cluster: &Cluster, job: Job, endpoints: &Endpoints<'_>) -> TrainParams {
        let (pings, long_pings) = match job.purpose {
            Purpose::FirstSweep | Purpose::CableSweep => {
                (self.first_sweep_packets, self.first_sweep_packets / 2)
            }
            Purpose::Routine
            | Purpose::LimitedLoad { .. }
            | Purpose::SideBySide
            | Purpose::LastRetest => (ROUTINE_PACKETS, ROUTINE_LONG_PINGS),
            Purpose::Trace(_) => (MAX_HOPS.into(), 0),
            Purpose::Recheck | Purpose::Retest => (RETEST_PACKETS, RETEST_PACKETS / 2),
        };
        let is_thorough = matches!(job.purpose, Purpose::Recheck | Purpose::Retest);
        // Between agents on one machine no frame is ever sent.
        let crosses_a_link = endpoints.source.address != endpoints.target.ip();
        let long_pings = if crosses_a_link { long_pings } else { 0 };
        let tests_tcp = is_thorough
            && job.subject == Subject::Pair
            && self.either_host(job, |history| history.has_retransmitted);
        TrainParams {
            pings,
            mtu: endpoints.mtu,
            long_pings,
            segments: if tests_tcp { long_pings } else { 0 },
            pace: if is_thorough {
                thorough_pace(cluster, job)
            } else {
                let line_rate = cluster.class(job.rail, job.pair).unwrap_or_default();
                SLOWEST_PACE.max(line_rate * SHARE_OF_LINE)
            },
        }
    }

    fn either_host(&self, job: Job, has: impl Fn(&HostHistory) -> bool) -> bool {
        (job.pair.hosts().iter()).any(|host| has(&self.history[host.index()]))
    }

    fn streams(&self, cluster: &Cluster, job: Job) -> Streams {
        if job.subject == Subject::Flow {
            return Streams::One;
        }
        match (job.purpose, reach(cluster, job)) {
            (Purpose::Retest, Reach::Routed) => Streams::Spread,
            (Purpose::Retest, Reach::SameSubnet) => Streams::Search,
            (_, reach) => (self.streams.get(job.rail.index()))
                .map_or(Streams::Search, |counts| counts.of(job.pair, reach)),
        }
    }

    fn timeout(&self, cluster: &Cluster, job: Job) -> Duration {
        // A train that outlasts an outage of a working path measures the outage's length.
        let has_worked = || {
            let cell = cluster[job.rail].matrix.get(job.pair);
            cell.is_some_and(|cell| cell.latency.measured().is_some())
        };
        // Behind a dead uplink only some flows are blocked, but of all the leaf's hosts.
        let is_likely_blocked = || match self.history[job.pair.to.index()].answered_since_blocked {
            Some(0) => true,
            Some(1..=RECENT_PROBES) => {
                job.purpose == Purpose::FirstSweep && reach(cluster, job) == Reach::Routed
            }
            _ => false,
        };
        match (job.purpose, job.metric) {
            (Purpose::Trace(params), _) => {
                let (&shortest, &longest) = (HOP_TIMEOUT.start(), HOP_TIMEOUT.end());
                let usual = self.trace_time.filter(|_| params.skips_first_hop);
                usual.map_or(longest, |usual| {
                    (usual * HOP_TIMEOUT_IN_TRACES).clamp(shortest, longest)
                })
            }
            (Purpose::Retest | Purpose::LastRetest, _) => LONG_TIMEOUT,
            _ if job.subject == Subject::Flow => TIMEOUT,
            _ if is_likely_blocked() => SHORT_TIMEOUT,
            (Purpose::FirstSweep, _) | (_, Metric::Bandwidth) => TIMEOUT,
            _ if has_worked() => LONG_TIMEOUT,
            _ => TIMEOUT,
        }
    }
}

fn reach(cluster: &Cluster, job: Job) -> Reach {
    match cluster[job.rail].layout.ends(job.pair) {
        Some((near, far)) if near.subnet != far.subnet => Reach::Routed,
        _ => Reach::SameSubnet,
    }
}

/// Loss in a thorough train is a finding, so with no measured rate the pace is the slowest.
fn thorough_pace(cluster: &Cluster, job: Job) -> BitsPerSec {
    if cluster.busy_ends(job.pair).next().is_some() {
        return SLOWEST_PACE;
    }
    let cell = cluster[job.rail].matrix.get(job.pair);
    let own = cell.and_then(|cell| Some(cell.bandwidth.measured()?.rate()));
    let rate = own.or_else(|| cluster.typical_rate(job.rail, job.pair));
    (rate.unwrap_or_default() * SHARE_OF_MEASURED).clamp(SLOWEST_PACE, FASTEST_THOROUGH_PACE)
}
