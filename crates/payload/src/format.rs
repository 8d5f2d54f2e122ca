//! The payload formats. A new format is a variant here, and a module beside `batch::avro`.

use bytes::Bytes;
use rioni_model::schema_version::SchemaType;

use crate::{
    batch::{self, BatchKind, Context, PrepareError, Prepared, Versions},
    schema::avro,
};

/// How events are encoded: in a request, in the log, or in a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PayloadFormat {
    Json,
    Avro,
}

impl PayloadFormat {
    /// Any unknown media type means JSON, as it does to Nakadi.
    pub fn of_media_type(name: &str) -> Self {
        match name.eq_ignore_ascii_case(avro::MEDIA_TYPE) {
            true => Self::Avro,
            false => Self::Json,
        }
    }

    /// One partition can hold several formats, so each record's value tells its own.
    #[inline]
    pub fn of_stored(value: &[u8]) -> Self {
        match avro::is_single_object(value) {
            true => Self::Avro,
            false => Self::Json,
        }
    }

    /// Every other format is binary, and is converted for filters and for readers of JSON.
    #[inline]
    pub fn is_json(self) -> bool {
        self == Self::Json
    }

    pub fn schema_type(self) -> SchemaType {
        match self {
            Self::Json => SchemaType::JsonSchema,
            Self::Avro => SchemaType::AvroSchema,
        }
    }

    /// Checks, partitions and enriches a batch.
    pub fn prepare(
        self,
        body: &Bytes,
        context: &Context,
        versions: &Versions,
    ) -> Result<Prepared, PrepareError> {
        match self {
            Self::Json if context.schema.is_none() && context.kind == BatchKind::Events => {
                batch::json_as_avro::prepare(body, context, versions)
            }
            Self::Json => Ok(batch::prepare(body, context)?),
            Self::Avro => batch::avro::prepare(body, context, versions),
        }
    }
}
