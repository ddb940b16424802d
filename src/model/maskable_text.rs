//! Text that knows where its names are, so that a public screen can mask them without parsing.

use std::fmt;
use std::ops::{Add, Deref, Range};

use serde::{Deserialize, Serialize};

use super::{Cluster, HostId, Pair};
use crate::hostlist;

/// Joins words, and names from [`Cluster::hosts_named`] and so on, into a [`Sentence`].
macro_rules! sentence {
    ($($part:expr),+ $(,)?) => {
        $crate::model::Sentence::default() $(+ $part)+
    };
}
pub(crate) use sentence;

/// Reads as its text, with the real names. Recordings store it by field name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "StoredSentence")]
pub struct Sentence {
    text: String,
    /// Byte ranges of `text`, in order.
    names: Vec<(Range<usize>, Name)>,
}

/// What a part of a sentence stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Name {
    Hosts(Vec<HostId>),
    Racks(Vec<String>),
    /// A switch's name, or the address that stands for it.
    Switch(String),
    /// An address, or another program's output, which may hold any name.
    Private,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredSentence {
    Format1(String),
    Current {
        text: String,
        names: Vec<(Range<usize>, Name)>,
    },
}

impl From<StoredSentence> for Sentence {
    fn from(stored: StoredSentence) -> Self {
        match stored {
            StoredSentence::Format1(text) => Self::private(text),
            StoredSentence::Current { text, names } => Self { text, names },
        }
    }
}

impl Sentence {
    pub fn private(text: impl fmt::Display) -> Self {
        Self::naming(text.to_string(), Name::Private)
    }

    pub fn racks<'a>(racks: impl IntoIterator<Item = &'a str>) -> Self {
        let racks = Vec::from_iter(racks.into_iter().map(str::to_owned));
        let folded = hostlist::fold(racks.iter().map(String::as_str));
        Self::naming(folded, Name::Racks(racks))
    }

    pub fn switch(name: &str) -> Self {
        Self::naming(name.to_owned(), Name::Switch(name.to_owned()))
    }

    fn naming(text: String, name: Name) -> Self {
        let names = vec![(0..text.len(), name)];
        Self { text, names }
    }

    /// Nothing of it may be shown in public.
    pub fn is_private(&self) -> bool {
        self.names == [(0..self.text.len(), Name::Private)]
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostId> {
        self.names
            .iter()
            .flat_map(|(_, name)| match name {
                Name::Hosts(hosts) => hosts.as_slice(),
                Name::Racks(_) | Name::Switch(_) | Name::Private => &[],
            })
            .copied()
    }

    pub fn switches(&self) -> impl Iterator<Item = &str> {
        self.names.iter().filter_map(|(_, name)| match name {
            Name::Switch(switch) => Some(switch.as_str()),
            Name::Hosts(_) | Name::Racks(_) | Name::Private => None,
        })
    }

    /// The first name, with the second if the two are the ends of a pair or a cable.
    pub fn subject(&self) -> Option<Self> {
        let named = |(range, name): &(Range<usize>, Name)| {
            let text = self.text.get(range.clone())?;
            (*name != Name::Private).then(|| Self::naming(text.to_owned(), name.clone()))
        };
        let first = self.names.first()?;
        let other_end = self.names.get(1).and_then(|second| {
            let joint = self.text.get(first.0.end..second.0.start)?;
            let is_end = [" → ", " ↔ ", " to ", " and "].contains(&joint);
            Some(Self::from(joint) + named(second).filter(|_| is_end)?)
        });
        Some(named(first)? + other_end.unwrap_or_default())
    }

    /// The text, with what `replace` gives in place of each name.
    pub fn with_names(&self, replace: impl Fn(&Name) -> String) -> String {
        // A damaged recording may have ranges that don't fit its text.
        let words = |range: Range<usize>| self.text.get(range).unwrap_or_default();
        let (mut text, mut end) = (String::new(), 0);
        for (range, name) in &self.names {
            text += words(end..range.start);
            text += &replace(name);
            end = range.end;
        }
        text + words(end..self.text.len())
    }
}

impl Cluster {
    /// The hosts' folded names, as a part of a sentence.
    pub fn hosts_named(&self, hosts: &[HostId]) -> Sentence {
        Sentence::naming(self.names(hosts), Name::Hosts(hosts.to_vec()))
    }

    /// `rack r2`, or with no rack `the group n[5-8]`.
    pub fn group_named(&self, rack: Option<&str>, hosts: &[HostId]) -> Sentence {
        match rack {
            Some(rack) => Sentence::from("rack ") + Sentence::racks([rack]),
            None => Sentence::from("the group ") + self.hosts_named(hosts),
        }
    }

    pub fn host_named(&self, host: HostId) -> Sentence {
        Sentence::naming(self.name(host).to_owned(), Name::Hosts(vec![host]))
    }

    /// `n3 → n7`
    pub fn pair_named(&self, pair: Pair) -> Sentence {
        self.host_named(pair.from) + " → " + self.host_named(pair.to)
    }
}

/// Words that name no host, rack, switch or address.
impl From<String> for Sentence {
    fn from(text: String) -> Self {
        let names = Vec::new();
        Self { text, names }
    }
}

impl From<&str> for Sentence {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl<T: Into<Self>> Add<T> for Sentence {
    type Output = Self;

    fn add(mut self, more: T) -> Self {
        let (Self { text, names }, offset) = (more.into(), self.text.len());
        let moved = |(range, name): (Range<usize>, _)| {
            let [start, end] = [range.start, range.end].map(|at| at.saturating_add(offset));
            (start..end, name)
        };
        self.names.extend(names.into_iter().map(moved));
        self.text += &text;
        self
    }
}

impl Deref for Sentence {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Sentence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(sentence: &Sentence) -> String {
        sentence.with_names(|name| format!("<{name:?}>"))
    }

    #[test]
    fn names_are_replaced_by_their_place_and_never_by_their_spelling() {
        let inner = sentence![Sentence::racks(["is1", "is2"]), " → is1"];
        let sentence = sentence!["µ ", inner, ": ", Sentence::private("10.0.0.1")];
        assert_eq!(&*sentence, "µ is[1-2] → is1: 10.0.0.1");
        assert_eq!(
            masked(&sentence),
            r#"µ <Racks(["is1", "is2"])> → is1: <Private>"#
        );
        let stored = serde_json::to_string(&sentence).unwrap();
        assert_eq!(serde_json::from_str::<Sentence>(&stored).unwrap(), sentence);
    }

    #[test]
    fn the_subject_is_a_host_or_both_ends_of_a_cable() {
        let [leaf, spine] = ["leaf2", "spine3"].map(Sentence::switch);
        let subject = |sentence: Sentence| sentence.subject().map(|it| it.to_string());
        let cable = sentence![
            "the cable from ",
            leaf.clone(),
            " to ",
            spine.clone(),
            " is slow"
        ];
        assert_eq!(subject(cable).unwrap(), "leaf2 to spine3");
        assert_eq!(subject(leaf + " is slower than " + spine).unwrap(), "leaf2");
        assert_eq!(subject(Sentence::private("n1 is slow")), None);
    }

    #[test]
    fn a_stored_sentence_with_unknown_or_misplaced_names_shows_none() {
        let stored = |json| serde_json::from_str::<Sentence>(json).unwrap();
        assert!(stored(r#""n1 is slow""#).is_private());
        let misplaced =
            stored(r#"{"text": "µ n1", "names": [[{"start": 1, "end": 99}, "private"]]}"#);
        assert_eq!(masked(&misplaced), "<Private>");
    }
}
