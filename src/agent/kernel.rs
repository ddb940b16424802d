//! The kernel interfaces that have no safe wrapper. All of fabtop's `unsafe` is here.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{getpid, getppid};

/// Has the kernel kill the command when the *thread* that spawns it ends, even by SIGKILL.
pub fn tie_to_thread(command: &mut Command) -> &mut Command {
    let parent = getpid();
    let tie = move || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        // The parent may have died before the request took effect.
        if getppid() == parent {
            Ok(())
        } else {
            Err(io::ErrorKind::Interrupted.into())
        }
    };
    // SAFETY: between fork and exec the closure makes two async-signal-safe system calls, and
    // neither allocates nor locks.
    unsafe { command.pre_exec(tie) }
}
