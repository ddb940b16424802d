//! The colours and glyphs of the screen, fitted to what the terminal can show.

mod color;
mod file;

use ratatui::style::{Color, Style};
use strum::VariantArray;

pub use self::color::Depth;
use self::color::Rgb;
pub use self::file::Palette;
use crate::model::grade::{Health, Level, Severity, State};

/// A step on the scale that all panels share. The first steps are calm, and the rest alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Heat(u8);

impl Heat {
    const CALM_STEPS: u8 = 21;
    const STEPS_PER_LEVEL: u8 = 4;
    const ALARM_STEPS: u8 = 3 * Self::STEPS_PER_LEVEL;
    const STEPS: u8 = Self::CALM_STEPS + Self::ALARM_STEPS;
    pub const TYPICAL: Self = Self(10);
    /// The brightest that is still calm.
    pub const LIMIT: Self = Self(Self::CALM_STEPS - 1);
    /// For what a finding names, where no scale applies.
    pub const FINDING: Self = Self(Self::CALM_STEPS + Self::ALARM_STEPS / 2);

    /// From -1, far better than expected, to 1 at the limit of normal.
    pub fn calm(position: f32) -> Self {
        let typical = f32::from(Self::TYPICAL.0);
        Self((typical * (1.0 + position.clamp(-1.0, 1.0))).round() as u8)
    }

    pub fn of(severity: Severity) -> Self {
        let level = severity.level();
        if level == Level::Normal {
            // The root spreads out the small differences between healthy pairs.
            return Self::calm(severity.0.abs().sqrt().copysign(severity.0));
        }
        let first = Self::CALM_STEPS + (level as u8 - 1) * Self::STEPS_PER_LEVEL;
        let steps = (severity.0 - level.lower_bound().0) * f32::from(Self::ALARM_STEPS);
        Self(first + (steps as u8).min(Self::STEPS_PER_LEVEL - 1))
    }

    pub fn level(self) -> Level {
        let beyond = self.0.checked_sub(Self::CALM_STEPS);
        Level::VARIANTS[usize::from(beyond.map_or(0, |step| 1 + step / Self::STEPS_PER_LEVEL))]
    }

    /// How far it is through its half of the scale, from 0 to 1.
    fn position(self) -> f32 {
        match self.0.checked_sub(Self::CALM_STEPS) {
            None => f32::from(self.0) / f32::from(Self::CALM_STEPS - 1),
            Some(step) => f32::from(step) / f32::from(Self::ALARM_STEPS - 1),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charset {
    Unicode,
    Ascii,
}

#[derive(Clone, Debug)]
pub struct Theme {
    pub name: String,
    pub charset: Charset,
    depth: Depth,
    pub background: Color,
    pub text: Color,
    pub faint: Color,
    pub border: Color,
    pub accent: Color,
    pub good: Color,
    pub warning: Color,
    pub bad: Color,
    /// For each heat, its colour and one for text on top of it.
    ramp: Vec<(Color, Color)>,
}

impl Theme {
    pub fn new(palette: &Palette, depth: Depth, charset: Charset) -> Self {
        let colors = &palette.colors;
        // The basic colours are the user's own, on the user's background, whatever the theme.
        let fit = |exact: Rgb, basic: Color| match depth {
            Depth::None => Color::Reset,
            Depth::Basic => basic,
            Depth::Indexed | Depth::Full => exact.at(depth),
        };
        let or_terminal = |color: Option<Rgb>| color.map_or(Color::Reset, |c| fit(c, Color::Reset));
        let step = |heat: Heat| {
            let (stops, basic) = match heat.level() {
                Level::Normal => (&colors.calm, Color::Cyan),
                Level::Poor => (&colors.alarm, Color::Magenta),
                Level::Bad | Level::Worst => (&colors.alarm, Color::LightRed),
            };
            let exact = Rgb::along(stops, heat.position());
            let ink = Rgb([if exact.luma() > 130 { 0x14 } else { 0xe8 }; 3]);
            (fit(exact, basic), fit(ink, Color::Reset))
        };
        Self {
            name: palette.name.clone(),
            charset,
            depth,
            background: or_terminal(colors.background),
            text: or_terminal(colors.text),
            faint: fit(colors.faint, Color::Reset),
            border: fit(colors.border, Color::DarkGray),
            accent: fit(colors.accent, Color::Cyan),
            good: fit(colors.good, Color::Green),
            warning: fit(colors.warning, Color::Yellow),
            bad: fit(colors.bad, Color::LightRed),
            ramp: (0..Heat::STEPS).map(Heat).map(step).collect(),
        }
    }

    /// This theme, and then the other built-in ones.
    pub fn with_other_built_ins(self) -> Vec<Self> {
        let others = Palette::built_in().filter(|palette| palette.name != self.name);
        let mut themes: Vec<_> = others
            .map(|palette| Self::new(&palette, self.depth, self.charset))
            .collect();
        themes.insert(0, self);
        themes
    }

    /// Whether colour alone can carry the scale, so that a character can show two cells.
    pub fn is_solid(&self) -> bool {
        matches!(self.depth, Depth::Indexed | Depth::Full) && self.charset == Charset::Unicode
    }

    pub fn color(&self, heat: Heat) -> Color {
        self.ramp[usize::from(heat.0)].0
    }

    pub fn state_color(&self, state: State) -> Color {
        match state {
            State::SameHost => self.border,
            State::Busy | State::CpuBound | State::SlowUnderLoad => self.good,
            State::Failed => self.warning,
            _ if state.is_fault() => self.bad,
            _ => self.faint,
        }
    }

    pub fn health_color(&self, health: Health) -> Color {
        match health {
            Health::Untested => self.border,
            Health::NoFinding => self.color(Heat::TYPICAL),
            Health::Suspect => self.warning,
            Health::Faulty => self.bad,
        }
    }

    /// For text on a cell.
    pub fn ink(&self, heat: Heat) -> Color {
        self.ramp[usize::from(heat.0)].1
    }

    /// A label on a patch of `color`, which stands out with no colours too.
    pub fn badge(&self, color: Color) -> Style {
        Style::new().fg(color).bg(self.background).bold().reversed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heat_keeps_the_level_of_its_severity() {
        for severity in (-300..900).map(|step| Severity(step as f32 / 300.0)) {
            assert_eq!(Heat::of(severity).level(), severity.level(), "{severity:?}");
        }
    }

    #[test]
    fn in_every_theme_a_worse_cell_stands_out_more() {
        for Palette { name, colors } in Palette::built_in() {
            let background = colors.background.unwrap().luma();
            let stops = colors.calm.iter().chain(&colors.alarm);
            let contrasts: Vec<_> = stops.map(|stop| stop.luma().abs_diff(background)).collect();
            assert!(contrasts.is_sorted(), "{name}: {contrasts:?}");
        }
    }

    #[test]
    fn with_256_colours_calm_alarm_and_background_stay_apart() {
        for palette in Palette::built_in() {
            let theme = Theme::new(&palette, Depth::Indexed, Charset::Unicode);
            let (calm, alarm) = theme.ramp.split_at(Heat::CALM_STEPS.into());
            for (color, _) in calm {
                assert_ne!(*color, theme.background, "{}", theme.name);
                assert!(
                    alarm.iter().all(|(loud, _)| loud != color),
                    "{}",
                    theme.name
                );
            }
        }
    }
}
