//! Tables of schemas, events and changes.
