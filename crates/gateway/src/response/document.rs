//! Writes structures, lists and maps as JSON or XML, so that each output is described once.

use std::mem;

use bytes::Bytes;

use super::escape;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    Xml,
    /// What a Query request gets if it accepts JSON: the XML's shape in JSON's syntax.
    QueryJson,
}

pub(super) struct Document {
    format: Format,
    out: Vec<u8>,
    /// Directly inside a JSON array, where items have no names.
    in_array: bool,
}

impl Document {
    pub(super) fn new(format: Format, capacity: usize) -> Self {
        Self { format, out: Vec::with_capacity(capacity), in_array: false }
    }

    pub(super) fn format(&self) -> Format {
        self.format
    }

    pub(super) fn into_bytes(self) -> Bytes {
        self.out.into()
    }

    /// The outermost structure, which has a name only in XML.
    pub(super) fn root(&mut self, name: &str, namespace: &str, members: impl FnOnce(&mut Self)) {
        if self.format == Format::Xml {
            self.push(["<?xml version=\"1.0\"?><", name, " xmlns=\"", namespace, "\">"]);
            members(self);
            self.push(["</", name, ">"]);
        } else {
            self.nest(*b"{}", members);
        }
    }

    /// The outermost structure, with its name in JSON too.
    pub(super) fn named_root(
        &mut self,
        name: &str,
        namespace: &str,
        members: impl FnOnce(&mut Self),
    ) {
        self.root(name, namespace, |it| match it.format {
            Format::Xml => members(it),
            Format::Json | Format::QueryJson => it.structure(name, members),
        });
    }

    pub(super) fn structure(&mut self, name: &str, members: impl FnOnce(&mut Self)) {
        self.open(name);
        if self.format != Format::Xml {
            return self.nest(*b"{}", members);
        }
        let start = self.out.len();
        members(self);
        if self.out.len() == start {
            self.out.insert(start - 1, b'/');
        } else {
            self.push(["</", name, ">"]);
        }
    }

    /// Each item names its own XML element. An empty list is left out.
    pub(super) fn list<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) {
        let mut items = items.into_iter().peekable();
        if items.peek().is_some() {
            self.required_list(name, items, write);
        }
    }

    /// A list that JSON shows even when it is empty.
    pub(super) fn required_list<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) {
        let write_all = |it: &mut Self| items.into_iter().for_each(|item| write(it, item));
        if self.format == Format::Xml {
            write_all(self);
        } else {
            self.open(name);
            self.nest(*b"[]", write_all);
        }
    }

    /// `write` puts a value under the name that it is given. An empty map is left out.
    pub(super) fn map<'k, V>(
        &mut self,
        [name, element, key_element]: [&str; 3],
        pairs: impl ExactSizeIterator<Item = (&'k str, V)>,
        write: impl Fn(&mut Self, &str, V),
    ) {
        if self.format != Format::Json {
            self.list(name, pairs, |it, (key, value)| {
                it.structure(element, |it| {
                    it.text(key_element, key);
                    write(it, "Value", value);
                });
            });
        } else if pairs.len() > 0 {
            self.structure(name, |it| pairs.for_each(|(key, value)| write(it, key, value)));
        }
    }

    /// `text` is UTF-8.
    pub(super) fn text(&mut self, name: &str, text: impl AsRef<[u8]>) {
        let escape = if self.format == Format::Xml { escape::xml } else { escape::json };
        self.scalar(name, "\"", |out| escape(out, text.as_ref()));
    }

    pub(super) fn optional_text(&mut self, name: &str, text: Option<impl AsRef<[u8]>>) {
        if let Some(text) = text {
            self.text(name, text);
        }
    }

    /// Text that cannot need escaping, such as an id or a digest.
    pub(super) fn token(&mut self, name: &str, token: &[u8]) {
        self.scalar(name, "\"", |out| out.extend_from_slice(token));
    }

    pub(super) fn flag(&mut self, name: &str, flag: bool) {
        self.scalar(name, "", |out| out.extend_from_slice(if flag { b"true" } else { b"false" }));
    }

    pub(super) fn number(&mut self, name: &str, number: u64) {
        self.scalar(name, "", |out| out.extend_from_slice(number.to_string().as_bytes()));
    }

    fn scalar(&mut self, name: &str, json_quote: &str, write: impl FnOnce(&mut Vec<u8>)) {
        self.open(name);
        if self.format == Format::Xml {
            write(&mut self.out);
            self.push(["</", name, ">"]);
        } else {
            self.push([json_quote]);
            write(&mut self.out);
            self.push([json_quote]);
        }
    }

    /// Writes what comes before a value.
    fn open(&mut self, name: &str) {
        if self.format == Format::Xml {
            return self.push(["<", name, ">"]);
        }
        if !matches!(self.out.last(), Some(b'{' | b'[')) {
            self.out.push(b',');
        }
        if !self.in_array {
            // The keys of a map are users' text.
            self.out.push(b'"');
            escape::json(&mut self.out, name.as_bytes());
            self.push(["\":"]);
        }
    }

    fn nest(&mut self, [open, close]: [u8; 2], write: impl FnOnce(&mut Self)) {
        let outside = mem::replace(&mut self.in_array, open == b'[');
        self.out.push(open);
        write(self);
        self.out.push(close);
        self.in_array = outside;
    }

    fn push<const N: usize>(&mut self, parts: [&str; N]) {
        for part in parts {
            self.out.extend_from_slice(part.as_bytes());
        }
    }
}
