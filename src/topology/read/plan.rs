//! The cabling as it should be: Graphviz DOT, or an earlier `fabtop topology --json`.

use std::iter::Peekable;
use std::path::Path;

use itertools::Itertools;
use serde::Deserialize;

use crate::input::{BadInput, quoted};
use crate::model::{Cable, CableEnd};
use crate::topology::wiring::FOLDED_GRAPH;

const FORMATS: &str = "a plan is Graphviz DOT, with lines such as \
                       \"leaf1\":\"swp1\" -- \"n1\":\"eth1\", or the output of `fabtop topology --json`";

pub fn parse(path: &Path, text: &str) -> Result<Vec<Cable>, BadInput> {
    let cables = if text.trim_start().starts_with('{') {
        from_json(text)
    } else {
        DotReader(
            Tokens {
                rest: text,
                line: 1,
            }
            .peekable(),
        )
        .graph()
    };
    match cables {
        Err((line, bad)) => Err(bad.at_line(path, line)),
        Ok(cables) if cables.is_empty() => {
            Err(BadInput::new("the plan has no cable", FORMATS).at(path.display()))
        }
        Ok(cables) => Ok(cables),
    }
}

/// An error comes with its line.
type Read<T> = Result<T, (usize, BadInput)>;

fn from_json(text: &str) -> Read<Vec<Cable>> {
    #[derive(Deserialize)]
    struct Report {
        #[serde(default)]
        cables: Vec<Cable>,
        /// In the report of a check.
        topology: Option<Box<Report>>,
    }
    match serde_json::from_str::<Report>(text) {
        Ok(report) => Ok(report.topology.map_or(report.cables, |inner| inner.cables)),
        Err(error) => Err((
            error.line(),
            BadInput::new(format!("not a plan: {error}"), FORMATS),
        )),
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Name(String),
    /// `--` or `->`
    Edge,
    Sign(char),
}

/// Each token with its line.
struct Tokens<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Tokens<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn skip_spaces_and_comments(&mut self) {
        loop {
            self.take(self.rest.len() - self.rest.trim_start().len());
            let end = match self.rest.as_bytes() {
                [b'#', ..] | [b'/', b'/', ..] => "\n",
                [b'/', b'*', ..] => "*/",
                _ => return,
            };
            self.take(
                self.rest
                    .find(end)
                    .map_or(self.rest.len(), |at| at + end.len()),
            );
        }
    }

    /// `None` if the quote is not closed.
    fn quoted(&mut self) -> Option<String> {
        let (mut text, mut characters) = (String::new(), self.rest.char_indices().skip(1));
        loop {
            match characters.next()? {
                (at, '"') => {
                    self.take(at + 1);
                    return Some(text);
                }
                (_, '\\') => text.push(characters.next()?.1),
                (_, character) => text.push(character),
            }
        }
    }
}

impl Iterator for Tokens<'_> {
    type Item = (usize, Token);

    fn next(&mut self) -> Option<Self::Item> {
        self.skip_spaces_and_comments();
        let (line, rest) = (self.line, self.rest);
        let is_edge = |text: &str| text.starts_with("--") || text.starts_with("->");
        // DOT wants quotes around `leaf-1`, and people leave them out.
        let ends_name = |&(at, c): &(usize, char)| {
            is_edge(&rest[at..]) || !(c.is_alphanumeric() || "_.-".contains(c))
        };
        let name_length = rest
            .char_indices()
            .find(ends_name)
            .map_or(rest.len(), |(at, _)| at);
        let first = rest.chars().next()?;
        let token = if is_edge(rest) {
            self.take(2);
            Token::Edge
        } else if name_length > 0 {
            Token::Name(self.take(name_length).to_owned())
        } else if first == '"'
            && let Some(name) = self.quoted()
        {
            Token::Name(name)
        } else {
            self.take(first.len_utf8());
            Token::Sign(first)
        };
        Some((line, token))
    }
}

/// Reads the edges, at any depth of subgraphs.
struct DotReader<'a>(Peekable<Tokens<'a>>);

