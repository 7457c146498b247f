//! A time in JSON.

use std::fmt;

use ebbdb::Timestamp;
use serde::de::{Deserialize, Deserializer, Error, Unexpected, Visitor};

/// A whole number of milliseconds. It may end in `.0`, as pandas writes any column that has gaps.
pub struct Time(pub Timestamp);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_u64(Millis)
    }
}

struct Millis;

impl Visitor<'_> for Millis {
    type Value = Time;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time in whole milliseconds")
    }

    fn visit_u64<E: Error>(self, millis: u64) -> Result<Time, E> {
        if millis > Timestamp::MAX.as_millis() {
            return Err(E::invalid_value(Unexpected::Unsigned(millis), &self));
        }
        Ok(Time(Timestamp::from_millis(millis)))
    }

    fn visit_f64<E: Error>(self, millis: f64) -> Result<Time, E> {
        if millis < 0.0 || millis.fract() != 0.0 {
            return Err(E::invalid_value(Unexpected::Float(millis), &self));
        }
        self.visit_u64(millis as u64)
    }
}
