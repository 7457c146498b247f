//! Hexadecimal.

use anyhow::{Result, anyhow};
use const_hex::FromHexError;

/// The digits after `0x`, if `text` begins with that.
pub fn after_prefix(text: &[u8]) -> Option<&[u8]> {
    text.strip_prefix(b"0x").or_else(|| text.strip_prefix(b"0X"))
}

/// Reads digits of either case, with or without `0x`.
pub fn decode(text: &[u8]) -> Result<Vec<u8>> {
    let digits = after_prefix(text).unwrap_or(text);
    // The library would strip a second prefix.
    let decoded = if after_prefix(digits).is_some() { Err(FromHexError::OddLength) } else { const_hex::decode(digits) };
    decoded.map_err(|_| match digits.iter().find(|byte| !byte.is_ascii_hexdigit()) {
        Some(byte) => anyhow!("'{}' is not a hexadecimal digit", byte.escape_ascii()),
        None => anyhow!("it has an odd number of hexadecimal digits"),
    })
}

pub fn write_lower(out: &mut Vec<u8>, bytes: &[u8]) {
    const_hex::encode_to_slice(bytes, room_for(out, bytes)).expect("there is room");
}

pub fn write_upper(out: &mut Vec<u8>, bytes: &[u8]) {
    const_hex::encode_to_slice_upper(bytes, room_for(out, bytes)).expect("there is room");
}

fn room_for<'a>(out: &'a mut Vec<u8>, bytes: &[u8]) -> &'a mut [u8] {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    &mut out[start..]
}
