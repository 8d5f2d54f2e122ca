//! Rioni's pure modules under their own names, without the servers and C libraries around them.
#![allow(dead_code, unused_imports)]

#[path = "../src/model/mod.rs"]
mod model;
#[path = "../src/schema/mod.rs"]
mod schema;
pub mod targets;

#[path = "../src/publish"]
mod publish {
    pub mod batch;
}

#[path = "../src/cli"]
mod cli {
    pub mod input {
        pub mod splitter;
    }
}

#[path = "../src/log"]
mod log {
    mod record;
    pub use self::record::{Header, NewRecord};

    pub struct WriteFailure {
        pub index: usize,
        pub cause: String,
        pub may_be_stored: bool,
    }
}

// `model` names SHA-256, which no parser uses. This spares the build of a C library.
extern crate self as aws_lc_rs;

mod digest {
    pub struct SHA256;

    pub fn digest(_: &SHA256, _: &[u8]) -> Box<[u8]> {
        unreachable!("no target hashes")
    }
}
