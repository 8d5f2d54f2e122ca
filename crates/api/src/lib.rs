//! The HTTP API's request and reply types, with their part of the API document.
//!
//! Part of the `rioni` program. Its items are not public API.
