//! A temporary directory that stands for a host's root, for tests of the sysfs readers.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

pub struct FakeRoot(TempDir);

impl FakeRoot {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// An archive of real hosts' files, less the `outer` directories that wrap them.
    pub fn captured(archive: &str, outer: usize) -> Option<Self> {
        let root = Self::new();
        let mut tar = Command::new("tar");
        tar.arg("-xzf")
            .arg(capture(archive)?)
            .arg(format!("--strip-components={outer}"));
        assert!(tar.current_dir(root.path()).status().unwrap().success());
        Some(root)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes files into one directory, each with a final newline.
    pub fn put(&self, dir: &str, files: &[(&str, &str)]) -> &Self {
        for (name, text) in files {
            fs::write(
                self.create_parents(&format!("{dir}/{name}")),
                format!("{text}\n"),
            )
            .unwrap();
        }
        self
    }

    pub fn link(&self, from: &str, to: &str) -> &Self {
        symlink(self.path().join(to), self.create_parents(from)).unwrap();
        self
    }

    /// A shell script that runs in this directory.
    pub fn program(&self, name: &str, script: &str) -> PathBuf {
        let text = format!("#!/bin/sh\ncd {}\n{script}", self.path().display());
        self.put(".", &[("script", &text)]);
        // Copied by another process: a file that any thread's child holds open can't be run.
        let mut install = Command::new("install");
        assert!(
            install
                .args(["script", name])
                .current_dir(self.path())
                .status()
                .unwrap()
                .success()
        );
        self.path().join(name)
    }

    fn create_parents(&self, file: &str) -> PathBuf {
        let path = self.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

pub fn capture(name: &str) -> Option<PathBuf> {
    let dir = env::var_os("FABTOP_CAPTURES");
    if dir.is_none() {
        eprintln!("SKIPPED: FABTOP_CAPTURES is not set");
    }
    Some(Path::new(&dir?).join(name))
}
