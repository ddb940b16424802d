//! Colours as themes define them, and as a terminal can show them.

use ratatui::style::Color;

/// How many colours a terminal has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    None,
    Basic,
    Indexed,
    Full,
}

impl Depth {
    /// Reads the usual environment variables through `variable`.
    pub fn detect(variable: impl Fn(&str) -> Option<String>) -> Self {
        let [no_color, colorterm, term] =
            ["NO_COLOR", "COLORTERM", "TERM"].map(|name| variable(name).unwrap_or_default());
        if !no_color.is_empty() || term.starts_with("vt") || term.ends_with("-mono") {
            Self::None
        } else if matches!(&*colorterm, "truecolor" | "24bit") || term.ends_with("-direct") {
            Self::Full
        } else if term.contains("256") || term.contains("kitty") || term.contains("ghostty") {
            Self::Indexed
        } else {
            Self::Basic
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rgb(pub [u8; 3]);

impl Rgb {
    /// The colour at `position`, from 0 to 1, along evenly spaced `stops`.
    pub fn along(stops: &[Self], position: f32) -> Self {
        let scaled = position * (stops.len() - 1) as f32;
        let (from, to) = (stops[scaled as usize], stops[scaled.ceil() as usize]);
        Self(std::array::from_fn(|channel| {
            let (from, to) = (f32::from(from.0[channel]), f32::from(to.0[channel]));
            (from + (to - from) * scaled.fract()).round() as u8
        }))
    }

    pub fn luma(self) -> i32 {
        let [red, green, blue] = self.0.map(i32::from);
        (3 * red + 6 * green + blue) / 10
    }

    pub fn at(self, depth: Depth) -> Color {
        let [red, green, blue] = self.0;
        if depth == Depth::Full {
            return Color::Rgb(red, green, blue);
        }
        // The first 16 are left out, since users set those to their own taste.
        let nearest = (16..=u8::MAX).min_by_key(|&index| self.distance(Self::indexed(index)));
        nearest.map_or(Color::Reset, Color::Indexed)
    }

    /// An entry of xterm's colour cube or of its greys.
    fn indexed(index: u8) -> Self {
        match index.checked_sub(232) {
            Some(grey) => Self([8 + 10 * grey; 3]),
            None => {
                let cube = index - 16;
                let level = |step| if step == 0 { 0 } else { 55 + 40 * step };
                Self([cube / 36, cube / 6 % 6, cube % 6].map(level))
            }
        }
    }

    /// Hue weighs as much as lightness, or every dark colour would come out grey.
    fn distance(self, other: Self) -> i32 {
        let [red, green, blue] = [0, 1, 2].map(|c| i32::from(self.0[c]) - i32::from(other.0[c]));
        let lightness = self.luma() - other.luma();
        3 * lightness.pow(2) + (red - green).pow(2) + (green - blue).pow(2) + (blue - red).pow(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn depth(environment: &[(&str, &str)]) -> Depth {
        Depth::detect(|name| {
            let (_, value) = environment.iter().find(|(key, _)| *key == name)?;
            Some((*value).to_owned())
        })
    }

    #[test]
    fn the_environment_decides_the_depth() {
        let xterm = ("TERM", "xterm-256color");
        assert_eq!(depth(&[xterm, ("COLORTERM", "truecolor")]), Depth::Full);
        assert_eq!(depth(&[xterm, ("COLORTERM", "yes")]), Depth::Indexed);
        assert_eq!(depth(&[xterm, ("NO_COLOR", "")]), Depth::Indexed);
        assert_eq!(depth(&[xterm, ("NO_COLOR", "1")]), Depth::None);
        assert_eq!(depth(&[("TERM", "linux")]), Depth::Basic);
        assert_eq!(depth(&[("TERM", "vt220")]), Depth::None);
    }

    #[test]
    fn a_colour_of_the_palette_keeps_its_index() {
        for index in 16..=u8::MAX {
            assert_eq!(
                Rgb::indexed(index).at(Depth::Indexed),
                Color::Indexed(index)
            );
        }
    }
}
