//! The user's terminal: set up for the screen, and restored on every exit.
//!
//! Reading and writing each have a thread, since either can hang for good: a write when the
//! connection stalls, and crossterm's read when the terminal is gone. Nobody waits for them.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{panic, thread};

use color_eyre::eyre::{WrapErr, eyre};
use color_eyre::{Result, Section};
use crossterm::event::{self, DisableMouseCapture, EnableMouseCapture, Event, MouseEventKind};
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, style};
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;

/// A process has one terminal, and the panic hook has to reach it.
static TAKEN: AtomicBool = AtomicBool::new(false);

/// How long the last bytes may take to reach a stalled terminal.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Refuses to go on where there is no screen to draw on.
pub fn require(instead: &'static str) -> Result<()> {
    let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    if dumb || !io::stdout().is_terminal() {
        return Err(eyre!(
            "the screen needs a terminal, and the output is not one"
        ))
        .suggestion(instead);
    }
    Ok(())
}

pub struct Terminal {
    frames: ratatui::Terminal<CrosstermBackend<QueuedOutput>>,
    unwritten: Arc<AtomicUsize>,
    pub events: tokio::sync::mpsc::Receiver<Event>,
}

impl Terminal {
    pub fn take() -> Result<Self> {
        let (output, unwritten) = QueuedOutput::open();
        let (sender, events) = tokio::sync::mpsc::channel(256);
        let mut this = Self {
            frames: ratatui::Terminal::new(CrosstermBackend::new(output))?,
            unwritten,
            events,
        };
        let report_panic = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            restore();
            report_panic(panic);
        }));
        terminal::enable_raw_mode().wrap_err("can't read keys from the terminal")?;
        TAKEN.store(true, Ordering::SeqCst);
        let clear = terminal::Clear(terminal::ClearType::All);
        execute!(
            this.frames.backend_mut(),
            EnterAlternateScreen,
            clear,
            EnableMouseCapture
        )?;
        thread::spawn(move || read_events(&sender));
        Ok(this)
    }

    /// Skips the frame while the terminal is still taking the last, as over a slow line.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        if self.unwritten.load(Ordering::SeqCst) == 0 {
            self.frames.draw(|frame| draw(frame.buffer_mut()))?;
        }
        Ok(())
    }

    /// A terminal that has hung up stops being one, whether or not SIGHUP says so.
    pub fn is_gone(&self) -> bool {
        !io::stdout().is_terminal()
    }

    /// Whether a panic on another thread has restored the terminal.
    pub fn is_restored(&self) -> bool {
        !TAKEN.load(Ordering::SeqCst)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    if !TAKEN.swap(false, Ordering::SeqCst) {
        return;
    }
    // Errors mean that the terminal is gone, and then there is nothing to put right.
    let (done, finished) = mpsc::channel();
    thread::spawn(move || {
        let mut out = io::stdout().lock();
        _ = done.send(execute!(
            out,
            DisableMouseCapture,
            style::ResetColor,
            LeaveAlternateScreen,
            cursor::Show
        ));
    });
    _ = finished.recv_timeout(FLUSH_TIMEOUT);
    _ = terminal::disable_raw_mode();
}

fn read_events(sender: &tokio::sync::mpsc::Sender<Event>) -> io::Result<()> {
    while !sender.is_closed() {
        if event::poll(Duration::from_millis(100))? {
            match event::read()? {
                Event::Mouse(mouse) if mouse.kind == MouseEventKind::Moved => {}
                event => _ = sender.blocking_send(event),
            }
        }
    }
    Ok(())
}

/// Gathers output, and on each flush hands it to the thread that writes.
struct QueuedOutput {
    buffered: Vec<u8>,
    sender: mpsc::Sender<Vec<u8>>,
    unwritten: Arc<AtomicUsize>,
}

impl QueuedOutput {
    /// Also gives the count of bytes that are still to be written.
    fn open() -> (Self, Arc<AtomicUsize>) {
        let (sender, receiver) = mpsc::channel::<Vec<u8>>();
        let unwritten = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&unwritten);
        thread::spawn(move || {
            for bytes in receiver {
                let mut out = io::stdout().lock();
                // Checked under the lock, so that no frame lands on the user's shell.
                if TAKEN.load(Ordering::SeqCst) {
                    _ = out.write_all(&bytes).and_then(|()| out.flush());
                }
                count.fetch_sub(bytes.len(), Ordering::SeqCst);
            }
        });
        let output = Self {
            buffered: Vec::new(),
            sender,
            unwritten: Arc::clone(&unwritten),
        };
        (output, unwritten)
    }
}

impl Write for QueuedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffered.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.unwritten
            .fetch_add(self.buffered.len(), Ordering::SeqCst);
        self.sender
            .send(std::mem::take(&mut self.buffered))
            .map_err(io::Error::other)
    }
}