impl DotReader<'_> {
    fn graph(mut self) -> Read<Vec<Cable>> {
        self.eat(&Token::Name("strict".into()));
        match self.0.next() {
            Some((_, Token::Name(word))) if word.to_lowercase().ends_with("graph") => {}
            other => return Err(unexpected(other, "`graph`")),
        }
        if let Some((line, _)) = self
            .0
            .next_if(|(_, it)| *it == Token::Name(FOLDED_GRAPH.into()))
        {
            let cause = "this drawing shows hosts and cables in bundles, so it is no plan";
            return Err((
                line,
                BadInput::new(cause, "use the output of `fabtop topology --json`"),
            ));
        }
        let (mut cables, mut depth) = (Vec::new(), 0_usize);
        loop {
            match self.0.next() {
                Some((_, Token::Sign('{'))) => depth += 1,
                Some((_, Token::Sign('}'))) if depth > 1 => depth -= 1,
                Some((_, Token::Sign('}'))) if depth == 1 => break,
                Some((_, Token::Sign(';' | ','))) => {}
                Some((_, Token::Name(name))) => cables.extend(self.statement(name)?),
                other => return Err(unexpected(other, "a name or `}`")),
            }
        }
        match self.0.next() {
            None => Ok(cables),
            other => Err(unexpected(other, "the end of the file")),
        }
    }

    /// The cables of the statement that starts with this name.
    fn statement(&mut self, name: String) -> Read<Vec<Cable>> {
        if self.eat(&Token::Sign('=')) {
            return self.name().map(|_| Vec::new());
        }
        let mut ends = vec![self.end(name)?];
        while self.eat(&Token::Edge) {
            let name = self.name()?;
            ends.push(self.end(name)?);
        }
        // A drawing has the ports as labels at an edge's ends.
        for (key, value) in self.attributes()? {
            match (key.as_str(), &mut ends[..]) {
                ("taillabel", [end, _]) | ("headlabel", [_, end]) => {
                    _ = end.port.get_or_insert(value)
                }
                _ => {}
            }
        }
        Ok(ends
            .into_iter()
            .tuple_windows()
            .map(|(a, b)| Cable { a, b })
            .collect())
    }

    fn end(&mut self, node: String) -> Read<CableEnd> {
        let port = self
            .eat(&Token::Sign(':'))
            .then(|| self.name())
            .transpose()?;
        // A compass point.
        self.eat(&Token::Sign(':'))
            .then(|| self.name())
            .transpose()?;
        Ok(CableEnd {
            node,
            port,
            address: None,
        })
    }

    fn attributes(&mut self) -> Read<Vec<(String, String)>> {
        let mut attributes = Vec::new();
        while self.eat(&Token::Sign('[')) {
            while !self.eat(&Token::Sign(']')) {
                let key = self.name()?;
                if self.eat(&Token::Sign('=')) {
                    attributes.push((key, self.name()?));
                }
                self.0
                    .next_if(|(_, it)| matches!(it, Token::Sign(',' | ';')));
            }
        }
        Ok(attributes)
    }

    fn name(&mut self) -> Read<String> {
        match self.0.next() {
            Some((_, Token::Name(name))) => Ok(name),
            other => Err(unexpected(other, "a name")),
        }
    }

    fn eat(&mut self, token: &Token) -> bool {
        self.0.next_if(|(_, next)| next == token).is_some()
    }
}

fn unexpected(found: Option<(usize, Token)>, wanted: &str) -> (usize, BadInput) {
    let (line, found) = match found {
        None => (1, "the end of the file".to_owned()),
        Some((line, Token::Name(name))) => (line, quoted(&name)),
        Some((line, Token::Edge)) => (line, "`--`".to_owned()),
        Some((line, Token::Sign(sign))) => (line, quoted(&sign.to_string())),
    };
    (
        line,
        BadInput::new(format!("expected {wanted}, but found {found}"), FORMATS),
    )
}
