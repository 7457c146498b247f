//! Sizes and durations, as people write and read them.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use ebbdb_base::{Error, Result, Timestamp};

/// Reads a duration such as `90s`, `7 days` or `1h 30m`, in the whole milliseconds that the engine keeps.
///
/// It refuses what could mean two things: a number with no unit, and `M`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let text = text.trim();
    let refuse = |why: String| Err(Error::invalid(why));
    if text.parse::<f64>().is_ok_and(|number| number.is_finite() && number > 0.0) {
        return refuse(format!("{text} has no unit: write \"{text}s\" for seconds, or use ms, m, h or d"));
    }
    if text.split(|character: char| !character.is_alphabetic()).any(|unit| unit == "M") {
        return refuse(format!("the M in {text:?} could be minutes or months: write \"min\" or \"months\""));
    }
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if duration > Timestamp::MAX.since(Timestamp::ZERO) => refuse(format!("{text:?} is too long")),
        Ok(duration) => Ok(match duration.as_millis() {
            0 if !duration.is_zero() => return refuse(format!("{text:?} is too short: it must be at least 1ms")),
            millis => Duration::from_millis(millis as u64),
        }),
        Err(_) => refuse(format!("{text:?} is not a duration such as \"90s\", \"1h 30m\" or \"7d\"")),
    }
}

/// Reads a size such as `256MB`, which is 256,000,000 bytes, or `256 MiB`, which is 268,435,456.
///
/// It refuses what could mean two things: `256M`, and a number with no unit that is under 1 MiB.
pub fn parse_size(text: &str) -> Result<u64> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (number, unit) = (number.trim().replace('_', ""), unit.to_uppercase());
    let why = match format!("{number}{unit}").parse::<ByteSize>() {
        Err(_) => format!("{text:?} is not a size such as \"256MB\" or \"1.5 GiB\""),
        Ok(ByteSize(u64::MAX)) => format!("{text:?} is too large"),
        Ok(size) if unit.is_empty() && size < ByteSize::mib(1) => {
            format!("{text} has no unit: write \"{number} MiB\", or \"{number} B\" for bytes")
        }
        Ok(_) if unit.len() == 1 && unit != "B" => {
            format!(
                "{text:?} could be in powers of 1000 or of 1024: write \"{number} {unit}B\" or \"{number} {unit}iB\""
            )
        }
        Ok(size) => return Ok(size.as_u64()),
    };
    Err(Error::invalid(why))
}

/// Shows a number of bytes to a few digits.
pub(crate) struct Size(pub(crate) u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteSize(self.0).display().iec().fmt(f)
    }
}

/// Shows a duration to a few digits.
pub(crate) struct Roughly(pub(crate) Duration);

impl fmt::Display for Roughly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(f64, &str); 4] = [(86_400.0, "days"), (3600.0, "hours"), (60.0, "minutes"), (1.0, "seconds")];
        let seconds = self.0.as_secs_f64();
        let (size, unit) = UNITS.into_iter().find(|&(size, _)| seconds >= 2.0 * size).unwrap_or((0.001, "ms"));
        let count = seconds / size;
        write!(f, "{} {unit}", if count < 10.0 { (count * 10.0).round() / 10.0 } else { count.round() })
    }
}
