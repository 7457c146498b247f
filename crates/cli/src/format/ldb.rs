//! The lines of RocksDB's `ldb dump --hex` and `ldb load --hex`.

use anyhow::{Context, Result, bail, ensure};
use ebbdb::Stamp;

use super::{Entry, hex};

/// `ldb dump` ends with this and a count.
const TRAILER: &[u8] = b"Keys in range:";

/// Reads a line that is trimmed and not empty. The trailer holds no entry.
pub fn parse(line: &[u8]) -> Result<Option<Entry<'static>>> {
    if line.strip_prefix(TRAILER).is_some_and(|count| count.trim_ascii().iter().all(u8::is_ascii_digit)) {
        return Ok(None);
    }
    ensure!(line[0] != b'{', "this looks like JSON; leave out `--format ldb`");
    let Some((key, value)) = split(line) else { bail!("expected `0xKEY ==> 0xVALUE`, as `ldb dump --hex` prints") };
    let (key, value) = (field("key", key)?.into(), field("value", value)?.into());
    Ok(Some(Entry { family: None, key, value, stamp: Stamp::Timeless }))
}

/// Parts a line at its arrow.
pub fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    const ARROW: &[u8; 3] = b"==>";
    let at = line.array_windows().position(|window| window == ARROW)?;
    Some((line[..at].trim_ascii(), line[at + ARROW.len()..].trim_ascii()))
}

fn field(what: &str, text: &[u8]) -> Result<Vec<u8>> {
    // Without `--hex`, ldb prints raw bytes, which may hold arrows and newlines or happen to look like digits.
    ensure!(hex::after_prefix(text).is_some(), "the {what} does not begin with 0x; run `ldb dump` with --hex");
    hex::decode(text).with_context(|| format!("bad {what}"))
}

pub fn write(out: &mut Vec<u8>, key: &[u8], value: &[u8]) {
    out.extend_from_slice(b"0x");
    hex::write_upper(out, key);
    out.extend_from_slice(b" ==> 0x");
    hex::write_upper(out, value);
}
