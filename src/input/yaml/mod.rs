//! YAML documents with a size limit, and errors with line numbers.

mod tree;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use self::tree::Position;
use self::tree::{Content, Tree};
use super::{BadInput, quoted};

#[derive(Debug)]
pub struct Document {
    path: PathBuf,
    text: String,
    root: Tree,
}

impl Document {
    pub fn parse(path: &Path, text: String) -> Result<Self, BadInput> {
        Ok(Self {
            root: Tree::read(path, &text)?,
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

    /// Adds the line number to an error. Slow, since it parses the document again.
    pub fn locate(&self, position: Position, bad: BadInput) -> BadInput {
        match position.line_in(&self.text) {
            Some(line) => bad.at_line(&self.path, line),
            None => bad.at(self.path.display()),
        }
    }
}

/// A value, with its position in the document.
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
    pub fn is_null(self) -> bool {
        matches!(self.tree.content, Content::Null)
    }

    pub fn is_map(self) -> bool {
        matches!(self.tree.content, Content::Map(_))
    }

    /// Whether it is a map with this key.
    pub fn has(self, name: &str) -> bool {
        let is_named = |key: &Tree| matches!(&key.content, Content::Text(text) if text == name);
        matches!(&self.tree.content, Content::Map(pairs) if pairs.iter().any(|(key, _)| is_named(key)))
    }

    pub fn text(self) -> Result<&'a str, BadInput> {
        self.text_without_location().map_err(|bad| self.locate(bad))
    }

    /// Like `text`, but skips the slow search for the line, for errors that may never be reported.
    pub fn text_without_location(self) -> Result<&'a str, BadInput> {
        match &self.tree.content {
            Content::Text(text) => Ok(text.trim()),
            _ => Err(self.mismatch("one value")),
        }
    }

    /// Parses the text, and adds this node's line number to an error.
    pub fn parse<T>(
        self,
        parse: impl FnOnce(&'a str) -> Result<T, BadInput>,
    ) -> Result<T, BadInput> {
        parse(self.text()?).map_err(|bad| self.locate(bad))
    }

    /// The items of a list. Anything else counts as a list of one, or of none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let items = match &self.tree.content {
            Content::List(items) => &items[..],
            _ => std::slice::from_ref(self.tree),
        };
        let nodes = items.iter().map(move |tree| Self { tree, ..self });
        nodes.filter(|node| !node.is_null())
    }

    /// The entries of a map, and then those that it inherits through `<<`.
    pub fn entries(self) -> Result<Vec<Entry<'a>>, BadInput> {
        let pairs = match &self.tree.content {
            Content::Map(pairs) => &pairs[..],
            Content::Null => &[],
            _ => return Err(self.locate(self.mismatch("`key: value` pairs"))),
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
                    return Err(key.locate(BadInput::new(cause, "keep one of the two")));
                }
            }
        }
        inherited.retain(|entry| names.insert(entry.name));
        own.append(&mut inherited);
        Ok(own)
    }

    pub fn get(self, name: &str) -> Result<Option<Self>, BadInput> {
        let entry = self.entries()?.into_iter().find(|entry| entry.name == name);
        Ok(entry.map(|entry| entry.value))
    }

    pub fn position(self) -> Position {
        self.tree.position
    }

    /// Adds this node's line number to an error.
    pub fn locate(self, bad: BadInput) -> BadInput {
        self.document.locate(self.position(), bad)
    }

    fn mismatch(self, wanted: &str) -> BadInput {
        let found = match &self.tree.content {
            Content::Null => "nothing".to_owned(),
            Content::Text(text) => quoted(text),
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "`key: value` pairs".to_owned(),
        };
        BadInput::new(
            format!("expected {wanted}, but found {found}"),
            "check the indentation, and put quotes around a value that starts with `[`",
        )
    }
}
