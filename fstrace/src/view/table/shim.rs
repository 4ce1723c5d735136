// SHIM: only for the rounded amounts in the page's data.

/// The amount that a cell begins with, in a unit that lets the cells of a column be compared.
pub fn magnitude(cell: &str) -> Option<f64> {
    let cell = cell.trim_start_matches(['<', '>', '=']).replace(',', "");
    let mut words = cell.split(' ');
    let number: f64 = words.next()?.trim_end_matches('%').parse().ok()?;
    let factor = match words.next().unwrap_or_default().trim_end_matches("/s") {
        "us" => 1e3,
        "ms" => 1e6,
        "s" => 1e9,
        "min" => 60e9,
        "h" => 3600e9,
        unit => {
            let sizes = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
            1024_f64.powi(sizes.iter().position(|size| *size == unit).unwrap_or(0) as i32)
        }
    };
    Some(number * factor).filter(|amount| amount.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units;

    #[test]
    fn magnitudes_keep_the_order_of_every_unit() {
        for show in [units::duration, units::size, units::count] {
            let amounts = (0..63).map(|power| magnitude(&show(1 << power)).unwrap());
            assert!(amounts.is_sorted_by(|a, b| a < b));
        }
        assert_eq!(magnitude(">=2.00 ms"), Some(2e6));
        assert_eq!(magnitude("1.00 KiB/s"), Some(1024.0));
        assert_eq!(magnitude("3 EIO"), Some(3.0));
        assert_eq!([magnitude(""), magnitude("nan")], [None, None]);
    }
}
