//! Compares the cost of a large message sent whole and in chunks.

use std::time::Duration;

use super::{ENDS, headings};
use crate::study::conclusion::{Conclusion, JsonObject, binary_size};
use crate::study::cost::{Cost, GB};
use crate::study::meter::EnergyMeter;
use crate::study::time_budget::Passes;
use crate::study::trial::plain;
use crate::study::{Abort, Testbed, Trial};
use crate::units::{Bytes, Share};
use crate::wire::script::Step;

pub const STAGE: &str = "a message sent whole and in chunks";
/// No piece divides it, as is usual for an application's messages.
const MESSAGE: Bytes = Bytes(3_000_001);

/// The cost per GB at each size that was measured, the smallest first.
pub struct CostCurve(pub Vec<(Bytes, f64)>);

pub struct Split {
    piece: Bytes,
    predicted_saving: Share,
    whole: Cost,
    in_pieces: Cost,
}

impl CostCurve {
    /// The cost of one message, on a straight line between the nearest sizes.
    fn message(&self, size: Bytes) -> Option<f64> {
        let one = |(size, per_gb): &(Bytes, f64)| (size.0 as f64, size.0 as f64 * per_gb / GB);
        let above = self.0.iter().position(|(known, _)| *known >= size)?;
        let (high, high_cost) = one(&self.0[above]);
        // Below the smallest size, a message costs what any message does.
        let Some((low, low_cost)) = above.checked_sub(1).map(|below| one(&self.0[below])) else {
            return Some(high_cost);
        };
        Some(low_cost + (high_cost - low_cost) * (size.0 as f64 - low) / (high - low))
    }

    /// ⌊M/s⌋·E(s) + E(M mod s)
    fn in_pieces(&self, message: Bytes, piece: Bytes) -> Option<f64> {
        let rest = match message.0 % piece.0 {
            0 => 0.0,
            rest => self.message(Bytes(rest))?,
        };
        Some((message.0 / piece.0) as f64 * self.message(piece)? + rest)
    }
}

impl Split {
    /// The piece that should be cheapest.
    pub fn best(curve: &CostCurve) -> Option<Self> {
        let pieces = curve
            .0
            .iter()
            .map(|(size, _)| *size)
            .filter(|size| *size < MESSAGE);
        let costs = pieces.filter_map(|piece| Some((piece, curve.in_pieces(MESSAGE, piece)?)));
        let (piece, cost) = costs.min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Self {
            piece,
            predicted_saving: Share(1.0 - cost / curve.message(MESSAGE)?),
            whole: Cost::default(),
            in_pieces: Cost::default(),
        })
    }

    pub async fn confirm(
        &mut self,
        testbed: &mut impl Testbed,
        meter: &EnergyMeter,
        share: f64,
    ) -> Result<(), Abort> {
        let mut passes = Passes::begin(testbed, STAGE, share);
        while passes.another(
            testbed,
            self.whole.is_precise() && self.in_pieces.is_precise(),
        ) {
            for (piece, cost) in [
                (MESSAGE, &mut self.whole),
                (self.piece, &mut self.in_pieces),
            ] {
                let trial = trial(piece, meter.window);
                cost.measure(testbed, meter, &trial, &ENDS).await?;
            }
        }
        Ok(())
    }

    pub fn to_json(&self) -> JsonObject {
        JsonObject::default()
            .with("message_bytes", MESSAGE)
            .with("piece_bytes", self.piece)
            .with("predicted_saving", self.predicted_saving)
            .with("whole", self.whole.to_json())
            .with("in_pieces", self.in_pieces.to_json())
    }

    pub fn conclude(&self, conclusion: &mut Conclusion) {
        let piece = binary_size(self.piece);
        let title = format!(
            "One {MESSAGE} message, whole and in chunks (predicted saving: {})",
            self.predicted_saving
        );
        let rows = [
            self.whole.row("whole".to_owned()),
            self.in_pieces.row(format!("in {piece} chunks")),
        ];
        conclusion.table(title, &headings("sent"), rows);
        let chunked = format!("{piece} chunks");
        let advice =
            self.in_pieces
                .compare(&chunked, &self.whole, &format!("one {MESSAGE} message"));
        conclusion.advice.extend(advice);
        conclusion.missing_unless(self.in_pieces.is_measured(), STAGE);
    }
}

/// Each message has arrived before the next one starts.
fn trial(piece: Bytes, span: Duration) -> Trial {
    let (count, rest) = ((MESSAGE.0 / piece.0) as u32, Bytes(MESSAGE.0 % piece.0));
    let round = |step: &dyn Fn(Bytes) -> Step| {
        let mut round = vec![Step::Repeat(count, vec![step(piece)])];
        round.extend((rest.0 > 0).then(|| step(rest)));
        round.push(Step::Barrier);
        round
    };
    let sending = round(&|size| Step::Send(plain(1), size));
    let receiving = round(&|size| Step::Receive(plain(0), size));
    Trial::new(span, [(0, sending), (1, receiving)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn curve(points: &[(u64, f64)]) -> CostCurve {
        CostCurve(
            points
                .iter()
                .map(|(size, cost)| (Bytes(*size), *cost))
                .collect(),
        )
    }

    #[test]
    fn the_remainder_is_a_message_of_its_own() {
        // Messages of 100 and 1,000 bytes cost 10 and 19.
        let curve = curve(&[(100, 0.1 * GB), (1000, 0.019 * GB)]);
        let cost = |message| curve.in_pieces(Bytes(message), Bytes(1000)).unwrap();
        assert_eq!([2000, 2500, 2001].map(cost), [38.0, 52.0, 48.0]);
    }

    #[test]
    fn the_best_piece_is_where_the_curve_is_lowest() {
        let split = Split::best(&curve(&[(64, 900.0), (65_536, 50.0), (4 << 20, 100.0)])).unwrap();
        assert_eq!(split.piece, Bytes(65_536));
        assert!((split.predicted_saving.0 - 0.5).abs() < 0.01);
    }
}
