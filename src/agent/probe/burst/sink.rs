//! The receiving end of a burst. It throws the data away, and reports how hard that is.

use std::io::{self, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};

use super::effort::{Effort, Stopwatch};
use crate::agent::kernel;
use crate::agent::probe::meter::{Carried, Meter};
use crate::agent::probe::socket::{self, unless_idle};

const REPORT_EVERY: Duration = Duration::from_millis(10);
const BOOK_EVERY: Duration = Duration::from_millis(50);
/// After this silence the sender is gone, and its reset was lost.
const SILENCE: Duration = Duration::from_secs(3);
/// The data that must wait before this thread is woken.
const BATCH: i32 = 256 << 10;
/// The receive buffer to start with, so that the data flows while this thread waits for a core.
const ROOM: i32 = 2 << 20;
const EVERYTHING: usize = 1 << 30;

pub fn sink(meter: &Meter, stream: &TcpStream) {
    let mut booked = Carried::default();
    let mut book = || kernel::tcp_info(stream).map(|info| meter.connection(&info, &mut booked));
    // The sender ends every burst with a reset, so an error is the usual end.
    let _ = meter.loading(|| swallow(stream, &mut book));
    let _ = book();
}

fn swallow(mut stream: &TcpStream, mut book: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    // Unlike a fixed buffer size, a high mark grows the buffer and leaves it free to grow further.
    if kernel::grows_buffer_to_mark(stream)? {
        kernel::wake_after(stream, ROOM)?;
        kernel::wake_after(stream, BATCH)?;
    }
    // The first report tells the sender to start.
    stream.write_all(&[Effort::default().0])?;
    let mut stopwatch = Stopwatch::start();
    let mut last_data = Instant::now();
    while last_data.elapsed() < SILENCE {
        match unless_idle(kernel::discard(stream, EVERYTHING))? {
            Some(0) => break,
            Some(_) => last_data = Instant::now(),
            None => {}
        }
        if stopwatch.elapsed() >= REPORT_EVERY {
            unless_idle(stream.write(&[stopwatch.effort().0]))?;
            stopwatch = Stopwatch::start();
            book()?;
        }
        socket::wait(
            &mut [PollFd::new(stream.as_fd(), PollFlags::POLLIN)],
            BOOK_EVERY,
        )?;
    }
    Ok(())
}
