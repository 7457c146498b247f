//! `load`.

use std::fs;

use crate::{Sandbox, numbered_lines};

#[test]
fn entries_in_any_order_are_stored_and_the_last_of_a_key_wins() {
    const COUNT: u32 = 20_000;
    let stale = numbered_lines(0..COUNT / 2).replace("\"value\":\"", "\"value\":\"stale");
    let shuffled = numbered_lines((0..COUNT).map(|number| number * 7919 % COUNT));
    for input in [numbered_lines(0..COUNT), numbered_lines((0..COUNT).rev()), stale.clone() + &shuffled] {
        let ebb = Sandbox::new();
        ebb.feed("load db -", &stale).ok();
        fs::write(ebb.path("input"), &input).unwrap();
        assert_eq!(ebb.ok("load db input"), format!("loaded {},000 entries\n", input.lines().count() / 1000));
        assert!(ebb.ok("dump db") == numbered_lines(0..COUNT));
    }
}

#[test]
fn families_may_be_interleaved() {
    let ebb = Sandbox::new();
    let line = |(family, key, value)| format!(r#"{{"family":"{family}","key":"{key}","value":"{value}"}}"#);
    let lines = [("a", 1, 1), ("b", 1, 2), ("a", 2, 3), ("a", 1, 4), ("c", 1, 5), ("b", 1, 6), ("c", 1, 7)].map(line);
    ebb.feed("load db -", lines.join("\n")).ok();
    assert_eq!(ebb.ok("dump db"), [("a", 1, 4), ("a", 2, 3), ("b", 1, 6), ("c", 1, 7)].map(line).join("\n") + "\n");
}

#[test]
fn files_are_read_as_people_save_them() {
    let jsonl = "{\"key\": \"a\", \"value\": \"\\u00e9\"}\n{\"value_hex\":\"0xAb\",\"key\":\"b\",\"value\":null}\n";
    let ldb = "0x61 ==> 0xC3A9\n0X62==>0xab\nKeys in range: 2\n";
    for (format, text) in [("jsonl", jsonl), ("ldb", ldb)] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for input in [
            text.trim_end().into(),
            format!("\n \n{}", text.replace('\n', " \t\n\n  ")).into_bytes(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.repeat(2).into_bytes(),
        ] {
            let ebb = Sandbox::new();
            ebb.feed(&format!("load db - --format {format}"), input).ok();
            assert_eq!(ebb.ok("scan db"), "a\té\nb\t\\xab\n");
        }
    }
}

#[test]
fn a_bad_first_line_is_explained_and_leaves_no_database() {
    let ebb = Sandbox::new();
    let huge_key = format!(r#"{{"key":"{}","value":""}}"#, "k".repeat(ebbdb::KEY_BYTES_MAX + 1));
    let jsonl = [
        (r#"{"key":"a","valeu":"b"}"#, "unknown field `valeu`"),
        (r#"{"key":"a","\u001b[2J":"b"}"#, r"unknown field `\u{1b}[2J`"),
        (r#"{"key":"a","key":"b","value":""}"#, "duplicate field `key`"),
        (r#"{"key":"a","key_hex":"61","value":""}"#, "both `key` and `key_hex`"),
        (r#"{"key":"a","value":"","written_ms":1,"expires_ms":2}"#, "both `written_ms` and `expires_ms`"),
        (r#"{"key":"a","value":null}"#, "`value` or `value_hex` is missing or null"),
        (r#"{"key":17,"value":""}"#, "bad `key`: invalid type: integer `17`, expected a string"),
        (r#"{"key":"a","value":{"b":1}}"#, "bad `value`: invalid type: map"),
        (r#"{"key":"a","value_hex":"abc"}"#, "bad `value_hex`: it has an odd number"),
        (r#"{"key":"a","value":"","expires_ms":-1}"#, "bad `expires_ms`"),
        (r#"{"key":"a","value":"","expires_ms":1800000000000000000}"#, "bad `expires_ms`: invalid value"),
        (r#"{"key":"a","value":"","expires_ms":1800000000.25}"#, "bad `expires_ms`: invalid value"),
        (r#"{"key":"a","value":"","family":""}"#, "`family` is empty"),
        (r#"{"key":"a","value":"","event_time_ms":1}"#, "`event_time_ms` takes a line of its own"),
        (r#"{"key":"a","value":"","options":{}}"#, "`options` takes a line of its own"),
        (r#"{"options":{"ttl_ms":0}}"#, "bad `options.ttl_ms`"),
        (r#"{"key":"a","value":"cut sh"#, "not one whole JSON object"),
        (r#"{"key":"a","value":""}{"key":"b","value":""}"#, "not one whole JSON object: trailing characters"),
        (r#"[null,"a",null,"b"]"#, "expected one JSON object on each line"),
        ("0x61 ==> 0x62", "this looks like the output of ldb"),
        (&huge_key, "the key is over the limit of 8 MiB"),
    ];
    let ldb = [
        ("cafe ==> beef", "the key does not begin with 0x"),
        ("0x61 ==> 0x62 ==> 0x63", "bad value: ' ' is not a hexadecimal digit"),
        ("0x61", "expected `0xKEY ==> 0xVALUE`"),
        (r#"{"key":"a","value":""}"#, "this looks like JSON"),
    ];
    for (format, cases) in [("jsonl", &jsonl[..]), ("ldb", &ldb[..])] {
        for (line, message) in cases {
            let outcome = ebb.feed(&format!("load db - --format {format}"), format!("\n{line}\n"));
            crate::assert_has(&outcome.stderr, "nothing was stored");
            outcome.expect(2, &format!("standard input, line 2: {message}"));
        }
    }
    ebb.feed("load db -", b"{\"key\":\"caf\xe9\",\"value\":\"\"}").expect(2, "column 12 is not UTF-8");
    ebb.feed("load db - --family a", r#"{"family":"b","key":"","value":""}"#).expect(2, r#"but --family is "a""#);
    ebb.run("load db missing.jsonl").expect(2, "cannot open missing.jsonl");
    ebb.run("load db .").expect(2, "cannot ");
    assert!(!ebb.path("db").exists());
}

#[test]
fn a_later_bad_line_keeps_exactly_the_entries_before_it() {
    for before in [numbered_lines(0..3), numbered_lines((0..3).rev())] {
        let ebb = Sandbox::new();
        let outcome = ebb.feed("load db -", before + "\n{}\n" + &numbered_lines(3..9));
        outcome.expect(2, "line 5: `key` or `key_hex` is missing or null; stored 3 entries before it, and none after");
        assert_eq!(ebb.ok("dump db"), numbered_lines(0..3));
    }
}

#[test]
fn an_empty_file_makes_an_empty_family() {
    let ebb = Sandbox::new();
    assert_eq!(ebb.ok("load db -"), "loaded 0 entries\n");
    assert_eq!(ebb.ok("scan db"), "");
}

#[test]
fn a_lifetime_goes_to_the_entries_without_a_time() {
    let ebb = Sandbox::new();
    let input = r#"{"event_time_ms":5000}
{"key":"a","value":""}
{"key":"b","value":"","written_ms":4500.0}
{"key":"c","value":"","written_ms":4000}
{"key":"d","value":"","expires_ms":5000}
"#;
    ebb.feed("load db - --ttl 1s --lifetime 1m", input).expect(0, "2 entries had already expired");
    let expected = r#"{"event_time_ms":5000}
{"options":{"ttl_ms":1000}}
{"key":"a","value":"","expires_ms":65000}
{"key":"b","value":"","written_ms":4500}
"#;
    assert_eq!(ebb.ok("dump db"), expected);
    ebb.feed("load other -", input).expect(0, "2 entries with `written_ms` will not expire");
}

#[test]
fn a_file_never_expires_what_the_database_holds() {
    let ebb = Sandbox::new();
    let header = |time, ttl| format!("{{\"event_time_ms\":{time}}}\n{{\"options\":{{\"ttl_ms\":{ttl}}}}}\n");
    ebb.feed("load db -", header(10, 1000) + &numbered_lines(0..1)).ok();
    let before = ebb.ok("dump db");
    ebb.feed("load db -", header(10, 1)).expect(0, "keeps a TTL of 1s; the file has a TTL of 1ms");
    ebb.feed("load db -", header(9000, 1000)).expect(0, "keeps its event time of 10 ms; the file has 9000 ms");
    ebb.feed("load db - --ttl 1ms", numbered_lines(1..2)).expect(2, "exists with a TTL of 1s");
    assert_eq!(ebb.ok("dump db"), before);

    ebb.ok("put plain k v");
    ebb.feed("load plain -", before).expect(2, "the database runs on the system's time");
}
