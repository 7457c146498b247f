//! Merge operators: updates that need no read.

/// Says what a key's operands add up to.
///
/// The engine may fold the older operands into a value at any time, so merging some and then the rest must give the
/// same as merging all at once. The name is stored with the family.
pub trait MergeOperator: Send + Sync + 'static {
    /// The name under which it is stored.
    fn name(&self) -> &str;

    /// Appends to `out` the value that `operands`, oldest first, make of `base`.
    ///
    /// An error fails the read that needed the value. A compaction keeps the operands as they are.
    fn merge(&self, key: &[u8], base: Option<&[u8]>, operands: &[&[u8]], out: &mut Vec<u8>) -> Result<(), String>;

    /// Appends to `out` one operand that does the work of `operands`, oldest first, and says whether there is one.
    fn combine(&self, _key: &[u8], _operands: &[&[u8]], _out: &mut Vec<u8>) -> bool {
        false
    }

    /// Refuses an operand before it is written.
    fn check_operand(&self, _operand: &[u8]) -> Result<(), String> {
        Ok(())
    }
}

/// Appends each operand to the value, with nothing between them.
#[derive(Clone, Copy, Debug)]
pub struct Append;

impl MergeOperator for Append {
    fn name(&self) -> &str {
        "ebbdb.append"
    }

    fn merge(&self, _: &[u8], base: Option<&[u8]>, operands: &[&[u8]], out: &mut Vec<u8>) -> Result<(), String> {
        let parts = base.iter().chain(operands);
        out.reserve(parts.clone().map(|part| part.len()).sum());
        parts.for_each(|part| out.extend_from_slice(part));
        Ok(())
    }

    fn combine(&self, key: &[u8], operands: &[&[u8]], out: &mut Vec<u8>) -> bool {
        self.merge(key, None, operands, out).is_ok()
    }
}

/// Adds each operand to the value. Both are 64-bit integers, little-endian, and the sum wraps.
#[derive(Clone, Copy, Debug)]
pub struct Counter;

impl Counter {
    /// The number in a counter's value, or `None` if the value is not eight bytes.
    pub fn decode(value: &[u8]) -> Option<i64> {
        value.try_into().ok().map(i64::from_le_bytes)
    }

    fn parse(value: &[u8]) -> Result<i64, String> {
        Self::decode(value).ok_or_else(|| format!("a counter takes 8 bytes, little-endian, not {}", value.len()))
    }
}

impl MergeOperator for Counter {
    fn name(&self) -> &str {
        "ebbdb.counter"
    }

    fn merge(&self, _: &[u8], base: Option<&[u8]>, operands: &[&[u8]], out: &mut Vec<u8>) -> Result<(), String> {
        let sum = base
            .iter()
            .chain(operands)
            .try_fold(0i64, |sum, part| Self::parse(part).map(|part| sum.wrapping_add(part)))?;
        out.extend_from_slice(&sum.to_le_bytes());
        Ok(())
    }

    fn combine(&self, key: &[u8], operands: &[&[u8]], out: &mut Vec<u8>) -> bool {
        self.merge(key, None, operands, out).is_ok()
    }

    fn check_operand(&self, operand: &[u8]) -> Result<(), String> {
        Self::parse(operand).map(|_| ())
    }
}
