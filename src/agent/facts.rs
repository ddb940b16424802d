//! Collects the host's facts: name, CPU, memory and the address that the head reaches.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use nix::sys::utsname::{UtsName, uname};

use super::{subprocess, sysfs};
use crate::units::Bytes;
use crate::wire::facts::{HostFacts, MachineId};

/// The host's facts wait for perftest's version, which normally takes milliseconds.
const PERFTEST_TIMEOUT: Duration = Duration::from_millis(500);
const DISCARD_PORT: u16 = 9;

/// Every fact but the ports and the tools for RDMA, which the port monitor adds.
pub fn of_host(root: &Path) -> HostFacts {
    let system = uname().ok();
    let name = |part: fn(&UtsName) -> &OsStr| {
        let name = system.as_ref().map(part).unwrap_or_default();
        name.to_string_lossy().into_owned()
    };
    let cpuinfo = sysfs::text(root.join("proc/cpuinfo")).unwrap_or_default();
    let cpus = cpuinfo.lines().filter(|line| line.starts_with("processor"));
    HostFacts {
        hostname: name(UtsName::nodename),
        machine: machine_id(root),
        arch: name(UtsName::machine),
        kernel: name(UtsName::release),
        cpu_model: cpu_model(&cpuinfo),
        cpus: cpus.count() as u32,
        memory: memory(root),
        login_address: address_towards_head(),
        has_lldpctl: subprocess::find("lldpctl").is_some(),
        has_ibnetdiscover: subprocess::find("ibnetdiscover").is_some(),
        ..HostFacts::default()
    }
}

/// The boot id and the network namespace, since containers share a kernel.
pub fn machine_id(root: &Path) -> Option<MachineId> {
    let boot = sysfs::text(root.join("proc/sys/kernel/random/boot_id"))?;
    let namespace = fs::read_link(root.join("proc/self/ns/net")).ok()?;
    Some(MachineId(format!("{boot} {}", namespace.display())))
}

/// perftest's version, if it is installed.
pub fn perftest() -> Option<String> {
    let mut command = Command::new(subprocess::find("ib_write_bw")?);
    command.arg("-V");
    let output = subprocess::output(command, PERFTEST_TIMEOUT).unwrap_or_default();
    Some(
        sysfs::field(&output, "Version")
            .unwrap_or("unknown")
            .to_owned(),
    )
}

fn cpu_model(cpuinfo: &str) -> Option<String> {
    let field = |key| sysfs::field(cpuinfo, key);
    // Arm CPUs have numbers where others have a name.
    let numbers = || {
        Some(format!(
            "{} {}",
            field("CPU implementer")?,
            field("CPU part")?
        ))
    };
    let name = field("model name").or_else(|| field("cpu"));
    name.map(str::to_owned).or_else(numbers)
}

fn memory(root: &Path) -> Option<Bytes> {
    let meminfo = sysfs::text(root.join("proc/meminfo"))?;
    let total = sysfs::field(&meminfo, "MemTotal")?.strip_suffix(" kB")?;
    Some(Bytes(total.parse::<u64>().ok()?.saturating_mul(1024)))
}

/// Slurm is asked first, since `srun` passes on the `SSH_CONNECTION` of the user's own login.
fn address_towards_head() -> Option<IpAddr> {
    match env::var("SLURM_LAUNCH_NODE_IPADDR") {
        Ok(head) => source_towards(head.parse().ok()?),
        Err(_) => login_address(&env::var("SSH_CONNECTION").ok()?),
    }
}

/// Connecting a UDP socket chooses a route, and sends nothing.
fn source_towards(peer: IpAddr) -> Option<IpAddr> {
    let any: IpAddr = match peer {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((peer, DISCARD_PORT)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

/// sshd gives the client's address and port, and then the server's.
fn login_address(ssh_connection: &str) -> Option<IpAddr> {
    let server = ssh_connection.split_whitespace().nth(2)?;
    let without_zone = server.split('%').next()?;
    Some(without_zone.parse::<IpAddr>().ok()?.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_login_address_is_the_servers_end() {
        let of = |connection| login_address(connection).map(|address| address.to_string());
        assert_eq!(of("10.1.0.9 50022 10.1.0.3 22").unwrap(), "10.1.0.3");
        assert_eq!(
            of("::ffff:10.1.0.9 1 ::ffff:10.1.0.3 22").unwrap(),
            "10.1.0.3"
        );
        assert_eq!(of("fe80::9%eth0 1 fe80::3%eth0 22").unwrap(), "fe80::3");
        assert_eq!(of("UNKNOWN 65535 UNKNOWN 65535"), None);
    }

    #[test]
    fn an_arm_cpu_is_named_by_its_implementer_and_part() {
        let arm = "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f\n";
        assert_eq!(cpu_model(arm).unwrap(), "0x41 0xd4f");
        let x86 = "cpu family\t: 25\nmodel name\t: AMD EPYC 9354\n";
        assert_eq!(cpu_model(x86).unwrap(), "AMD EPYC 9354");
    }
}
