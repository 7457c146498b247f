//! Reads cases, runs them, and reports each one whose result differs.
//!
//! ```text
//! # A comment. A blank line ends a case.
//! command flag name=value
//!   input
//! =>
//!   expected output
//! ```
//!
//! All times are in seconds.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::str::FromStr;
use std::time::Duration;

use ebbdb_base::Timestamp;

pub struct Case<'a> {
    pub command: &'a str,
    pub arguments: Arguments<'a>,
    pub input: Vec<&'a str>,
}

/// Flags and `name=value` pairs. Dropping them fails if one was never asked for, so that no misspelling goes unnoticed.
pub struct Arguments<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Arguments<'a> {
    pub fn new(words: impl Iterator<Item = &'a str>) -> Self {
        Self(words.map(|word| word.split_once('=').unwrap_or((word, ""))).collect())
    }

    pub fn text(&mut self, name: &str) -> Option<&'a str> {
        self.0.remove(name)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.text(name).is_some()
    }

    pub fn number(&mut self, name: &str) -> Option<u64> {
        self.text(name).map(parse)
    }

    pub fn duration(&mut self, name: &str) -> Option<Duration> {
        self.number(name).map(Duration::from_secs)
    }

    /// The items of a value that has commas between them.
    pub fn list(&mut self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.text(name).into_iter().flat_map(|list| list.split(','))
    }
}

impl Drop for Arguments<'_> {
    fn drop(&mut self) {
        assert!(self.0.is_empty() || std::thread::panicking(), "unknown arguments: {:?}", self.0);
    }
}

pub fn parse<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap_or_else(|error| panic!("cannot parse {text:?}: {error:?}"))
}

pub fn time(seconds: u64) -> Timestamp {
    Timestamp::from_millis(1000 * seconds)
}

/// Gives every case in `text` to `run`, which returns the lines of its output.
pub fn check(path: &str, text: &str, run: fn(Case<'_>) -> Vec<String>) {
    let lines: Vec<_> = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.starts_with('#')).collect();
    let cases: Vec<_> = lines.split(|(_, line)| line.is_empty()).filter_map(<[_]>::split_first).collect();
    assert!(!cases.is_empty(), "{path} has no cases");
    let mut failures = Vec::new();
    for ((number, header), body) in cases {
        // The output of a failed test then says in which case a panic came.
        println!("{path}:{number}: {header}");
        let body: Vec<_> = body.iter().map(|&(_, line)| line).collect();
        let arrow = body.iter().position(|&line| line == "=>").expect("a case has a line `=>`");
        let (input, expected) = (body[..arrow].to_vec(), &body[arrow + 1..]);
        let mut words = header.split_whitespace();
        let mut actual = run(Case { command: words.next().unwrap(), arguments: Arguments::new(words), input });
        if actual.is_empty() {
            actual.push("nothing".to_owned());
        }
        if actual != expected {
            let (expected, actual) = (expected.join("\n  "), actual.join("\n  "));
            failures.push(format!("{path}:{number}: {header}\nexpected\n  {expected}\nbut got\n  {actual}"));
        }
    }
    assert!(failures.is_empty(), "\n{}\n", failures.join("\n\n"));
}
