//! The lines of the file that is loaded.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ebbdb::{KEY_BYTES_MAX, VALUE_BYTES_MAX};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::database::check_fits;
use crate::format::{Format, Record};
use crate::progress;

const BUFFER_BYTES: usize = 256 << 10;
/// JSON takes up to six bytes for one. The second key's worth is room for the other fields.
const LINE_BYTES_MAX: u64 = 6 * (VALUE_BYTES_MAX + 2 * KEY_BYTES_MAX) as u64;

pub struct Input {
    name: String,
    reader: BufReader<Box<dyn Read>>,
    format: Format,
    /// The family that was asked for, which no line may contradict.
    family: Option<String>,
    line: Vec<u8>,
    line_number: u64,
}

impl Input {
    pub fn open(path: &Path, format: Format, family: Option<String>) -> Result<Self> {
        let (name, bytes, size): (_, Box<dyn Read>, _) = if path == "-" {
            ("standard input".to_owned(), Box::new(io::stdin()), None)
        } else {
            let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
            let size = file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
            (path.display().to_string(), Box::new(file), size)
        };
        let bytes = progress::of_bytes("loading", size).wrap_read(bytes);
        // PowerShell redirects to UTF-16, with a byte-order mark. Anything else passes through unchanged.
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes);
        let reader = BufReader::with_capacity(BUFFER_BYTES, Box::new(text) as _);
        Ok(Self { name, reader, format, family, line: Vec::new(), line_number: 0 })
    }

    /// The file and the current line.
    pub fn place(&self) -> String {
        format!("{}, line {}", self.name, self.line_number)
    }

    /// Shows `look` the first record, if there is one, and leaves it for [`for_each`](Self::for_each).
    pub fn peek<T>(&mut self, look: impl FnOnce(&Record<'_>) -> T) -> Result<Option<T>> {
        while self.next_line()? {
            if let Some(record) = self.record()? {
                return Ok(Some(look(&record)));
            }
        }
        Ok(None)
    }

    /// Hands over each record from the current line on, and stays at the line where anything fails.
    pub fn for_each(&mut self, mut take: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        while !self.line.is_empty() {
            if let Some(record) = self.record()? {
                take(record)?;
            }
            self.next_line()?;
        }
        Ok(())
    }

    #[inline]
    fn next_line(&mut self) -> Result<bool> {
        self.line.clear();
        self.line_number += 1;
        let bytes =
            self.reader.by_ref().take(LINE_BYTES_MAX).read_until(b'\n', &mut self.line).context("cannot read")?;
        ensure!((bytes as u64) < LINE_BYTES_MAX, "the line is longer than any entry can be");
        Ok(bytes > 0)
    }

    #[inline]
    fn record(&self) -> Result<Option<Record<'_>>> {
        let record = self.format.parse(&self.line)?;
        let named = match &record {
            Some(Record::Entry(entry)) => {
                check_fits(&entry.key, &entry.value)?;
                entry.family.as_deref()
            }
            Some(Record::Family { name, .. }) => name.as_deref(),
            Some(Record::EventTime(_)) | None => None,
        };
        if let Some((named, asked)) = named.zip(self.family.as_deref()).filter(|(named, asked)| named != asked) {
            bail!("`family` is {named:?}, but --family is {asked:?}; leave out --family, or dump with it too");
        }
        Ok(record)
    }
}
