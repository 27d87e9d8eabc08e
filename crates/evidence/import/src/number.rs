//! Numbers as tools print them.

/// A finite number with a decimal point or a decimal comma. It may be negative.
pub fn decimal(word: &str) -> Option<f64> {
    let digits = word.strip_prefix('-').unwrap_or(word);
    let (whole, part) = digits.split_once(['.', ',']).unwrap_or((digits, ""));
    if whole.is_empty() || whole.len() + part.len() > 40 {
        return None;
    }
    let mut all = whole.bytes().chain(part.bytes());
    let value = all.try_fold(0.0, |sum, byte| {
        byte.is_ascii_digit().then(|| sum * 10.0 + f64::from(byte - b'0'))
    })?;
    let value = value / 10f64.powi(part.len() as i32);
    Some(if digits.len() < word.len() { -value } else { value })
}
