//! YAML whose size is bounded, and whose faults have line numbers.
//!
//! serde_yaml gives the place of an error, but not of a value. So values are numbered as they are
//! read, and the line of one is found by reading again and failing on it.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess,
};

use super::{BadInput, file, quoted};
use crate::units::Bytes;

const MAX_FILE: Bytes = Bytes(4_000_000);
/// The most values, and the most text, once aliases are expanded.
const MAX_VALUES: usize = 400_000;
const MAX_TEXT: usize = 16_000_000;

/// Reads a file that serde can check by itself.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T, BadInput> {
    let document = Document::parse(path, file::read_text(path, MAX_FILE)?)?;
    serde_yaml::from_str(&document.text).map_err(|error| malformed(path, &error))
}

#[derive(Debug)]
pub struct Document {
    path: PathBuf,
    text: String,
    root: Tree,
}

#[derive(Debug)]
struct Tree {
    number: usize,
    shape: Shape,
}

#[derive(Debug)]
enum Shape {
    Nothing,
    Text(String),
    List(Vec<Tree>),
    Map(Vec<(Tree, Tree)>),
}

impl Document {
    pub fn parse(path: &Path, text: String) -> Result<Self, BadInput> {
        let mut reader = Reader::new(MAX_VALUES);
        let mut root = reader.read(&text);
        if root.is_ok() && !reader.decimals.is_empty() {
            root = reader.read(&text);
        }
        Ok(Self {
            root: root.map_err(|error| malformed(path, &error))?,
            path: path.to_owned(),
            text,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn root(&self) -> Node<'_> {
        Node {
            document: self,
            tree: &self.root,
        }
    }
}

fn malformed(path: &Path, error: &serde_yaml::Error) -> BadInput {
    let bad = BadInput::new(error.to_string(), "correct the YAML there");
    match error.location() {
        Some(location) => bad.at_line(path, location.line()),
        None => bad.at(path.display()),
    }
}

/// A value that knows its place.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    document: &'a Document,
    tree: &'a Tree,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub key: Node<'a>,
    pub value: Node<'a>,
}

impl<'a> Node<'a> {
    pub fn is_nothing(self) -> bool {
        matches!(self.tree.shape, Shape::Nothing)
    }

    pub fn is_map(self) -> bool {
        matches!(self.tree.shape, Shape::Map(_))
    }

    pub fn text(self) -> Result<&'a str, BadInput> {
        match &self.tree.shape {
            Shape::Text(text) => Ok(text.trim()),
            _ => Err(self.mismatch("one value")),
        }
    }

    /// Gives its text to `parse`, and takes the blame if that fails.
    pub fn parse<T>(
        self,
        parse: impl FnOnce(&'a str) -> Result<T, BadInput>,
    ) -> Result<T, BadInput> {
        parse(self.text()?).map_err(|bad| self.blame(bad))
    }

    /// The items of a list. Anything else counts as a list of one, or of none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let items = match &self.tree.shape {
            Shape::List(items) => items.as_slice(),
            _ => std::slice::from_ref(self.tree),
        };
        let nodes = items.iter().map(move |tree| Self { tree, ..self });
        nodes.filter(|node| !node.is_nothing())
    }

    /// The entries of a map, and then those that it inherits through `<<`.
    pub fn entries(self) -> Result<Vec<Entry<'a>>, BadInput> {
        let pairs = match &self.tree.shape {
            Shape::Map(pairs) => pairs.as_slice(),
            Shape::Nothing => &[],
            _ => return Err(self.mismatch("`key: value` pairs")),
        };
        let (mut own, mut inherited, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for (key, value) in pairs {
            let [key, value] = [key, value].map(|tree| Self { tree, ..self });
            match key.text()? {
                "<<" => {
                    for parent in value.items() {
                        inherited.extend(parent.entries()?);
                    }
                }
                name if names.insert(name) => own.push(Entry { name, key, value }),
                name => {
                    let cause = format!("the key {} is given twice", quoted(name));
                    return Err(key.blame(BadInput::new(cause, "keep one of the two")));
                }
            }
        }
        inherited.retain(|entry| names.insert(entry.name));
        own.append(&mut inherited);
        Ok(own)
    }

    /// Places a fault here. This reads the document again, so it is for the last word only.
    pub fn blame(self, bad: BadInput) -> BadInput {
        let Document { path, text, .. } = self.document;
        let stopped = Reader::new(self.tree.number).read(text);
        match stopped.err().and_then(|error| error.location()) {
            Some(location) => bad.at_line(path, location.line()),
            None => bad.at(path.display()),
        }
    }

    fn mismatch(self, wanted: &str) -> BadInput {
        let found = match &self.tree.shape {
            Shape::Nothing => "nothing".to_owned(),
            Shape::Text(text) => quoted(text),
            Shape::List(_) => "a list".to_owned(),
            Shape::Map(_) => "`key: value` pairs".to_owned(),
        };
        self.blame(BadInput::new(
            format!("expected {wanted}, but found {found}"),
            "check the indentation, and put quotes around a value that starts with `[`",
        ))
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

    fn next_number<E: de::Error>(&mut self) -> Result<usize, E> {
        if self.values == self.max_values || self.text > MAX_TEXT {
            return Err(E::custom("too large"));
        }
        self.values += 1;
        Ok(self.values - 1)
    }

    fn leaf<E: de::Error>(&mut self, shape: Shape) -> Result<Tree, E> {
        self.next_number().map(|number| Tree { number, shape })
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
        self.leaf(Shape::Nothing)
    }

    fn visit_none<E: de::Error>(self) -> Result<Tree, E> {
        self.leaf(Shape::Nothing)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Tree, E> {
        self.text += text.len();
        self.leaf(Shape::Text(text.to_owned()))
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

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Tree, E> {
        self.decimals.insert(self.values);
        self.leaf(Shape::Nothing)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Tree, A::Error> {
        let (number, mut items) = (self.next_number()?, Vec::new());
        while let Some(item) = source.next_element_seed(&mut *self)? {
            items.push(item);
        }
        let shape = Shape::List(items);
        Ok(Tree { number, shape })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Tree, A::Error> {
        let (number, mut pairs) = (self.next_number()?, Vec::new());
        while let Some(key) = source.next_key_seed(&mut *self)? {
            pairs.push((key, source.next_value_seed(&mut *self)?));
        }
        let shape = Shape::Map(pairs);
        Ok(Tree { number, shape })
    }

    /// A tag, such as Ansible's `!vault`, is passed over.
    fn visit_enum<A: EnumAccess<'de>>(self, source: A) -> Result<Tree, A::Error> {
        let (de::IgnoredAny, tagged) = source.variant()?;
        tagged.newtype_variant_seed(self)
    }
}
