//! JSON documents that carry their kind, their version and a checksum.
//!
//! The checksum is over the compact form with sorted keys, so a document still reads after a tool has reformatted it.

use ebbdb_base::{Error, Result, checksum, format};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Room for about a million tables.
pub(crate) const DOCUMENT_BYTES_MAX: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: String,
    version: u32,
    required_features: Vec<String>,
    checksum: String,
    body: Value,
}

fn checksum_of(body: &mut Value) -> u32 {
    body.sort_all_objects();
    checksum::placed(body.to_string().as_bytes(), 0)
}

pub(crate) fn write(kind: &str, body: &impl Serialize) -> Vec<u8> {
    let mut body = serde_json::to_value(body).expect("documents have only strings for keys");
    let checksum = format!("{:08x}", checksum_of(&mut body));
    let envelope =
        Envelope { format: kind.to_owned(), version: format::VERSION, required_features: Vec::new(), checksum, body };
    let mut bytes = serde_json::to_vec(&envelope).expect("documents have only strings for keys");
    bytes.push(b'\n');
    bytes
}

pub(crate) fn read<T: DeserializeOwned>(kind: &str, bytes: &[u8]) -> Result<T> {
    let malformed = |cause: serde_json::Error| Error::corruption(format!("not a well-formed {kind}: {cause}"));
    // An editor on Windows may have put a byte-order mark in front.
    let mut envelope: Envelope =
        serde_json::from_slice(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)).map_err(malformed)?;
    if envelope.format != kind {
        return Err(Error::corruption(format!("this is {:?}, not {kind:?}", envelope.format)));
    }
    format::check_readable(kind, envelope.version, &envelope.required_features)?;
    let stored = u32::from_str_radix(&envelope.checksum, 16).ok();
    if !stored.is_some_and(|stored| checksum::matches(stored, checksum_of(&mut envelope.body))) {
        return Err(Error::corruption(format!("the checksum of the {kind} differs")));
    }
    serde_json::from_value(envelope.body).map_err(malformed)
}
