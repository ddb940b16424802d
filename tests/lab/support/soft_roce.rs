//! Soft-RoCE in a QEMU guest, since the machine's own kernel may have no RDMA.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::head::binary;
use super::{Lab, Outcome, Report, have_programs, run};

/// Fetches Debian's kernel, and packs the modules that the guest needs with BusyBox and `$1`.
const BUILD_GUEST: &str = r#"
package=$(apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: //p' | head -n 1)
apt-get -qq download "$package"
dpkg -x ./*.deb unpacked
release=${package#linux-image-}
test -e unpacked/lib || ln -s usr/lib unpacked/lib
depmod -b unpacked "$release"
mkdir -p initramfs/modules initramfs/host
modprobe -d unpacked -S "$release" --show-depends -a \
    virtio_pci 9pnet_virtio 9p veth crc32_generic rdma_rxe ib_uverbs rdma_ucm |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r module; do
        cp "$module" initramfs/modules
        basename "$module" >>initramfs/order
    done
cp "$(command -v busybox)" initramfs
printf '%s' "$1" >initramfs/init
chmod +x initramfs/init
cp unpacked/boot/vmlinuz-* kernel
(cd initramfs && find . | cpio --quiet -o -H newc) >initrd
rm -r ./*.deb unpacked initramfs
"#;

/// Enters this machine's own root, read-only, and runs `/mnt/script` from the shared directory.
const INIT: &str = r#"#!/busybox sh
/busybox --install -s /modules
export PATH=/modules
for module in $(cat /order); do insmod "/modules/$module"; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t 9p -o trans=virtio,cache=mmap,msize=512000 shared /host/mnt
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs dev /host/dev
mount -t tmpfs tmp /host/tmp
chroot /host /usr/bin/env PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp sh -x /mnt/script
sync
poweroff -f
"#;

/// Sets `rxe0` up on `v0`, and defines the functions that a script calls.
const PRELUDE: &str = r#"
cd /mnt
ip link set lo up
ip link add v0 type veth peer name v1
ip address add 10.9.0.1/24 dev v0
ip link set v0 up
ip link set v1 up
rdma link add rxe0 type rxe netdev v0
cp fabtop /tmp

# Usage: check NAME HOSTS [FLAG...]
check() {
    name=$1 hosts=$2
    shift 2
    $wrapper /tmp/fabtop check --local "$hosts" --network v0 --transport rdma --json "$@" >"$name" 2>"$name.errors"
    echo $? >"$name.code"
}
by_hand() {
    ib_write_bw -d rxe0 -x 1 -F -n 300 --report_gbits >/dev/null &
    until ib_write_bw -d rxe0 -x 1 -F -n 300 --report_gbits 10.9.0.1 >"$1"; do sleep 0.2; done
    wait
}
without_perftest() {
    for program in /usr/bin/ib_write_*; do mount --bind /dev/null "$program"; done
    "$@"
    umount /usr/bin/ib_write_*
}
# The helper finds a broken library, and perftest the real one.
without_verbs() {
    mkdir -p /tmp/broken
    : >/tmp/broken/libibverbs.so.1
    for program in ib_write_bw ib_write_lat; do
        printf '#!/bin/sh\nLD_LIBRARY_PATH= exec /usr/bin/%s "$@"\n' $program >/tmp/broken/$program
        chmod +x /tmp/broken/$program
    done
    (export LD_LIBRARY_PATH=/tmp/broken PATH=/tmp/broken:$PATH; "$@")
}
"#;

/// A guest that has run its script, and the files that it left.
pub struct SoftRoce(Lab);

impl SoftRoce {
    pub fn run(script: &str) -> Option<Self> {
        let tools = [
            "qemu-system-x86_64",
            "busybox",
            "cpio",
            "depmod",
            "apt-get",
            "rdma",
            "ib_write_bw",
        ];
        have_programs(&tools).then_some(())?;
        let guest = guest();
        // The guest needs the machine's cores to itself, as a lab does.
        let lab = Lab::of(1).start()?;
        fs::copy(binary(), lab.dir().join("fabtop")).unwrap();
        lab.file("script", [PRELUDE, script].concat());
        boot(&guest, &lab.dir());
        Some(Self(lab))
    }

    pub fn read(&self, name: &str) -> String {
        let read = |name| fs::read_to_string(self.0.dir().join(name));
        read(name).unwrap_or_else(|_| panic!("no {name}: {}", read("console").unwrap()))
    }

    /// What `check NAME` gave.
    pub fn report(&self, name: &str) -> Report {
        Report::from(Outcome {
            code: self.read(&format!("{name}.code")).trim().parse().unwrap(),
            stdout: self.read(name),
            stderr: self.read(&format!("{name}.errors")),
            elapsed: Duration::ZERO,
        })
    }

    /// What `by_hand NAME` gave, in bits a second.
    pub fn rate_by_hand(&self, name: &str) -> f64 {
        average_rate(&self.read(name))
    }
}

fn average_rate(output: &str) -> f64 {
    let row = output
        .lines()
        .find(|line| line.starts_with(" 65536"))
        .unwrap();
    row.split_whitespace()
        .nth(3)
        .unwrap()
        .parse::<f64>()
        .unwrap()
        * 1e9
}

/// The directory with the guest's `kernel` and `initrd`, which are built once for each recipe.
fn guest() -> PathBuf {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("soft-roce-guest");
    let recipe = [BUILD_GUEST, INIT].concat();
    if fs::read_to_string(cache.join("recipe")).ok().as_ref() != Some(&recipe) {
        let _ = fs::remove_dir_all(&cache);
        fs::create_dir_all(&cache).unwrap();
        run(Command::new("sh")
            .args(["-ec", BUILD_GUEST, "sh", INIT])
            .current_dir(&cache));
        fs::write(cache.join("recipe"), recipe).unwrap();
    }
    cache
}

fn boot(guest: &Path, shared: &Path) {
    let virtfs = |tag: &str, path: &Path| {
        format!(
            "local,mount_tag={tag},path={},security_model=none,multidevs=remap",
            path.display()
        )
    };
    let console = File::create(shared.join("console")).unwrap();
    Command::new("timeout")
        .args(["--signal=KILL", "600s", "qemu-system-x86_64"])
        .args(["-accel", "tcg", "-smp", "2", "-m", "768", "-nic", "none"])
        .args(["-display", "none", "-serial", "stdio", "-no-reboot"])
        .args(["-kernel", "kernel", "-initrd", "initrd"])
        .args(["-append", "console=ttyS0 quiet panic=-1 mitigations=off"])
        .args([
            "-virtfs",
            &(virtfs("host", Path::new("/")) + ",readonly=on"),
        ])
        .args(["-virtfs", &virtfs("shared", shared)])
        .current_dir(guest)
        .stdin(std::process::Stdio::null())
        .stderr(console.try_clone().unwrap())
        .stdout(console)
        .status()
        .unwrap();
}
