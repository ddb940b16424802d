//! A figure in the few columns of a tile. It may be rounded, and is never cut.

use crate::model::grade::Measure;

pub struct FigureFormat {
    measure: Measure,
    width: usize,
    /// Where a usual figure has no room for its unit, the map's title gives it.
    pub title_unit: Option<String>,
}

impl FigureFormat {
    /// For tiles with `width` columns of text, on a map whose figures are mostly near `usual`.
    pub fn new(measure: Measure, width: usize, usual: Option<f64>) -> Self {
        let too_long = usual.map(|usual| measure.format(usual));
        let too_long = too_long.filter(|usual| compact(usual).chars().count() > width);
        Self {
            measure,
            width,
            title_unit: too_long.and_then(|usual| Some(usual.split_once(' ')?.1.to_owned())),
        }
    }

    /// `191M`, `22µs`, `4ms` or `22`, after `prefix`. `None` if no form fits.
    pub fn format(&self, prefix: &str, figure: f64) -> Option<String> {
        let full = self.measure.format(figure);
        let end = full.rfind(|c: char| c.is_ascii_digit())? + 1;
        let (number, unit) = full.split_at(end);
        let unit = match self.title_unit.as_deref() == Some(unit.trim_start()) {
            true => String::new(),
            false => compact(unit),
        };
        let rounded = |decimals| {
            let rounded = format!("{:.decimals$}", number.parse::<f64>().ok()?);
            rounded
                .contains(|c| ('1'..='9').contains(&c))
                .then_some(rounded)
        };
        let numbers = [Some(number.to_owned()), rounded(1), rounded(0)];
        let numbers = numbers.into_iter().flatten().flat_map(|number| {
            let without_zero = number.strip_prefix("0.").map(|rest| format!(".{rest}"));
            [Some(number), without_zero]
        });
        let mut forms = numbers.flatten().map(|it| format!("{prefix}{it}{unit}"));
        forms.find(|form| form.chars().count() <= self.width)
    }
}

fn compact(figure: &str) -> String {
    figure.replace(' ', "").replace("b/s", "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_keeps_its_unit_or_shares_the_titles() {
        let within = |width, measure, usual, figure| {
            FigureFormat::new(measure, width, Some(usual)).format("", figure)
        };
        let round_trip = |width, figure| within(width, Measure::P50, 22e3, figure);
        assert_eq!(round_trip(5, 4.3e6).unwrap(), "4.3ms");
        assert_eq!(round_trip(4, 4.3e6).unwrap(), "4ms");
        assert_eq!(round_trip(4, 22e3).unwrap(), "22µs");
        assert_eq!(round_trip(3, 22e3).unwrap(), "22");
        assert_eq!(round_trip(3, 43e6), None);
        assert_eq!(within(4, Measure::Rate, 191e6, 191e6).unwrap(), "191M");
        assert_eq!(within(4, Measure::Loss, 0.0, 0.0025).unwrap(), ".25%");
        assert_eq!(within(3, Measure::Loss, 0.0, 0.0002), None);
        assert_eq!(within(4, Measure::Asymmetry, 1.0, 0.25).unwrap(), "-75%");
    }
}
