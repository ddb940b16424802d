//! Parses YAML text into a tree of bounded size.
//!
//! serde_yaml gives the location of an error, but not of a value. So values are numbered as they are read,
//! and a value's line is found by parsing again and failing on that value.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use serde::de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess};

use crate::input::{BadInput, quoted};

/// The most values, and the most text, once aliases are expanded.
const MAX_VALUES: usize = 300_000;
const MAX_TEXT: usize = 16_000_000;
const MAX_DEPTH: usize = 32;
/// serde_yaml's own guards, against aliases and depth, end in the same words.
const OVER_THE_LIMIT: &str = "limit exceeded";

#[derive(Debug)]
pub struct Tree {
    pub position: Position,
    pub content: Content,
}

/// A value's number in the order of the text.
#[derive(Clone, Copy, Debug)]
pub struct Position(usize);

#[derive(Debug)]
pub enum Content {
    Null,
    Text(String),
    List(Box<[Tree]>),
    Map(Box<[(Tree, Tree)]>),
}

impl Tree {
    pub fn read(path: &Path, text: &str) -> Result<Self, BadInput> {
        check_size(text).map_err(|bad| bad.at(path.display()))?;
        let mut reader = Reader::new(MAX_VALUES);
        let mut root = reader.read(text);
        if root.is_ok() && !reader.decimals.is_empty() {
            drop(root);
            root = reader.read(text);
        }
        root.map_err(|error| malformed(path, text, &error))
    }
}

impl Position {
    pub fn line_in(self, text: &str) -> Option<usize> {
        let stop = Reader::new(self.0).read(text).err()?;
        Some(stop.location()?.line())
    }
}

/// The parser holds a whole document before it gives out a value, and its time grows with the
/// square of the depth of brackets. So both are estimated from the punctuation first.
fn check_size(text: &str) -> Result<(), BadInput> {
    let is_of_ipv6 = |byte: &u8| byte.is_ascii_hexdigit() || b":/".contains(byte);
    let values = text.as_bytes().windows(3).map(|bytes| match bytes {
        [before, b':', after] if is_of_ipv6(before) && is_of_ipv6(after) => 0,
        [_, b':', _] | [_, b'?', b' ' | b'\n'] => 2,
        [_, b'[' | b'{' | b',', _] | [_, b'-', b' ' | b'\n'] => 1,
        _ => 0,
    });
    if values.sum::<usize>() > MAX_VALUES || nests_too_deep(text) {
        return Err(too_large());
    }
    Ok(())
}

fn nests_too_deep(text: &str) -> bool {
    let (mut depth, mut previous) = (0_usize, b'[');
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b' ' | b'\n' => continue,
            b'[' | b'{' if depth == MAX_DEPTH => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            // A bracket in quotes or in a comment closes nothing.
            b'"' | b'\'' | b'#' if depth > 0 && b"[{,:".contains(&previous) => {
                let end = if byte == b'#' { b'\n' } else { byte };
                bytes.find(|next| *next == end);
                continue;
            }
            _ => {}
        }
        previous = byte;
    }
    false
}

fn too_large() -> BadInput {
    BadInput::new(
        format!(
            "the YAML is too large or too deep once its aliases are expanded: \
             the limit is {MAX_VALUES} values, and {MAX_DEPTH} nested brackets"
        ),
        "remove aliases that repeat each other, and write names as ranges",
    )
}

fn malformed(path: &Path, text: &str, error: &serde_yaml::Error) -> BadInput {
    let number = error.location().map(|location| location.line());
    let line = number.and_then(|number| text.lines().nth(number.checked_sub(1)?));
    let message = error.to_string();
    let remedy = "check the indentation, and put quotes around a value that starts with `@` \
                  or has a range inside [ ] or { }";
    let bad = match line {
        _ if message.contains(OVER_THE_LIMIT) => too_large(),
        Some(line) if line.trim_start_matches(' ').starts_with('\t') => BadInput::new(
            "the line is indented with a tab",
            "YAML allows only spaces there",
        ),
        Some(line) => BadInput::new(message, remedy).about(quoted(line.trim())),
        None => BadInput::new(message, remedy),
    };
    match number {
        Some(number) => bad.at_line(path, number),
        None => bad.at(path.display()),
    }
}

/// Builds the tree, and fails on the value that is one too many.
struct Reader {
    max_values: usize,
    values: usize,
    text: usize,
    /// The values that YAML takes for decimals. A second reading gets them as they are written,
    /// since rack 1.10 is not rack 1.1.
    decimals: HashSet<usize>,
}

impl Reader {
    fn new(max_values: usize) -> Self {
        Self {
            max_values,
            values: 0,
            text: 0,
            decimals: HashSet::new(),
        }
    }

    fn read(&mut self, text: &str) -> Result<Tree, serde_yaml::Error> {
        (self.values, self.text) = (0, 0);
        self.deserialize(serde_yaml::Deserializer::from_str(text))
    }

    fn next_position<E: de::Error>(&mut self) -> Result<Position, E> {
        if self.values == self.max_values || self.text > MAX_TEXT {
            return Err(E::custom(OVER_THE_LIMIT));
        }
        self.values += 1;
        Ok(Position(self.values - 1))
    }

    fn leaf<E: de::Error>(&mut self, content: Content) -> Result<Tree, E> {
        self.next_position()
            .map(|position| Tree { position, content })
    }
}

impl<'de> DeserializeSeed<'de> for &mut Reader {
    type Value = Tree;

    fn deserialize<D: de::Deserializer<'de>>(self, source: D) -> Result<Tree, D::Error> {
        if self.decimals.contains(&self.values) {
            source.deserialize_str(self)
        } else {
            source.deserialize_any(self)
        }
    }
}

impl<'de> de::Visitor<'de> for &mut Reader {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Tree, E> {
        self.leaf(Content::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Tree, E> {
        self.leaf(Content::Null)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Tree, E> {
        self.text += text.len();
        self.leaf(Content::Text(text.to_owned()))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Tree, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Tree, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Tree, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Tree, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Tree, E> {
        self.decimals.insert(self.values);
        self.leaf(Content::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Tree, A::Error> {
        let (position, mut items) = (self.next_position()?, Vec::new());
        while let Some(item) = source.next_element_seed(&mut *self)? {
            items.push(item);
        }
        let content = Content::List(items.into());
        Ok(Tree { position, content })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Tree, A::Error> {
        let (position, mut pairs) = (self.next_position()?, Vec::new());
        while let Some(key) = source.next_key_seed(&mut *self)? {
            pairs.push((key, source.next_value_seed(&mut *self)?));
        }
        let content = Content::Map(pairs.into());
        Ok(Tree { position, content })
    }

    /// A tag, such as Ansible's `!vault`, is ignored.
    fn visit_enum<A: EnumAccess<'de>>(self, source: A) -> Result<Tree, A::Error> {
        let (de::IgnoredAny, tagged) = source.variant()?;
        tagged.newtype_variant_seed(self)
    }
}
