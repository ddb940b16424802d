//! A bound on the work that a run's input may cause.

use crate::input::BadInput;

const MAX_MENTIONS: usize = 300_000;

/// How many more names may be expanded, repeats included. Without it a short file that says
/// `n[1-60000]` on each line would take minutes.
#[derive(Debug)]
pub(super) struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(MAX_MENTIONS)
    }
}

impl Budget {
    pub fn spend(&mut self, names: usize) -> Result<(), BadInput> {
        self.0 = self.0.checked_sub(names).ok_or_else(|| {
            BadInput::new(
                format!("too many names: with repeats, the limit is {MAX_MENTIONS}"),
                "list each host once",
            )
        })?;
        Ok(())
    }
}
