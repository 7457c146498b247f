//! The label that every binary file carries: what it is, its version, and the features that a reader must know.

use crate::codec::{Decoder, Encode};
use crate::{Error, Result};

/// The version that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileKind {
    /// The eight bytes that mark it.
    pub magic: [u8; 8],
    /// What messages call it.
    pub name: &'static str,
}

impl FileKind {
    /// Appends the label. Required features go by name, so that an older release can say which one it lacks.
    pub fn write_label(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.magic);
        out.extend_from_slice(&VERSION.to_le_bytes());
        out.put_varint(0);
    }

    /// Refuses bytes that do not begin with this kind's magic number.
    pub fn check_magic(&self, bytes: &[u8]) -> Result<()> {
        if bytes.starts_with(&self.magic) {
            return Ok(());
        }
        Err(Error::corruption(format!("not an ebbdb {}, or cut short: its magic number is missing", self.name)))
    }

    /// Reads the label. Verify its checksum first, so that damage is not taken for a newer format.
    pub fn read_label(&self, input: &mut Decoder<'_>) -> Result<()> {
        self.check_magic(input.take(self.magic.len())?)?;
        let version = u32::from_le_bytes(input.array()?);
        // The rest of a label of another version may be of another form.
        check_readable(self.name, version, &[])?;
        check_readable(self.name, version, &input.list(Decoder::text)?)
    }
}

/// Refuses a `what` that this release cannot read.
pub fn check_readable(what: &str, version: u32, required_features: &[String]) -> Result<()> {
    if version != VERSION {
        return Err(Error::unsupported(format!(
            "the {what} has format version {version}; this release reads {VERSION}"
        )));
    }
    match required_features.first() {
        Some(feature) => Err(Error::unsupported(format!("the {what} needs the unknown feature {feature:?}"))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    const KIND: FileKind = FileKind { magic: *b"ebbdbTST", name: "sample" };

    #[test]
    fn an_unknown_required_feature_is_refused_by_name() {
        let mut label = Vec::new();
        KIND.write_label(&mut label);
        KIND.read_label(&mut Decoder::new(&label)).unwrap();

        *label.last_mut().unwrap() = 1;
        label.put_bytes(b"blob-pointers");
        let error = KIND.read_label(&mut Decoder::new(&label)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("blob-pointers"), "{error}");
    }
}
