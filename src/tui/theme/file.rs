//! Themes as files: the built-in ones, and the user's own.

use std::path::Path;

use ratatui::style::Color;

use super::color::Rgb;
use crate::input::yaml::{Document, Entry, Node};
use crate::input::{BadInput, file, quoted};
use crate::units::Bytes;

const BUILT_IN: [(&str, &str); 6] = [
    ("default", include_str!("../../../themes/default.yaml")),
    ("light", include_str!("../../../themes/light.yaml")),
    (
        "colorblind",
        include_str!("../../../themes/colorblind.yaml"),
    ),
    ("ember", include_str!("../../../themes/ember.yaml")),
    ("fjord", include_str!("../../../themes/fjord.yaml")),
    ("phosphor", include_str!("../../../themes/phosphor.yaml")),
];

const KEYS: [&str; 10] = [
    "background",
    "text",
    "faint",
    "border",
    "accent",
    "good",
    "warning",
    "bad",
    "calm",
    "alarm",
];
const MAX_FILE: Bytes = Bytes(64_000);
const HOW_TO_WRITE: &str = "write a colour in quotes, as in \"#5fd7ff\": a bare # starts a comment";

/// A theme's colours, before they are fitted to a terminal.
#[derive(Clone, Debug, PartialEq)]
pub struct Palette {
    pub name: String,
    pub(super) colors: Colors,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Colors {
    /// With none, the terminal's own.
    pub background: Option<Rgb>,
    pub text: Option<Rgb>,
    pub faint: Rgb,
    pub border: Rgb,
    pub accent: Rgb,
    pub good: Rgb,
    pub warning: Rgb,
    pub bad: Rgb,
    /// The colours that each half of the ramp passes through.
    pub calm: Vec<Rgb>,
    pub alarm: Vec<Rgb>,
}

impl Palette {
    pub fn built_in() -> impl Iterator<Item = Self> {
        BUILT_IN.into_iter().map(|(name, text)| {
            Self::parse(name, text.into(), Colors::default()).expect("built-in themes are tested")
        })
    }

    /// A built-in theme by its name, or else a file.
    pub fn load(choice: &str) -> Result<Self, BadInput> {
        if let Some(palette) = Self::built_in().find(|palette| palette.name == choice) {
            return Ok(palette);
        }
        if !choice.contains(['/', '.']) && !Path::new(choice).exists() {
            return Err(BadInput::unknown(
                "theme",
                choice,
                BUILT_IN.map(|(name, _)| name),
            ));
        }
        let text = file::read_text(Path::new(choice), MAX_FILE)?;
        Self::parse(choice, text, Self::default().colors)
    }

    /// Keys that `text` leaves out keep their values in `colors`.
    fn parse(name: &str, text: String, mut colors: Colors) -> Result<Self, BadInput> {
        let document = Document::parse(Path::new(name), text)?;
        let entries = document.root().entries()?;
        if entries.is_empty() {
            let remedy = "start from a copy of one of fabtop's own themes";
            return Err(BadInput::new("the theme has no colours", remedy).at(name));
        }
        for Entry { name, key, value } in entries {
            match name {
                "background" => colors.background = color_or_terminal(value)?,
                "text" => colors.text = color_or_terminal(value)?,
                "faint" => colors.faint = color(value)?,
                "border" => colors.border = color(value)?,
                "accent" => colors.accent = color(value)?,
                "good" => colors.good = color(value)?,
                "warning" => colors.warning = color(value)?,
                "bad" => colors.bad = color(value)?,
                "calm" => colors.calm = stops(value)?,
                "alarm" => colors.alarm = stops(value)?,
                _ => return Err(key.locate(BadInput::unknown("key", name, KEYS))),
            }
        }
        Ok(Self {
            name: name.to_owned(),
            colors,
        })
    }
}

impl Default for Palette {
    fn default() -> Self {
        Self::built_in().next().expect("there are built-in themes")
    }
}

fn color(node: Node) -> Result<Rgb, BadInput> {
    let text = node.text().map_err(|bad| bad.remedy(HOW_TO_WRITE))?;
    match text.parse() {
        Ok(Color::Rgb(red, green, blue)) => Ok(Rgb([red, green, blue])),
        _ => Err(node.locate(BadInput::new(
            format!("{} is not a colour", quoted(text)),
            HOW_TO_WRITE,
        ))),
    }
}

fn color_or_terminal(node: Node) -> Result<Option<Rgb>, BadInput> {
    match node.text() {
        Ok("terminal") => Ok(None),
        _ => color(node).map(Some),
    }
}

fn stops(node: Node) -> Result<Vec<Rgb>, BadInput> {
    let stops: Vec<_> = node.items().map(color).collect::<Result<_, _>>()?;
    if stops.is_empty() {
        return Err(node.locate(BadInput::new(
            "a ramp needs at least one colour",
            HOW_TO_WRITE,
        )));
    }
    Ok(stops)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Palette, BadInput> {
        Palette::parse("own.yaml", text.into(), Palette::default().colors)
    }

    #[test]
    fn every_file_in_themes_is_built_in_under_its_stem_and_has_every_key() {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("themes");
        for entry in directory.read_dir().unwrap() {
            let path = entry.unwrap().path();
            let by_name = Palette::load(path.file_stem().unwrap().to_str().unwrap()).unwrap();
            let by_path = Palette::load(path.to_str().unwrap()).unwrap();
            assert_eq!(by_name.colors, by_path.colors);
        }
    }

    #[test]
    fn keys_left_out_keep_the_default() {
        let own = parse("accent: '#FF0000'\nbackground: terminal").unwrap();
        let expected = Colors {
            accent: Rgb([255, 0, 0]),
            background: None,
            ..Palette::default().colors
        };
        assert_eq!(own.colors, expected);
    }

    #[test]
    fn a_fault_is_refused_with_its_line() {
        for (line, words) in [
            ("acent: '#ff0000'", "did you mean `accent`"),
            ("accent: #ff0000", "in quotes"),
            ("accent: '#ff00'", "`#ff00` is not a colour"),
            ("accent: '#ééé'", "is not a colour"),
            ("calm: []", "at least one colour"),
            ("alarm: ['#ff0000', reddish]", "`reddish` is not a colour"),
            ("bad: '#00ff00'", "given twice"),
        ] {
            let error = format!(
                "{:?}",
                parse(&format!("bad: '#ff0000'\n{line}\n")).unwrap_err()
            );
            assert!(
                error.contains("own.yaml, line 2") && error.contains(words),
                "{error}"
            );
        }
    }
}
