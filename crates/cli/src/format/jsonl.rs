//! JSON Lines.

use std::borrow::Cow;
use std::io::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ebbdb::{Stamp, Timestamp};
use serde::Deserialize;

use super::time::Time;
use super::{Entry, Options, Record, hex, ldb, text};

/// Every field that a line may have. `null` is as good as none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct Line<'a> {
    family: Option<Text<'a>>,
    key: Option<Text<'a>>,
    key_hex: Option<Text<'a>>,
    value: Option<Text<'a>>,
    value_hex: Option<Text<'a>>,
    written_ms: Option<Time>,
    expires_ms: Option<Time>,
    options: Option<Options>,
    event_time_ms: Option<Time>,
}

/// A string that borrows from the line unless it has escapes. Directly inside an `Option`, a `Cow` always copies.
#[derive(Deserialize)]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads a line that is not blank.
#[inline]
pub fn parse(line: &[u8]) -> Result<Record<'_>> {
    // Serde would also take an array, field by field.
    if !line.trim_ascii_start().starts_with(b"{") {
        ensure!(ldb::split(line).is_none(), "this looks like the output of ldb; add `--format ldb`");
        bail!(r#"expected one JSON object on each line, as in {{"key": "a", "value": "b"}}"#);
    }
    let line = str::from_utf8(line).map_err(|error| {
        let column = error.valid_up_to() + 1;
        anyhow!("column {column} is not UTF-8; save the file as UTF-8, and put other bytes in key_hex or value_hex")
    })?;
    serde_json::from_str::<Line<'_>>(line).map_err(|error| explain(line, &error))?.into_record()
}

/// Names the field. That takes a slower parser, so it is run only on a line that has failed.
#[cold]
fn explain(line: &str, error: &serde_json::Error) -> anyhow::Error {
    let message = error.to_string();
    // Serde's line is always 1.
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    match serde_path_to_error::deserialize::<_, Line<'_>>(&mut serde_json::Deserializer::from_str(line)) {
        _ if !error.is_data() => anyhow!("not one whole JSON object: {message} at column {}", error.column()),
        Err(traced) if message.starts_with("invalid") => anyhow!("bad `{}`: {message}", traced.path()),
        _ => anyhow!("{message}"),
    }
}

impl<'a> Line<'a> {
    #[inline]
    fn into_record(self) -> Result<Record<'a>> {
        let family = self.family.map(|name| name.0);
        ensure!(family.as_deref() != Some(""), "`family` is empty");
        let stamp = match (self.written_ms, self.expires_ms) {
            (None, None) => Stamp::Timeless,
            (Some(written), None) => Stamp::Written(written.0),
            (None, Some(expires)) => Stamp::Deadline(expires.0),
            (Some(_), Some(_)) => bail!("both `written_ms` and `expires_ms` are given; an entry has one time"),
        };
        let (key, value) = (bytes("key", self.key, self.key_hex)?, bytes("value", self.value, self.value_hex)?);
        let is_entry = key.is_some() || value.is_some() || stamp != Stamp::Timeless;
        match (self.options, self.event_time_ms) {
            (None, None) => {
                let key = key.context("`key` or `key_hex` is missing or null")?;
                let value = value.context("`value` or `value_hex` is missing or null")?;
                Ok(Record::Entry(Entry { family, key, value, stamp }))
            }
            (Some(options), None) if !is_entry => Ok(Record::Family { name: family, options }),
            (None, Some(now)) if !is_entry && family.is_none() => Ok(Record::EventTime(now.0)),
            (_, Some(_)) => bail!("`event_time_ms` takes a line of its own; an entry's time is `written_ms`"),
            (Some(_), None) => bail!("`options` takes a line of its own, with no other field but `family`"),
        }
    }
}

