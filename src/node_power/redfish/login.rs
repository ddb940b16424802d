//! The file of `--bmc-login`. No error quotes what is in it.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::Itertools;

use crate::input::BadInput;
use crate::input::file::{read_stream, unreadable};
use crate::password::Password;
use crate::units::Bytes;

const MAX_UNCLEAR_ATTEMPTS: usize = 3;
const MAX_SIZE: Bytes = Bytes(4000);

#[derive(Debug)]
pub struct Login {
    pub user: String,
    pub password: Password,
    /// How often it was sent before any BMC had accepted it.
    attempts: AtomicUsize,
}

impl Login {
    pub fn read(path: &Path) -> Result<Self, BadInput> {
        let read = || {
            let file = File::open(path).map_err(unreadable)?;
            if file.metadata().map_err(unreadable)?.mode() & 0o077 != 0 {
                let remedy = format!("run `chmod 600 {}`", path.display());
                return Err(BadInput::new(
                    "other users can read or change the BMCs' login",
                    remedy,
                ));
            }
            Self::parse(&read_stream(file, MAX_SIZE)?)
        };
        read().map_err(|bad| bad.at(path.display()))
    }

    /// Counts an attempt. A BMC that gives no clear answer may have counted a failed login too.
    pub fn may_be_sent(&self) -> bool {
        self.password.is_accepted()
            || self.attempts.fetch_add(1, Ordering::Relaxed) < MAX_UNCLEAR_ATTEMPTS
    }

    fn parse(text: &str) -> Result<Self, BadInput> {
        let lines = text.lines().map(str::trim);
        let only = lines
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .exactly_one();
        match only.ok().and_then(|line| line.split_once(':')) {
            Some((user, password)) if !user.is_empty() && !password.is_empty() => Ok(Self {
                user: user.to_owned(),
                password: Password::new(password.to_owned()),
                attempts: AtomicUsize::new(0),
            }),
            _ => Err(BadInput::new(
                "the file holds no login",
                "write one line, USER:PASSWORD",
            )),
        }
    }
}
