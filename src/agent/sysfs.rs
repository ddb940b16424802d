//! Reading the kernel's small text files.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// A file's content, trimmed; `None` if it is missing, unreadable or empty.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// The number that a file starts with, as in `1500`, `4: ACTIVE` or `2.5 GT/s PCIe`.
pub fn number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.split([' ', ':']).next()?.parse().ok()
}

/// The names and paths in a directory, sorted; none if the directory is missing.
pub fn entries(dir: impl AsRef<Path>) -> Vec<(String, PathBuf)> {
    let listed = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut entries: Vec<_> = listed
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
        .collect();
    entries.sort();
    entries
}

/// The last part of what a symbolic link points to.
pub fn link_name(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_link(path).ok()?.file_name()?.to_str()?.to_owned())
}

/// The value of the first `key: value` line for `key`, as in `/proc/cpuinfo`.
pub fn field<'a>(table: &'a str, key: &str) -> Option<&'a str> {
    let mut rows = table.lines().filter_map(|line| line.split_once(':'));
    rows.find_map(|(name, value)| (name.trim() == key).then(|| value.trim()))
}

/// Whether `name` is a PCI address such as `0000:a2:00.0`.
pub fn is_pci_address(name: &str) -> bool {
    let parts: Vec<_> = name.split([':', '.']).collect();
    let is_hex = |part: &&str| u32::from_str_radix(part, 16).is_ok();
    parts.len() == 4 && name.contains('.') && parts.iter().all(is_hex)
}

/// Reading any other attribute of a suspended device would wake it.
pub fn is_suspended(device: &Path) -> bool {
    text(device.join("power/runtime_status")).is_some_and(|status| status == "suspended")
}