#[inline]
fn bytes<'a>(field: &str, text: Option<Text<'a>>, digits: Option<Text<'a>>) -> Result<Option<Cow<'a, [u8]>>> {
    Ok(match (text, digits) {
        (Some(Text(Cow::Borrowed(text))), None) => Some(text.as_bytes().into()),
        (Some(Text(Cow::Owned(text))), None) => Some(text.into_bytes().into()),
        (None, Some(Text(digits))) => {
            Some(hex::decode(digits.as_bytes()).with_context(|| format!("bad `{field}_hex`"))?.into())
        }
        (None, None) => None,
        (Some(_), Some(_)) => bail!("both `{field}` and `{field}_hex` are given"),
    })
}

/// Writes the lines of one family.
pub struct Writer {
    /// How each line begins.
    opening: Vec<u8>,
    is_all_hex: bool,
}

impl Writer {
    pub fn new(family: Option<&str>, is_all_hex: bool) -> Self {
        let mut opening = b"{".to_vec();
        if let Some(name) = family {
            opening.extend_from_slice(br#""family":"#);
            text::write_json(&mut opening, name);
            opening.push(b',');
        }
        Self { opening, is_all_hex }
    }

    pub fn write_options(&self, out: &mut Vec<u8>, options: Options) {
        out.extend_from_slice(&self.opening);
        out.extend_from_slice(br#""options":"#);
        serde_json::to_writer(&mut *out, &options).expect("plain fields, written to memory");
        out.push(b'}');
    }

    #[inline]
    pub fn write_entry(&self, out: &mut Vec<u8>, key: &[u8], value: &[u8], stamp: Stamp) {
        out.extend_from_slice(&self.opening);
        self.write_bytes(out, br#""key"#, key);
        self.write_bytes(out, br#","value"#, value);
        match stamp {
            Stamp::Timeless => {}
            Stamp::Written(time) => _ = write!(out, r#","written_ms":{}"#, time.as_millis()),
            Stamp::Deadline(time) => _ = write!(out, r#","expires_ms":{}"#, time.as_millis()),
        }
        out.push(b'}');
    }

    /// `field` lacks its closing quote, so that `_hex` can follow.
    #[inline]
    fn write_bytes(&self, out: &mut Vec<u8>, field: &[u8], bytes: &[u8]) {
        out.extend_from_slice(field);
        if !self.is_all_hex
            && let Ok(string) = str::from_utf8(bytes)
        {
            out.extend_from_slice(br#"":"#);
            text::write_json(out, string);
        } else {
            out.extend_from_slice(br#"_hex":""#);
            hex::write_lower(out, bytes);
            out.push(b'"');
        }
    }
}

pub fn write_event_time(out: &mut Vec<u8>, now: Timestamp) {
    _ = write!(out, r#"{{"event_time_ms":{}}}"#, now.as_millis());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_text() -> impl Strategy<Value = String> {
        prop_oneof![prop::collection::vec(any::<char>(), 1..40).prop_map(String::from_iter), "[ -~\n]{1,80}"]
    }

    fn any_bytes() -> impl Strategy<Value = Vec<u8>> {
        prop_oneof![any::<Vec<u8>>(), any_text().prop_map(String::into_bytes)]
    }

    fn any_stamp() -> impl Strategy<Value = Stamp> {
        let time = || (0..=Timestamp::MAX.as_millis()).prop_map(Timestamp::from_millis);
        prop_oneof![Just(Stamp::Timeless), time().prop_map(Stamp::Written), time().prop_map(Stamp::Deadline)]
    }

    proptest! {
        #[test]
        fn any_entry_is_read_back_from_a_line_with_no_control_character(
            family in prop::option::of(any_text()), key in any_bytes(), value in any_bytes(), stamp in any_stamp(),
            is_all_hex: bool,
        ) {
            let mut line = Vec::new();
            Writer::new(family.as_deref(), is_all_hex).write_entry(&mut line, &key, &value, stamp);
            prop_assert!(!str::from_utf8(&line).unwrap().contains(char::is_control));
            let Record::Entry(entry) = parse(&line).unwrap() else { panic!("not an entry") };
            prop_assert_eq!(entry, Entry { family: family.map(Cow::from), key: key.into(), value: value.into(), stamp });
        }
    }
}
