//! One machine of the lab: network, mount and host-name namespaces, held open by an idle process.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::site::Site;
use super::{Builder, HEAD, HOME, UID, USER};

pub const PATH: &str = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Runs a command to its end, and returns its output. Panics if it fails.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    let status = output.status;
    assert!(status.success(), "{command:?}: {status}\n{stdout}{stderr}");
    stdout.into_owned()
}

pub struct Node {
    pub name: String,
    pub namespace: String,
    /// The files behind the node's private mounts.
    pub dir: PathBuf,
    pub keeper: Child,
}

impl Node {
    /// Starts a node in its network namespace, which must exist.
    pub fn spawn(site: &Site, plan: &Builder, name: &str) -> Self {
        let dir = site.path("nodes").join(name);
        let homes = if plan.shared_home && name != HEAD {
            site.path("homes")
        } else {
            dir.join("homes")
        };
        fs::create_dir_all(dir.join("bin")).unwrap();
        fs::create_dir_all(homes.join(USER)).unwrap();
        chown(homes.join(USER), Some(UID), Some(UID)).unwrap();
        fs::write(dir.join("hosts"), plan.etc_hosts()).unwrap();
        write_accounts(&dir, plan.shell_of(name));

        let namespace = site.namespace(name);
        let keeper = Command::new("ip")
            .args(["netns", "exec", &namespace, "unshare", "--uts"])
            .args(["sh", "-c", include_str!("node.sh"), "node", name])
            .args([&dir, &homes])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            name: name.to_owned(),
            namespace,
            dir,
            keeper,
        }
    }

    pub fn wait_until_ready(&mut self) {
        let mut line = String::new();
        let stdout = self.keeper.stdout.take().unwrap();
        BufReader::new(stdout).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n", "{} did not start", self.name);
    }

    /// A command that ends in `env`: add variables, and then the program.
    pub fn enter(&self, workdir: &Path) -> Command {
        let mut command = Command::new("nsenter");
        command
            .env_clear()
            .envs([("PATH", PATH), ("LANG", "C.UTF-8"), ("SHELL", "/bin/sh")])
            .env("TERM", "xterm-256color")
            .args(["--net", "--mount", "--uts", "--target"])
            .arg(self.keeper.id().to_string())
            .args(["env", "--chdir"])
            .arg(workdir);
        command
    }

    pub fn outside(&self, path: &Path) -> PathBuf {
        let root = PathBuf::from(format!("/proc/{}/root", self.keeper.id()));
        root.join(path.strip_prefix("/").expect("an absolute path"))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.keeper.kill();
        let _ = self.keeper.wait();
    }
}

/// The machine's accounts, with no passwords, and the lab's user before them.
fn write_accounts(dir: &Path, shell: &str) {
    let machine = |file| fs::read_to_string(Path::new("/etc").join(file)).unwrap();
    let passwd = format!("{USER}:x:{UID}:{UID}::{HOME}:{shell}\n") + &machine("passwd");
    let group = format!("{USER}:x:{UID}:\n") + &machine("group");
    let shadow = format!("{USER}:*:20000::::::\nroot:*:20000::::::\n");
    for (file, contents) in [("passwd", passwd), ("group", group), ("shadow", shadow)] {
        fs::write(dir.join(file), contents).unwrap();
    }
}
