//! Turns a request body into records. No I/O.
