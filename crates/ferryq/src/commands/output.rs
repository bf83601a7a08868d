//! Prints answers.
//!
//! Invariant: nothing that a server sent can move the cursor, start a line, or run in a shell.

use std::io::{ErrorKind, Write};

use anyhow::Context;
use rustix::fs::{FileType, Mode, fchmod, fstat};
use serde_json::Value;

/// A reader that has seen enough, such as `head`, is no failure.
pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    match print_all(text) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("the request succeeded, but its answer cannot be written"),
    }
}

/// Before a secret is printed: a shell makes the file of a `>` readable to everyone.
pub(crate) fn make_private() -> anyhow::Result<()> {
    let out = std::io::stdout();
    let mode = fstat(&out)?.st_mode;
    let is_shared = Mode::from_raw_mode(mode).intersects(Mode::RWXG | Mode::RWXO);
    if FileType::from_raw_mode(mode).is_file() && is_shared {
        fchmod(&out, Mode::RUSR | Mode::WUSR)
            .context("cannot keep other users from reading the output; write to a new file, after `umask 077`")?;
    }
    Ok(())
}

pub(super) fn print_all(text: &str) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}

/// A line for people, beside the answer. It must be printable.
pub(super) fn note(line: &str) {
    writeln!(std::io::stderr(), "{line}").unwrap_or_default();
}

/// With escapes for control characters and invisible ones.
pub(crate) fn printable(text: &str) -> String {
    let escape = |character: char| match character {
        ' '..='~' => character.to_string(),
        _ => character.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}

/// In ASCII, since JSON itself lets some control characters through.
pub(super) fn json(value: &Value) -> String {
    in_ascii(&format!("{value:#}\n"))
}

pub(super) fn in_ascii(json: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(ascii @ ..=b'~') => char::from(ascii).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escape).collect()
}

/// `NAME=value` lines that a shell can source.
pub(super) fn variables(pairs: &[(&str, &str)]) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"+,-./:=@_".contains(&byte);
    let line = |&(name, value): &(&str, &str)| match value.bytes().all(is_plain) {
        true => format!("{name}={value}\n"),
        false => format!("{name}='{}'\n", printable(value).replace('\'', r"'\''")),
    };
    pairs.iter().map(line).collect()
}

/// An empty cell shows as `-`, so that every row has every column.
pub(super) fn table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let shown = |cell: String| if cell.is_empty() { "-".into() } else { printable(&cell) };
    let rows: Vec<_> =
        [headings.map(String::from)].into_iter().chain(rows).map(|row| row.map(shown)).collect();
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
    });
    let line = |row: &[String; COLUMNS]| {
        // Not `{:width$}`, which panics on a width beyond 16 bits.
        let pad = |(cell, width): (&String, usize)| {
            cell.clone() + &" ".repeat(width + 2 - cell.chars().count())
        };
        row.iter().zip(widths).map(pad).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// In its largest unit.
pub(super) fn age(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        7200..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}

/// As in "1 message" and "2 messages".
pub(super) fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
