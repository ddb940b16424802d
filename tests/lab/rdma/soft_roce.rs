//! Real perftest over Soft-RoCE, in a QEMU guest, since the machine's own kernel may have no RDMA.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::support::{Lab, Outcome, Report, have_programs, run};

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

const SCRIPT: &str = "
cd /mnt
ip link set lo up
ip link add v0 type veth peer name v1
ip address add 10.9.0.1/24 dev v0
ip link set v0 up
ip link set v1 up
rdma link add rxe0 type rxe netdev v0
by_hand() {
    ib_write_bw -d rxe0 -x 1 -F -n 300 --report_gbits >/dev/null &
    until ib_write_bw -d rxe0 -x 1 -F -n 300 --report_gbits 10.9.0.1 >$1; do sleep 0.2; done
    wait
}
by_hand before
./fabtop check --local 2 --network v0 --transport rdma --json >report 2>errors
echo $? >code
by_hand after
";

#[test]
fn soft_roce_reads_like_perftest_run_by_hand() {
    let tools = [
        "qemu-system-x86_64",
        "busybox",
        "cpio",
        "depmod",
        "apt-get",
        "rdma",
        "ib_write_bw",
    ];
    if !have_programs(&tools) {
        return;
    }
    let guest = guest();
    // The guest needs the machine's cores to itself, as a lab does.
    let Some(lab) = Lab::of(1).start() else {
        return;
    };
    fs::copy(env!("CARGO_BIN_EXE_fabtop"), lab.dir().join("fabtop")).unwrap();
    lab.file("script", SCRIPT);
    boot(&guest, &lab.dir());

    let read = |name| fs::read_to_string(lab.dir().join(name));
    let read =
        |name| read(name).unwrap_or_else(|_| panic!("no {name}: {}", read("console").unwrap()));
    let report = Report::from(Outcome {
        code: read("code").trim().parse().unwrap(),
        stdout: read("report"),
        stderr: read("errors"),
        elapsed: Duration::ZERO,
    });
    let by_hand = [read("before"), read("after")].map(|output| average_rate(&output));
    println!("by hand {by_hand:?} b/s, beside {report}");
    report.assert_measured(2);
    let plausible = by_hand[0].min(by_hand[1]) / 2.0..=by_hand[0].max(by_hand[1]) * 2.0;
    for pair in report.pairs() {
        assert_eq!(pair["transport"], "rdma");
        assert!(plausible.contains(&pair["bits_per_second"].as_f64().unwrap()));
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
        .args(["--signal=KILL", "240s", "qemu-system-x86_64"])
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
