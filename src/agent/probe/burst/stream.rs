//! One TCP connection of a burst, at the sending end, and its zero-copy payload.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::sendfile::sendfile;
use socket2::SockRef;

use crate::agent::probe::handshake::Service;
use crate::agent::probe::socket::{self, unless_blocked};
use crate::agent::probe::source_port::FlowPort;
use crate::agent::probe::traffic_meter::{CountedTraffic, TrafficMeter};
use crate::agent::probe::{LIVE_PEER_TIMEOUT, connect};
use crate::agent::thread_cpu::CpuUsage;
use crate::agent::{AgentContext, syscall};
use crate::units::median;
use crate::wire::probe::{Probe, Route};

/// With segmentation offload, up to this much is sent and acknowledged at once. On a slow link,
/// delivery then rises in steps too coarse to read a rate from.
const GSO_SIZE: usize = 64 << 10;
/// So early data is written in `MSG_EOR` records, each this fraction of all data before it.
const RECORD_DIVISOR: usize = 96;

const LENGTH: usize = 1 << 20;
static PAGE: [u8; 4096] = [0; _];

pub struct BurstStream {
    socket: TcpStream,
    counted: Mutex<CountedTraffic>,
}

/// The kernel's view of a stream.
#[derive(Clone, Copy)]
pub struct TcpStatus {
    info: libc::tcp_info,
}

impl TcpStatus {
    pub fn segment(&self) -> u64 {
        self.info.tcpi_snd_mss.into()
    }

    /// What has arrived, counting what waits behind a lost segment.
    pub fn delivered(&self) -> u64 {
        self.info.tcpi_bytes_acked + u64::from(self.info.tcpi_sacked) * self.segment()
    }

    /// None of the stream's data is in flight, but for a segment whose ACK may be delayed.
    pub fn path_is_idle(&self) -> bool {
        self.info.tcpi_unacked <= 1
    }

    /// Retransmissions, less those that the peer reported as duplicates: a late or reordered
    /// segment is sent again too.
    pub fn lost_segments(&self) -> u32 {
        (self.info.tcpi_total_retrans).saturating_sub(self.info.tcpi_dsack_dups)
    }

    pub fn sent_segments(&self) -> u32 {
        self.info.tcpi_segs_out
    }

    pub fn round_trip(&self) -> Duration {
        Duration::from_micros(self.info.tcpi_min_rtt.into())
    }
}

impl BurstStream {
    /// Connects, and waits until the peer is ready to receive.
    pub fn open(
        context: &AgentContext,
        route: &Route,
        flow: Option<&FlowPort>,
        timeout: Duration,
    ) -> io::Result<Self> {
        let stream = connect::open(context, route, flow, Service::Burst, timeout)?;
        Self::await_receiver(stream, timeout)
    }

    /// The same for a new flow whose receiver reports seldom.
    pub fn open_for_load(context: &AgentContext, probe: &Probe) -> io::Result<Self> {
        let stream = connect::open(context, &probe.route, None, Service::Load, probe.timeout)?;
        Self::await_receiver(stream, probe.timeout)
    }

    fn await_receiver(mut stream: TcpStream, timeout: Duration) -> io::Result<Self> {
        // Closing then resets the connection, and nothing that is left is sent.
        SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
        stream.set_read_timeout(Some(timeout.max(LIVE_PEER_TIMEOUT)))?;
        unless_blocked(stream.read_exact(&mut [0]))?.ok_or_else(|| {
            io::Error::other("TCP connects, but the peer's agent does not answer")
        })?;
        stream.set_nonblocking(true)?;
        Ok(Self {
            socket: stream,
            counted: Mutex::default(),
        })
    }

    pub fn source_port(&self) -> io::Result<u16> {
        Ok(self.socket.local_addr()?.port())
    }

    pub fn status(&self) -> io::Result<TcpStatus> {
        Ok(TcpStatus {
            info: syscall::tcp_info(&self.socket)?,
        })
    }

    /// The status, after counting the traffic that it shows.
    pub fn count_traffic(&self, meter: &TrafficMeter) -> io::Result<TcpStatus> {
        let status = self.status()?;
        let mut counted = self.counted.lock().unwrap_or_else(PoisonError::into_inner);
        meter.connection(&status.info, &mut counted);
        Ok(status)
    }

    /// Writes up to `most` bytes, after the `written` of this transfer. `None` if the buffer is
    /// full.
    pub fn write(
        &self,
        zeros: ZeroFile,
        written: u64,
        most: u64,
        segment: u64,
    ) -> io::Result<Option<u64>> {
        // Whole pairs of segments, since the peer acknowledges a pair at once.
        let pair = 2 * segment.max(1) as usize;
        let record = (written as usize / RECORD_DIVISOR / pair).max(1) * pair;
        if record < GSO_SIZE {
            return self.write_record(record);
        }
        self.write_zeros(zeros, most)
    }

    /// Writes up to `most` bytes in one piece. `None` if the buffer is full.
    pub fn write_zeros(&self, zeros: ZeroFile, most: u64) -> io::Result<Option<u64>> {
        let count = zeros.send(&self.socket, most as usize);
        Ok(unless_blocked(count)?.map(|count| count as u64))
    }

    /// Writes data that the kernel merges with no other. `None` if the buffer is full.
    pub fn write_record(&self, length: usize) -> io::Result<Option<u64>> {
        let count = SockRef::from(&self.socket).send_with_flags(&vec![0; length], libc::MSG_EOR);
        Ok(unless_blocked(count)?.map(|count| count as u64))
    }

    /// Sleeps, unless the connection fails.
    pub fn pause(&self, span: Duration) -> io::Result<()> {
        self.wait(PollFlags::empty(), span)
    }

    pub fn wait_writable(&self, longest: Duration) -> io::Result<()> {
        self.wait(PollFlags::POLLOUT, longest)
    }

    fn wait(&self, events: PollFlags, longest: Duration) -> io::Result<()> {
        socket::wait(&mut [PollFd::new(self.socket.as_fd(), events)], longest)?;
        self.socket.take_error()?.map_or(Ok(()), Err)
    }

    /// The median of the receiver's reports since the last call. An idle receiver sends none.
    pub fn receiver_cpu_usage(&self) -> io::Result<CpuUsage> {
        let mut buffer = [0; 256];
        let count = unless_blocked((&self.socket).read(&mut buffer))?.unwrap_or(0);
        let reports = buffer[..count].iter().copied().map(CpuUsage);
        Ok(median(reports).unwrap_or_default())
    }
}

/// A memfd of zeros, which `sendfile` passes to the NIC without copying.
#[derive(Clone, Copy)]
pub struct ZeroFile(&'static File);

impl ZeroFile {
    pub fn new() -> io::Result<Self> {
        static SHARED: OnceLock<File> = OnceLock::new();
        if let Some(file) = SHARED.get() {
            return Ok(Self(file));
        }
        let mut file = File::from(memfd_create("zeros", MFdFlags::MFD_CLOEXEC)?);
        (0..LENGTH / PAGE.len()).try_for_each(|_| file.write_all(&PAGE))?;
        Ok(Self(SHARED.get_or_init(|| file)))
    }

    /// Like `write`: sends up to `most` bytes, and returns how many.
    pub fn send(self, stream: &TcpStream, most: usize) -> io::Result<usize> {
        Ok(sendfile(stream, self.0, Some(&mut 0), most.min(LENGTH))?)
    }
}
