//! What a verdict says besides its findings: notes, and what was not tested.

use serde::{Deserialize, Serialize};

use super::Sentence;

/// Recordings store it by field name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "StoredNote")]
pub struct Note {
    pub topic: Topic,
    pub text: Sentence,
}

/// What a note is about. Code goes by this, and never by the note's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// The run as a whole: its flags, its limits and its input.
    Run,
    RecordingStopped,
    /// Logins, agents and aliases.
    Hosts,
    Ports,
    /// Switches, cables, and the sources that tell of them.
    Wiring,
    Latency,
    Loss,
    Bandwidth,
    /// Bad readings that no finding explains.
    Unexplained,
    /// Hosts with no power figure, or a partial one.
    MissingWatts,
    IdlePower,
    Gpus,
    /// A finding that the user ignores.
    Ignored,
}

impl Note {
    pub fn new(topic: Topic, text: impl Into<Sentence>) -> Self {
        let text = text.into();
        Self { topic, text }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredNote {
    Format1(String),
    Current { topic: Topic, text: Sentence },
}

impl From<StoredNote> for Note {
    fn from(stored: StoredNote) -> Self {
        match stored {
            StoredNote::Format1(text) => Self::new(Topic::Run, Sentence::private(text)),
            StoredNote::Current { topic, text } => Self { topic, text },
        }
    }
}
