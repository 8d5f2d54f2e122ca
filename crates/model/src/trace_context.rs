//! W3C trace context, as it is handed from a publisher to consumers.

pub const TRACEPARENT: &str = "traceparent";
pub const TRACESTATE: &str = "tracestate";
/// What the standard asks to be passed on. It is copied into every event of a batch.
const MAX_STATE_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceContext {
    pub trace_id: u128,
    pub span_id: u64,
    pub flags: u8,
    pub state: Option<String>,
}

impl TraceContext {
    /// `None` if the parent is not valid. A state that is too long or malformed is left out.
    pub fn parse(parent: &str, state: &str) -> Option<Self> {
        let mut fields = parent.split('-');
        let mut hex = |digits| {
            let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let field = fields.next()?;
            let valid = field.len() == digits && field.bytes().all(is_digit);
            u128::from_str_radix(field, 16).ok().filter(|_| valid)
        };
        let (version, trace_id, span_id, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        // Only a later version may have more fields.
        let well_formed = version != 0xff && (version > 0 || fields.next().is_none());
        (well_formed && trace_id != 0 && span_id != 0).then(|| Self {
            trace_id,
            span_id: span_id as u64,
            flags: flags as u8,
            state: is_valid_state(state).then(|| state.to_owned()),
        })
    }

    /// Names and values, for `metadata.span_ctx` and for a record's headers.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, String)> {
        let (trace_id, span_id, flags) = (self.trace_id, self.span_id, self.flags);
        let parent = format!("00-{trace_id:032x}-{span_id:016x}-{flags:02x}");
        let state = self.state.clone().map(|state| (TRACESTATE, state));
        [(TRACEPARENT, parent)].into_iter().chain(state)
    }
}

fn is_valid_state(state: &str) -> bool {
    let members = state.split(',').map(str::trim);
    let mut members = members.filter(|member| !member.is_empty()).peekable();
    let is_pair = |member: &str| {
        let pair = member.split_once('=');
        pair.is_some_and(|(key, value)| !key.is_empty() && !value.is_empty())
    };
    state.len() <= MAX_STATE_BYTES
        && state
            .bytes()
            .all(|byte| matches!(byte, b' '..=b'~' | b'\t'))
        && members.peek().is_some()
        && members.all(is_pair)
}
