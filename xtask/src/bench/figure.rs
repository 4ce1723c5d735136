//! One line of a benchmark's result.

use std::fmt;

pub struct Figure {
    what: String,
    value: f64,
    spread: Option<Spread>,
    unit: &'static str,
    limit: Option<f64>,
    /// The limit is a least value, not a greatest.
    is_floor: bool,
}

#[derive(Clone, Copy)]
enum Spread {
    /// The least and the greatest of the rounds.
    Range { low: f64, high: f64 },
    /// Where the true value lies, with 95% confidence.
    Confidence { low: f64, high: f64 },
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
            value: median(&values),
            spread: match values[..] {
                [low, .., high] => Some(Spread::Range { low, high }),
                _ => None,
            },
            unit,
            limit: None,
            is_floor: false,
        }
    }

    /// The geometric mean of independent ratios, with its confidence interval. Too few for that
    /// are shown as rounds.
    pub fn of_pairs(what: impl Into<String>, ratios: impl Iterator<Item = f64>) -> Self {
        const FEWEST: usize = 30;
        /// Student's t for the fewest, which errs on the wide side for more.
        const DEVIATIONS: f64 = 2.05;
        let ratios: Vec<f64> = ratios.collect();
        if ratios.len() < FEWEST {
            return Self::of_rounds(what, ratios, "x");
        }
        let (logs, count) = (ratios.iter().map(|ratio| ratio.ln()), ratios.len() as f64);
        let mean = logs.clone().sum::<f64>() / count;
        let variance = logs.map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let margin = DEVIATIONS * (variance / count).sqrt();
        Self {
            spread: Some(Spread::Confidence {
                low: (mean - margin).exp(),
                high: (mean + margin).exp(),
            }),
            ..Self::new(what, mean.exp(), "x")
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
        self.value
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
            value,
            spread,
            unit,
            limit,
            is_floor,
        } = self;
        if value.is_nan() {
            return write!(f, "{what:<52}lost in the noise");
        }
        let digits = match *unit {
            "instructions" | "ns" => 0,
            "x" => 3,
            _ => 2,
        };
        write!(f, "{what:<52}{value:>9.digits$} {unit}")?;
        match spread {
            Some(Spread::Range { low, high }) => {
                write!(f, "  ({low:.digits$} to {high:.digits$})")?
            }
            Some(Spread::Confidence { low, high }) => {
                write!(f, "  (95%: {low:.digits$} to {high:.digits$})")?
            }
            None => {}
        }
        if let Some(limit) = limit {
            let is_met = if *is_floor {
                value >= limit
            } else {
                value <= limit
            };
            let verdict = match spread {
                Some(Spread::Confidence { low, high }) if (low..high).contains(&limit) => {
                    "undecided; raise --rounds"
                }
                _ if is_met => "met",
                _ => "MISSED",
            };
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
    fn pairs_meet_a_target_only_with_their_whole_interval() {
        let verdict = |pairs: usize, limit: f64| {
            let ratios = [0.8, 1.25].into_iter().cycle().take(pairs);
            words(Figure::of_pairs("d", ratios).at_most(limit))
        };
        assert_eq!(
            verdict(100, 1.05),
            "d 1.000 x (95%: 0.955 to 1.047) target 1.05: met"
        );
        assert!(verdict(100, 1.03).ends_with("undecided; raise --rounds"));
        assert!(verdict(100, 0.95).ends_with("MISSED"));
        assert!(verdict(4, 1.03).contains("(0.800 to 1.250)"));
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
