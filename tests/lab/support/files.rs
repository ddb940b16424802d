//! A node's files, and plain files laid over the kernel's, so that the agent reads its usual paths.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use super::{HOME, Lab, UID, run};

impl Lab {
    /// Writes a file in one of a node's own directories: the home directory, `/tmp`, `/var/tmp`,
    /// `/dev/shm` or `/usr/local/bin`. Anywhere else is the real machine's: use an overlay there.
    pub fn write(&self, node: &str, path: &str, contents: impl AsRef<[u8]>) {
        let private = [HOME, "/tmp", "/var/tmp", "/dev/shm", "/usr/local/bin"];
        let is_private = private.iter().any(|dir| Path::new(path).starts_with(dir));
        assert!(is_private, "{path} is not the node's own");
        let file = self.path(node, path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, contents).unwrap();
        chown(file, Some(UID), Some(UID)).unwrap();
    }

    /// Puts a program first on one node's `PATH`.
    pub fn install(&self, node: &str, name: &str, contents: impl AsRef<[u8]>) {
        let path = format!("/usr/local/bin/{name}");
        self.write(node, &path, contents);
        fs::set_permissions(self.path(node, path), Permissions::from_mode(0o755)).unwrap();
    }

    /// Makes one node read `contents` at `path`; call it again to change them. The path must exist,
    /// or lie in an overlaid directory, or in a class of `/sys/class` other than `net`.
    /// Returns the plain file behind it.
    pub fn overlay(&self, node: &str, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let backing = self.backing(node, path);
        fs::create_dir_all(backing.parent().unwrap()).unwrap();
        // In place, since a mount follows the inode, and never empty, since an agent may be reading.
        let mut options = File::options();
        let mut file = options
            .write(true)
            .create(true)
            .truncate(false)
            .open(&backing)
            .unwrap();
        file.write_all(contents.as_ref()).unwrap();
        file.set_len(contents.as_ref().len() as u64).unwrap();
        self.show(node, path);
        backing
    }

    /// Replaces a directory, for one node, and returns the plain directory behind it, at first empty.
    /// `/sys/class` keeps its `net`.
    pub fn overlay_dir(&self, node: &str, path: &str) -> PathBuf {
        let backing = self.backing(node, path);
        fs::create_dir_all(&backing).unwrap();
        self.show(node, path);
        backing
    }

    pub fn set_sudoers(&self, node: &str, rules: &str) {
        let file = self.overlay(node, "/etc/sudoers", rules);
        fs::set_permissions(file, Permissions::from_mode(0o440)).unwrap();
    }

    /// Shows the kernel's own file or directory again.
    pub fn remove_overlay(&self, node: &str, path: &str) {
        run(self.command(node, "umount").args(["--lazy", path]));
    }

    fn backing(&self, node: &str, path: &str) -> PathBuf {
        let overlays = self.node(node).dir.join("overlays");
        overlays.join(path.trim_start_matches('/'))
    }

    fn is_shown(&self, node: &str, path: &str) -> bool {
        let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        identity(self.path(node, path)) == identity(self.backing(node, path))
    }

    fn show(&self, node: &str, path: &str) {
        let within = |dir| Path::new(path).starts_with(dir);
        if self.is_shown(node, path) {
        } else if within("/sys/class") && !within("/sys/class/net") {
            self.show_classes(node);
        } else {
            let backing = self.backing(node, path);
            run(self
                .command(node, "mount")
                .arg("--bind")
                .arg(backing)
                .arg(path));
        }
    }

    /// No class can be added to sysfs, so all of them are replaced, and `net` is put back.
    fn show_classes(&self, node: &str) {
        let (classes, net) = (self.backing(node, "/sys/class"), self.backing(node, "/net"));
        let (classes, net) = (classes.display(), net.display());
        let script = format!(
            "mkdir -p {classes}/net {net}
             mount --rbind /sys/class/net {net}
             mount --bind {classes} /sys/class
             mount --move {net} /sys/class/net"
        );
        self.sh(node, &script);
    }
}
