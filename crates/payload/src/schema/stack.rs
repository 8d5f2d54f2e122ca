//! Room for work that recurses through nested subschemas and `$ref`s at once.

/// Only used pages cost memory.
const STACK_BYTES: usize = 128 << 20;

pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .name("schema".into())
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .map_err(|error| format!("no thread could be started: {error}"))?
            .join()
            .map_err(|_| "the validator failed on it".to_owned())
    })
}
