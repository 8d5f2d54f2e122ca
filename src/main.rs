//! Rioni, a REST event bus. `docs/architecture.md` maps the modules.

mod admin;
mod auth;
mod blocking;
mod cli;
mod client;
mod clock;
#[cfg(test)]
#[path = "../fuzz/targets/mod.rs"]
mod fuzz;
mod http;
mod lag;
mod load;
mod log;
mod metrics;
mod model;
mod publish;
mod readiness;
mod registry;
mod schema;
mod secret_file;
mod store;
mod stream;
mod subscription;
mod webhook;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
