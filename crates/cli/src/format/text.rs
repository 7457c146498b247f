//! Text that is unambiguous, and safe on a terminal, whatever its bytes.

use std::io::Write;

use super::hex;

/// Whether a terminal would act on `character`, or show nothing for it.
fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}'
        )
}

/// Appends `bytes` with `\\`, `\t`, `\n`, `\r`, and `\xNN` for each byte that is hidden or not UTF-8.
pub fn write_escaped(out: &mut Vec<u8>, bytes: &[u8]) {
    let write_bytes = |out: &mut Vec<u8>, bytes: &[u8]| {
        for &byte in bytes {
            out.extend_from_slice(b"\\x");
            hex::write_lower(out, &[byte]);
        }
    };
    for chunk in bytes.utf8_chunks() {
        write_with(out, chunk.valid(), b"\"", |out, hidden| write_bytes(out, hidden.as_bytes()));
        write_bytes(out, chunk.invalid());
    }
}

/// `bytes`, as [`write_escaped`] writes them.
pub fn escaped(bytes: &[u8]) -> String {
    let mut out = Vec::new();
    write_escaped(&mut out, bytes);
    String::from_utf8(out).expect("whatever is not UTF-8 is escaped")
}

/// `json` on one line, with hidden characters escaped. They can only be inside its strings.
pub fn json_without_controls(json: &serde_json::Value) -> String {
    replace_hidden(&json.to_string(), |hidden| {
        hidden.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
    })
}

/// Appends `text` as a JSON string. JSON itself would let most hidden characters through.
pub fn write_json(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    write_with(out, text, b"\\\"", |out, hidden| {
        hidden.encode_utf16().for_each(|unit| _ = write!(out, "\\u{unit:04x}"))
    });
    out.push(b'"');
}

/// `message`, with hidden characters spelled out.
pub fn without_controls(message: &str) -> String {
    replace_hidden(message, |hidden| hidden.escape_default().to_string())
}

fn replace_hidden(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut safe = String::new();
    for character in text.chars() {
        if is_hidden(character) { safe.push_str(&spell(character)) } else { safe.push(character) }
    }
    safe
}

#[inline]
fn write_with(out: &mut Vec<u8>, mut text: &str, quote: &[u8], write_hidden: impl Fn(&mut Vec<u8>, &str)) {
    loop {
        let (plain, rest) = text.split_at(plain_length(text.as_bytes()));
        out.extend_from_slice(plain.as_bytes());
        let Some(character) = rest.chars().next() else { return };
        let (encoded, after) = rest.split_at(character.len_utf8());
        match character {
            '"' => out.extend_from_slice(quote),
            '\\' => out.extend_from_slice(b"\\\\"),
            '\t' => out.extend_from_slice(b"\\t"),
            '\n' => out.extend_from_slice(b"\\n"),
            '\r' => out.extend_from_slice(b"\\r"),
            _ if is_hidden(character) => write_hidden(out, encoded),
            _ => out.extend_from_slice(encoded.as_bytes()),
        }
        text = after;
    }
}

/// How many leading bytes are ASCII that needs no escape.
#[inline]
fn plain_length(bytes: &[u8]) -> usize {
    let is_plain = |byte: &u8| (b' '..=b'~').contains(byte) & (*byte != b'"') & (*byte != b'\\');
    // With no branch inside a chunk, the compiler tests it in a few vector instructions.
    let chunks = bytes.as_chunks::<16>().0.iter();
    let checked = 16 * chunks.take_while(|chunk| chunk.iter().fold(true, |all, byte| all & is_plain(byte))).count();
    checked + bytes[checked..].iter().take_while(|byte| is_plain(byte)).count()
}
