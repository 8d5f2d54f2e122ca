//! Publishing: from a request body to acknowledged records.

mod batch;
