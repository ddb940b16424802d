//! Limits on how many names and hosts the input may expand to.

use crate::input::BadInput;
use crate::model::MAX_HOSTS;

const MAX_EXPANDED_NAMES: usize = 300_000;

/// How many more names may be expanded, repeats included. Without this limit, a short file with
/// `n[1-60000]` on each line would take minutes.
#[derive(Debug)]
pub(super) struct ExpansionLimit(usize);

impl Default for ExpansionLimit {
    fn default() -> Self {
        Self(MAX_EXPANDED_NAMES)
    }
}

impl ExpansionLimit {
    pub fn consume(&mut self, names: usize) -> Result<(), BadInput> {
        self.0 = self.0.checked_sub(names).ok_or_else(|| {
            BadInput::new(
                format!("too many names: with repeats, the limit is {MAX_EXPANDED_NAMES}"),
                "list each host once",
            )
        })?;
        Ok(())
    }
}

pub(super) fn too_many_hosts() -> BadInput {
    BadInput::new(
        format!("too many hosts: the limit is {MAX_HOSTS}"),
        "check the ranges, or test the cluster in parts",
    )
}
