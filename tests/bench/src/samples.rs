//! Summing up repeated measurements.

/// Not a number, if there are none.
pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_unstable_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied().unwrap_or(f64::NAN)
}

/// To three figures.
pub fn shown(value: f64) -> String {
    let (scaled, suffix) = match value {
        _ if value.is_nan() => return "-".to_owned(),
        1e6.. => (value / 1e6, " M"),
        1e4.. => (value / 1e3, " k"),
        _ => (value, ""),
    };
    let decimals = [100.0, 10.0].iter().filter(|&&bound| scaled < bound).count();
    format!("{scaled:.decimals$}{suffix}")
}

/// Two cells of a table: the median, and the range.
pub fn spread(samples: Vec<f64>) -> String {
    let (least, most) =
        samples.iter().fold((f64::MAX, 0.0), |(least, most), &sample| (sample.min(least), sample.max(most)));
    format!("{} | {} to {}", shown(median(samples)), shown(least), shown(most))
}

/// Seven, unless `ROUNDS` says otherwise.
pub fn rounds() -> anyhow::Result<usize> {
    Ok(std::env::var("ROUNDS").map_or(Ok(7), |rounds| rounds.parse())?)
}
