//! An event as it is delivered. The JSON form of an Avro event can be 64 times its size, so a long
//! one is never held: it is made a piece at a time, as its reader takes it.

use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use crate::{
    cloud_events::{Origin, structured},
    schema::avro::{
        AvroError, AvroSchema, Envelope, JsonForm, JsonProgress, Rendering, put_escaped,
    },
};

const PIECE_BYTES: usize = 16 * 1024;

#[derive(Clone)]
pub enum Text {
    Whole(Bytes),
    Deferred(Arc<Deferred>),
}

pub struct Deferred {
    /// The text, with `mark` in the place of the payload's members.
    outline: Bytes,
    /// A member that no event has.
    mark: String,
    /// Whether the mark stands within a JSON string.
    is_quoted: bool,
    schema: Arc<AvroSchema>,
    rendering: Rendering,
    /// It has been checked against the schema.
    payload: Bytes,
    members_bytes: usize,
}

impl Text {
    /// `envelope` was read from `stored`.
    pub fn of_avro(
        stored: &Bytes,
        envelope: &Envelope,
        schema: &Arc<AvroSchema>,
        rendering: Rendering,
    ) -> Result<Self, AvroError> {
        // Every usual event is within this, and is converted only once.
        let most_bytes = (8 * stored.len() + 1024).min(stored.len() + 64 * 1024);
        let members_bytes = match envelope.to_json_within(schema, rendering, most_bytes)? {
            JsonForm::Whole(json) => return Ok(Self::Whole(json.into())),
            JsonForm::Longer { members_bytes } => members_bytes,
        };
        let mark = format!("\"{}\":0", Uuid::new_v4());
        let mut outline = format!("{{{mark}").into_bytes();
        envelope.metadata.close_json(&mut outline);
        Ok(Self::Deferred(Arc::new(Deferred {
            outline: outline.into(),
            mark,
            is_quoted: false,
            schema: schema.clone(),
            rendering,
            payload: stored.slice_ref(envelope.payload),
            members_bytes,
        })))
    }

    /// For a deferred text within a string, the backslashes of its escapes are not counted.
    #[inline]
    #[allow(clippy::len_without_is_empty, reason = "no event is empty")]
    pub fn len(&self) -> usize {
        match self {
            Self::Whole(text) => text.len(),
            Self::Deferred(it) => it.outline.len() - it.mark.len() + it.members_bytes,
        }
    }

    /// All of the text or, if it is deferred, all but the payload's members.
    #[inline]
    pub fn outline(&self) -> &Bytes {
        match self {
            Self::Whole(text) => text,
            Self::Deferred(deferred) => &deferred.outline,
        }
    }

    /// `outline` holds the members of the present one: as they are, or within a string.
    pub fn with_outline(&self, outline: Bytes, is_quoted: bool) -> Self {
        let Self::Deferred(old) = self else {
            return Self::Whole(outline);
        };
        let mut mark = old.mark.clone();
        if is_quoted {
            mark = mark.replace('"', "\\\"");
        }
        Self::Deferred(Arc::new(Deferred {
            outline,
            mark,
            is_quoted,
            schema: old.schema.clone(),
            rendering: old.rendering,
            payload: old.payload.clone(),
            members_bytes: old.members_bytes,
        }))
    }

    pub fn to_cloud_event(&self, origin: &Origin) -> Self {
        self.with_outline(structured(self.outline(), origin).into(), false)
    }

    /// This takes as much memory as the text is long.
    pub fn whole(&self) -> Bytes {
        if let Self::Whole(text) = self {
            return text.clone();
        }
        let mut text = Vec::with_capacity(self.len());
        self.pieces()
            .for_each(|piece| text.extend_from_slice(&piece));
        text.into()
    }

    /// Each piece ends between two characters.
    pub fn pieces(&self) -> impl Iterator<Item = Bytes> + Send + use<> {
        let (before, members, after) = match self {
            Self::Whole(text) => (text.clone(), None, None),
            Self::Deferred(deferred) => {
                let Deferred { outline, mark, .. } = &**deferred;
                let at = memchr::memmem::find(outline, mark.as_bytes());
                let at = at.expect("every outline keeps the members");
                (
                    outline.slice(..at),
                    Some(deferred.clone().members()),
                    Some(outline.slice(at + mark.len()..)),
                )
            }
        };
        let members = members.into_iter().flatten();
        std::iter::once(before).chain(members).chain(after)
    }
}

impl Deferred {
    fn members(self: Arc<Self>) -> impl Iterator<Item = Bytes> + Send {
        let mut progress = Some(JsonProgress::new(self.rendering));
        std::iter::from_fn(move || {
            let so_far = progress.as_mut()?;
            let mut piece = Vec::with_capacity(PIECE_BYTES + 1024);
            let is_complete = (self.schema)
                .write_members(&self.payload, so_far, &mut piece, PIECE_BYTES)
                .expect("the payload has been checked");
            if is_complete {
                progress = None;
            }
            if !self.is_quoted {
                return Some(piece.into());
            }
            let mut quoted = Vec::with_capacity(2 * piece.len());
            put_escaped(&String::from_utf8_lossy(&piece), &mut quoted);
            Some(quoted.into())
        })
    }
}
