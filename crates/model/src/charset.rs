//! Turns bytes into text, for request bodies and for files. Nothing is ever replaced silently.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charset(&'static Encoding);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not valid {charset} at line {line}")]
pub struct Malformed {
    pub charset: &'static str,
    pub line: usize,
}

/// For text that arrives in pieces.
pub struct Decoder {
    inner: encoding_rs::Decoder,
    lines_done: usize,
}

impl Charset {
    pub const UTF_8: Self = Self(UTF_8);

    pub fn named(label: &str) -> Option<Self> {
        // Browsers take these to mean Windows-1252, which garbles UTF-8. UTF-8 includes ASCII.
        const ASCII: [&str; 3] = ["us-ascii", "ascii", "ansi_x3.4-1968"];
        let label = label.trim().to_ascii_lowercase();
        if ASCII.contains(&label.as_str()) {
            return Some(Self::UTF_8);
        }
        Encoding::for_label_no_replacement(label.as_bytes()).map(Self)
    }

    /// `start` is the first two bytes or more. A byte-order mark overrides the charset.
    pub fn decoder(self, start: &[u8]) -> Decoder {
        // JSON (RFC 4627, section 3) and YAML (1.2, section 5.2) allow UTF-16 without a mark.
        let encoding = match start {
            [0, 1..=127, ..] => UTF_16BE,
            [1..=127, 0, ..] => UTF_16LE,
            _ => self.0,
        };
        Decoder {
            inner: encoding.new_decoder(),
            lines_done: 0,
        }
    }

    /// Whether these bytes are taken as UTF-8, so that decoding does not make them longer.
    pub fn leaves_alone(self, bytes: &[u8]) -> bool {
        let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
        marked.unwrap_or(self.decoder(bytes).inner.encoding()) == UTF_8
    }

    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>, Malformed> {
        let mut decoder = self.decoder(bytes);
        // Nearly every body is UTF-8, and is not copied.
        if decoder.inner.encoding() == UTF_8
            && let Some(Cow::Borrowed(text)) =
                UTF_8.decode_without_bom_handling_and_without_replacement(bytes)
        {
            return Ok(text.strip_prefix('\u{feff}').unwrap_or(text).into());
        }
        let mut text = String::new();
        decoder.feed(bytes, true, &mut text)?;
        Ok(text.into())
    }
}

impl Decoder {
    /// Adds the text of these bytes, also the part before an error.
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        is_last: bool,
        text: &mut String,
    ) -> Result<(), Malformed> {
        const STEP_BYTES: usize = 32 * 1024;
        loop {
            let before = text.len();
            text.reserve(STEP_BYTES);
            let (result, read) =
                (self.inner).decode_to_string_without_replacement(bytes, text, is_last);
            self.lines_done += memchr::memchr_iter(b'\n', &text.as_bytes()[before..]).count();
            match result {
                DecoderResult::InputEmpty => return Ok(()),
                DecoderResult::OutputFull => bytes = &bytes[read..],
                DecoderResult::Malformed(..) => {
                    return Err(Malformed {
                        charset: self.inner.encoding().name(),
                        line: self.lines_done + 1,
                    });
                }
            }
        }
    }
}
