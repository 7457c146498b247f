//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};

use crate::format::text;

const BUFFER_BYTES: usize = 64 << 10;

/// Buffers whole lines, so that the formats append to memory and cannot fail.
pub struct Output {
    buffer: Vec<u8>,
    sink: Box<dyn Write>,
}

impl Output {
    pub fn new(sink: impl Write + 'static) -> Self {
        Self { buffer: Vec::new(), sink: Box::new(sink) }
    }

    /// Adds a line of a report. It is held until the end, so that a closed pipe never cuts short the work reported.
    pub fn report(&mut self, line: impl Display) {
        self.bytes(format!("{line}\n").as_bytes());
    }

    /// Adds a line of data, which `fill` appends to the buffer.
    #[inline]
    pub fn line(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        fill(&mut self.buffer);
        self.buffer.push(b'\n');
        if self.buffer.len() < BUFFER_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn flush(&mut self) -> Result<()> {
        let written = self.sink.write_all(&self.buffer).and_then(|()| self.sink.flush());
        self.buffer.clear();
        written.context("cannot write the output")
    }
}

/// Tells the user something. Messages quote users' files, so they are made safe for a terminal.
pub fn note(message: impl Display) {
    // If standard error is closed, there is nobody to tell.
    _ = writeln!(io::stderr(), "ebb: {}", text::without_controls(&message.to_string()));
}
