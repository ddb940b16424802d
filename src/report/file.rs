//! Files that are written whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::eyre;
use color_eyre::{Result, Section};
use tempfile::NamedTempFile;

/// What a path leads to.
enum Target {
    /// A file or nothing yet, with symbolic links resolved so that they outlive the rename.
    File(PathBuf),
    /// A pipe or a device, such as `/dev/stdout`, which a rename would destroy.
    Stream,
}

impl Target {
    fn of(path: &Path) -> io::Result<Self> {
        let names_directory = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if names_directory || path.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        match fs::metadata(path) {
            Ok(found) if found.is_file() => {
                // A rename would get past the file's own permissions.
                File::options().write(true).open(path)?;
                path.canonicalize().map(Self::File)
            }
            Ok(_) => Ok(Self::Stream),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::File(path.into())),
            Err(error) => Err(error),
        }
    }
}

/// Tries all that [`replace`] will need, and leaves nothing behind.
pub fn check_writable(path: &Path) -> Result<()> {
    let trial = Target::of(path).and_then(|target| match target {
        Target::File(path) => draft(&path, |out| out.write_all(b"\n")).map(drop),
        Target::Stream => Ok(()),
    });
    explain(path, trial)
}

/// Whatever is at `path` stays until its successor is complete.
pub fn replace(path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written = Target::of(path).and_then(|target| match target {
        Target::File(path) => {
            draft(&path, content)?.persist(&path)?;
            Ok(())
        }
        Target::Stream => fill(&File::create(path)?, content),
    });
    explain(path, written)
}

/// Fails if anything is at `path`.
pub fn create(path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written = draft(path, content).and_then(|draft| Ok(draft.persist_noclobber(path)?));
    explain(path, written.map(drop))
}

/// The content on disk beside `path`, in a file that vanishes unless it is persisted.
fn draft(
    path: &Path,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    let permissions =
        fs::metadata(path).map_or(Permissions::from_mode(0o666), |old| old.permissions());
    let directory = path.parent().ok_or(io::ErrorKind::InvalidFilename)?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".fabtop-").permissions(permissions);
    // The library's own words would name the draft, which the user has never heard of.
    let draft = builder
        .tempfile_in(directory)
        .map_err(|error| error.kind())?;
    fill(draft.as_file(), content)?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

fn fill(file: &File, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    content(&mut out)?;
    out.flush()
}

fn explain(path: &Path, result: io::Result<()>) -> Result<()> {
    result.map_err(|error| {
        let cause = match error.kind() {
            io::ErrorKind::NotFound => "its directory does not exist".to_owned(),
            _ => error.to_string(),
        };
        eyre!("can't write {}: {cause}", path.display())
            .suggestion("name a file in a directory that you can write to, and that has room")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_in(directory: &Path) -> Vec<std::ffi::OsString> {
        let entries = fs::read_dir(directory).unwrap();
        entries.map(|entry| entry.unwrap().file_name()).collect()
    }

    #[test]
    fn a_write_that_fails_halfway_leaves_the_old_file_and_no_other() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("report.html");
        fs::write(&path, "old").unwrap();
        let result = replace(&path, |out| {
            out.write_all(&[b'x'; 100_000])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(result.unwrap_err().to_string().contains("report.html"));
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(names_in(directory.path()), ["report.html"]);
    }

    #[test]
    fn a_symbolic_link_stays_one_and_a_private_file_stays_private() {
        let directory = tempfile::tempdir().unwrap();
        let [real, link] = ["real", "link"].map(|name| directory.path().join(name));
        fs::write(&real, "old").unwrap();
        fs::set_permissions(&real, Permissions::from_mode(0o600)).unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        replace(&link, |out| out.write_all(b"new")).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&real).unwrap(), "new");
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn the_write_check_refuses_directories_and_leaves_nothing() {
        let directory = tempfile::tempdir().unwrap();
        check_writable(&directory.path().join("new.html")).unwrap();
        assert!(names_in(directory.path()).is_empty());
        for bad in ["", "new/", "missing/new.html"] {
            assert!(
                check_writable(&directory.path().join(bad)).is_err(),
                "{bad}"
            );
        }
    }
}
