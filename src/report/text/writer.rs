//! Lines of text, with colour and wrapping only where a terminal shows them.

use std::io::{self, IsTerminal};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::text::{ascii, printable, wrap_options};

/// What the text is written for.
#[derive(Clone, Copy, Debug, Default)]
pub struct TextOptions {
    pub colour: bool,
    pub ascii: bool,
    /// With none, lines stay whole, so that `grep` finds them.
    pub columns: Option<usize>,
}

/// Only the 16 colours that every terminal has, and that its theme fits to its background.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Emphasis {
    Plain,
    Strong,
    Faint,
    Calm,
    Good,
    Warning,
    Alarm,
}

impl Emphasis {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Calm => AnsiColor::Cyan.on_default(),
            Self::Good => AnsiColor::Green.on_default().bold(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Alarm => AnsiColor::Red.on_default().bold(),
        }
    }
}

impl TextOptions {
    pub fn of_stdout(ascii: bool) -> Self {
        if !io::stdout().is_terminal() {
            return Self {
                ascii,
                ..Self::default()
            };
        }
        let has_no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let columns = crossterm::terminal::size().map(|(columns, _)| usize::from(columns));
        Self {
            colour: !has_no_color && !is_dumb,
            ascii,
            columns: columns.ok().filter(|&columns| columns >= 40),
        }
    }

    /// `text` is made harmless here, whoever wrote it.
    pub fn paint(self, emphasis: Emphasis, text: &str) -> String {
        let text = printable(text);
        let style = if self.colour {
            emphasis.style()
        } else {
            Style::new()
        };
        format!("{style}{text}{style:#}")
    }
}

pub struct Writer {
    pub options: TextOptions,
    text: String,
}

impl Writer {
    pub fn new(options: TextOptions) -> Self {
        Self {
            options,
            text: String::new(),
        }
    }

    /// Takes a line that is already painted.
    pub fn line(&mut self, line: &str) {
        self.text += line.trim_end();
        self.text.push('\n');
    }

    pub fn gap(&mut self) {
        self.line("");
    }

    /// `body` after `lead`, with its further lines indented as far.
    pub fn item(
        &mut self,
        (lead_emphasis, lead): (Emphasis, &str),
        (emphasis, body): (Emphasis, &str),
    ) {
        let indent = lead.width();
        let room = self
            .options
            .columns
            .map_or(usize::MAX, |columns| columns.saturating_sub(indent));
        let mut lead = self.options.paint(lead_emphasis, lead);
        // Only at spaces, so that a command or a list of hosts can still be copied.
        let breaks = wrap_options(room);
        for part in textwrap::wrap(&printable(body), breaks) {
            self.line(&format!("{lead}{}", self.options.paint(emphasis, &part)));
            lead = " ".repeat(indent);
        }
    }

    pub fn into_text(self) -> String {
        if !self.options.ascii {
            return self.text;
        }
        self.text.chars().map(ascii).collect()
    }
}
