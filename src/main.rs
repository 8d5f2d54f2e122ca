//! Rioni, a REST event bus. `docs/architecture.md` maps the modules.

mod clock;
mod log;
mod model;
mod publish;
mod schema;

fn main() {}
