//! One line of a benchmark's result.

use std::fmt;

pub struct Figure {
    what: String,
    /// One value for each round, in ascending order.
    values: Vec<f64>,
    unit: &'static str,
    limit: Option<f64>,
    /// The limit is a least value, not a greatest.
    is_floor: bool,
}

impl Figure {
    pub fn new(what: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self::of_rounds(what, [value], unit)
    }

    /// Shows the median, and the range beside it.
    pub fn of_rounds(
        what: impl Into<String>,
        values: impl IntoIterator<Item = f64>,
        unit: &'static str,
    ) -> Self {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        Self {
            what: what.into(),
            values,
            unit,
            limit: None,
            is_floor: false,
        }
    }

    /// Noise can make either cost seem negative, and then there is no ratio.
    pub fn ratio(what: impl Into<String>, ours: f64, peers: f64) -> Self {
        Self::new(
            what,
            if ours >= 0.0 && peers > 0.0 {
                ours / peers
            } else {
                f64::NAN
            },
            "x",
        )
    }

    pub fn at_most(self, limit: impl Into<Option<f64>>) -> Self {
        Self {
            limit: limit.into(),
            ..self
        }
    }

    pub fn at_least(self, limit: f64) -> Self {
        Self {
            is_floor: true,
            ..self.at_most(limit)
        }
    }

    pub fn value(&self) -> f64 {
        median(&self.values)
    }
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    match sorted.len() {
        0 => f64::NAN,
        count => sorted[(count - 1) / 2].midpoint(sorted[count / 2]),
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            what,
            values,
            unit,
            limit,
            is_floor,
        } = self;
        let value = self.value();
        if value.is_nan() {
            return write!(f, "{what:<52}lost in the noise");
        }
        let digits = match *unit {
            "instructions" | "ns" => 0,
            "x" => 3,
            _ => 2,
        };
        write!(f, "{what:<52}{value:>9.digits$} {unit}")?;
        if let [low, .., high] = values.as_slice() {
            write!(f, "  ({low:.digits$} to {high:.digits$})")?;
        }
        if let Some(limit) = limit {
            let is_met = if *is_floor {
                value >= *limit
            } else {
                value <= *limit
            };
            let verdict = if is_met { "met" } else { "MISSED" };
            write!(f, "  target {limit}: {verdict}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(figure: Figure) -> String {
        figure
            .to_string()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn the_median_decides_whether_a_target_is_met() {
        let figure = Figure::of_rounds("a", [4.0, 1.0, 2.0, 9.0], "s");
        assert_eq!(
            words(figure.at_most(2.5)),
            "a 3.00 s (1.00 to 9.00) target 2.5: MISSED"
        );
        assert_eq!(
            words(Figure::ratio("b", 1.0, 4.0).at_most(0.5)),
            "b 0.250 x target 0.5: met"
        );
    }

    #[test]
    fn no_target_is_met_by_a_negative_cost() {
        assert!(Figure::ratio("c", -1.0, 4.0).value().is_nan());
        assert_eq!(
            words(Figure::ratio("c", 1.0, -4.0).at_most(0.5)),
            "c lost in the noise"
        );
    }
}
