//! The receiving end of a burst, which discards the data and reports its CPU usage.

use std::io::{self, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};

use crate::agent::probe::handshake::Service;
use crate::agent::probe::socket::{self, unless_blocked};
use crate::agent::probe::traffic_meter::{CountedTraffic, TrafficMeter};
use crate::agent::syscall;
use crate::agent::thread_cpu::{CpuTimer, CpuUsage};

const REPORT_INTERVAL: Duration = Duration::from_millis(10);
const COUNT_INTERVAL: Duration = Duration::from_millis(50);
/// Takes the place of both under a load, whose many streams would cost too much CPU time otherwise.
const LOAD_INTERVAL: Duration = Duration::from_millis(200);
/// With no data for this long, the sender is gone and its reset was lost.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
/// The data that must wait before this thread is woken.
const WAKE_AFTER: i32 = 256 << 10;
/// The receive buffer to start with, so that the data flows while this thread waits for a core.
const INITIAL_BUFFER: i32 = 2 << 20;
const MAX_READ: usize = 1 << 30;

pub fn receive(meter: &TrafficMeter, stream: &TcpStream, service: Service) {
    let mut counted = CountedTraffic::default();
    let mut count_traffic =
        || syscall::tcp_info(stream).map(|info| meter.connection(&info, &mut counted));
    // The sender ends every burst with a reset, so an error is the usual end.
    let _ = meter.under_load(|| discard_all(stream, service, &mut count_traffic));
    let _ = count_traffic();
}

fn discard_all(
    mut stream: &TcpStream,
    service: Service,
    mut count_traffic: impl FnMut() -> io::Result<()>,
) -> io::Result<()> {
    let (report_interval, count_interval) = match service {
        Service::Load => (LOAD_INTERVAL, LOAD_INTERVAL),
        _ => (REPORT_INTERVAL, COUNT_INTERVAL),
    };
    // Unlike `SO_RCVBUF`, a high `SO_RCVLOWAT` grows the buffer and leaves autotuning on.
    if syscall::lowat_grows_buffer(stream)? {
        syscall::set_receive_lowat(stream, INITIAL_BUFFER)?;
        syscall::set_receive_lowat(stream, WAKE_AFTER)?;
    }
    // The first report tells the sender to start.
    stream.write_all(&[CpuUsage::default().0])?;
    let mut cpu_timer = CpuTimer::start();
    let mut last_data = Instant::now();
    while last_data.elapsed() < IDLE_TIMEOUT {
        match unless_blocked(syscall::discard(stream, MAX_READ))? {
            Some(0) => break,
            Some(_) => last_data = Instant::now(),
            None => {}
        }
        if cpu_timer.elapsed() >= report_interval {
            unless_blocked(stream.write(&[cpu_timer.cpu_usage().0]))?;
            cpu_timer = CpuTimer::start();
            count_traffic()?;
        }
        socket::wait(
            &mut [PollFd::new(stream.as_fd(), PollFlags::POLLIN)],
            count_interval,
        )?;
    }
    Ok(())
}
