//! The system calls that have no safe wrapper. The only other `unsafe` is that of `verbs`.
#![allow(unsafe_code)]

use std::net::{IpAddr, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, ptr};

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::unistd::{getpid, getppid};

/// Has the kernel kill the command when the *thread* that spawns it ends, even by SIGKILL.
pub fn kill_with_thread(command: &mut Command) -> &mut Command {
    let parent = getpid();
    let request_kill = move || {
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
    unsafe { command.pre_exec(request_kill) }
}

/// The next descriptor that is passed over a Unix socket; `None` once the peer has closed.
pub fn receive_descriptor(socket: impl AsRawFd) -> io::Result<Option<OwnedFd>> {
    let (mut byte, mut control) = ([0], nix::cmsg_space!(RawFd));
    let mut data = [io::IoSliceMut::new(&mut byte)];
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut data, Some(&mut control), flags)?;
    Ok(message.cmsgs()?.find_map(|passed| match passed {
        // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
        ControlMessageOwned::ScmRights(all) => Some(unsafe { OwnedFd::from_raw_fd(*all.first()?) }),
        _ => None,
    }))
}

/// `TCP_INFO`. Fields that an old kernel lacks are zero.
pub fn tcp_info(stream: &TcpStream) -> io::Result<libc::tcp_info> {
    tcp_info_and_length(stream).map(|(info, _)| info)
}

/// Whether [`set_receive_lowat`] also grows the receive buffer to fit. Linux does so from 4.18 on,
/// the release that also added `tcpi_delivered`.
pub fn lowat_grows_buffer(stream: &TcpStream) -> io::Result<bool> {
    let (_, length) = tcp_info_and_length(stream)?;
    Ok(length > std::mem::offset_of!(libc::tcp_info, tcpi_delivered))
}

fn tcp_info_and_length(stream: &TcpStream) -> io::Result<(libc::tcp_info, usize)> {
    // SAFETY: the struct holds only integers, for which zero is a value.
    let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
    let mut length = size_of_val(&info) as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes, which is the size of `info`.
    Errno::result(unsafe {
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            (&raw mut info).cast(),
            &raw mut length,
        )
    })?;
    Ok((info, length as usize))
}

/// Reads up to `most` bytes without copying them anywhere. Zero means that the peer has closed.
pub fn discard(stream: &TcpStream, most: usize) -> io::Result<usize> {
    // SAFETY: with MSG_TRUNC, TCP never writes to the buffer; any other socket would fail on null.
    let count = unsafe { libc::recv(stream.as_raw_fd(), ptr::null_mut(), most, libc::MSG_TRUNC) };
    Ok(Errno::result(count)?.unsigned_abs())
}

/// Sets the DF bit, and ignores the path MTU that the kernel has cached.
pub fn set_dont_fragment(socket: &impl AsRawFd, address: IpAddr) -> io::Result<()> {
    let (level, name, mode) = match address {
        IpAddr::V4(_) => (
            libc::IPPROTO_IP,
            libc::IP_MTU_DISCOVER,
            libc::IP_PMTUDISC_PROBE,
        ),
        IpAddr::V6(_) => (
            libc::IPPROTO_IPV6,
            libc::IPV6_MTU_DISCOVER,
            libc::IPV6_PMTUDISC_PROBE,
        ),
    };
    set_option(socket, level, name, mode)
}

/// Makes a socket's path depend on its addresses and ports alone. Linux gives each socket a random
/// hash, and a new one after a TCP timeout. The IPv6 flow label, which switches hash, comes from it.
pub fn keep_path(socket: &impl AsRawFd, address: IpAddr) {
    // Linux has `SO_TXREHASH` from 5.18 on, and a sandbox may have neither option. Probes work
    // without them.
    let _ = set_option(socket, libc::SOL_SOCKET, libc::SO_TXREHASH, 0);
    if address.is_ipv6() {
        let _ = set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_AUTOFLOWLABEL, 0);
    }
}

/// The MTU of an interface in this process's network namespace.
pub fn mtu(interface: &str) -> io::Result<u32> {
    let (socket, mut request) = (UnixDatagram::unbound()?, interface_request(interface));
    // SAFETY: the kernel reads and writes one `ifreq`, in whose union it leaves the MTU.
    unsafe {
        Errno::result(libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCGIFMTU as libc::Ioctl,
            &raw mut request,
        ))?;
        Ok(request.ifr_ifru.ifru_mtu.cast_unsigned())
    }
}

/// Room for the answer to any [`EthtoolQuery`].
const ETHTOOL_WORDS: usize = 49;

/// Commands of `linux/ethtool.h` that any user may give, and whose answer has a fixed size.
#[derive(Clone, Copy)]
pub enum EthtoolQuery {
    DriverInfo = 0x03,
    Rings = 0x10,
    Pause = 0x12,
    RxChecksum = 0x14,
    TxChecksum = 0x16,
    ScatterGather = 0x18,
    Tso = 0x1e,
    Gso = 0x23,
    Flags = 0x25,
    Gro = 0x2b,
    Fec = 0x50,
}

/// The query's struct as 32-bit words, of which the first is the command.
pub fn ethtool(interface: &str, query: EthtoolQuery) -> io::Result<[u32; ETHTOOL_WORDS]> {
    let (socket, mut request) = (UnixDatagram::unbound()?, interface_request(interface));
    let mut words = [0; ETHTOOL_WORDS];
    words[0] = query as u32;
    request.ifr_ifru.ifru_data = words.as_mut_ptr().cast();
    // SAFETY: the kernel writes one struct to `words`, which fits the largest: `ethtool_drvinfo`.
    Errno::result(unsafe {
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCETHTOOL as libc::Ioctl,
            &raw mut request,
        )
    })?;
    Ok(words)
}

fn interface_request(interface: &str) -> libc::ifreq {
    // SAFETY: the struct holds only integers and a raw pointer, for which zero is a value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    let name = interface.bytes().take(libc::IFNAMSIZ - 1);
    for (slot, byte) in request.ifr_name.iter_mut().zip(name) {
        *slot = byte as libc::c_char;
    }
    request
}

/// `SO_RCVLOWAT`: `poll` reports the stream readable only once this many bytes wait.
pub fn set_receive_lowat(stream: &TcpStream, bytes: i32) -> io::Result<()> {
    set_option(stream, libc::SOL_SOCKET, libc::SO_RCVLOWAT, bytes)
}

fn set_option(socket: &impl AsRawFd, level: i32, name: i32, value: i32) -> io::Result<()> {
    let length = size_of_val(&value) as libc::socklen_t;
    // SAFETY: the kernel reads `length` bytes, which is the size of `value`.
    Errno::result(unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            level,
            name,
            (&raw const value).cast(),
            length,
        )
    })?;
    Ok(())
}
