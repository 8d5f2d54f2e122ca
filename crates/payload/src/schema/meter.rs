//! Bounds the time, stack and memory of one validation, which no rule on schemas alone can do:
//! with a recursive schema they depend on the event too.
//!
//! The validator reads the event through `Metered`, which counts each access. It has no way to be
//! told to stop, so a spent budget unwinds its stack. That runs no panic hook and logs nothing.

use std::{
    borrow::Cow,
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use jsonschema::{
    JsonType,
    json::{Array, Json, JsonText, JsonTextNode, Node, NodeIdentity, Object},
};
use jsonschema_value::LazyInstance;
use serde_json::Value;

#[cfg(panic = "abort")]
compile_error!("validation stops by unwinding, so build with panic = \"unwind\"");

const BASE_STEPS: usize = 100_000;
const STEPS_PER_EVENT_BYTE: usize = 256;
/// Half of a thread's default stack.
const MAX_STACK_BYTES: usize = 1 << 20;
/// For the errors that the validator collects before any is reported.
const MAX_ERROR_BYTES: usize = 64 << 20;
const ERROR_OVERHEAD_BYTES: usize = 2_000;

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
    static ERRORS_LEFT: Cell<usize> = const { Cell::new(0) };
    static STACK_START: Cell<usize> = const { Cell::new(0) };
}

struct Spent;

/// Runs a validation, or gives `None` once it is over budget. `quoted_bytes` is the most that one
/// error copies from the schema.
pub fn run<'a, T>(
    event: JsonTextNode<'a>,
    quoted_bytes: usize,
    validate: impl FnOnce(Counted<JsonTextNode<'a>>) -> T,
) -> Option<T> {
    let event_bytes = text_bytes(event);
    STEPS_LEFT.set(BASE_STEPS + STEPS_PER_EVENT_BYTE * event_bytes);
    // An error's path can be as long as the event.
    ERRORS_LEFT.set(1 + MAX_ERROR_BYTES / (ERROR_OVERHEAD_BYTES + quoted_bytes + event_bytes));
    STACK_START.set(stack_position());
    match catch_unwind(AssertUnwindSafe(|| validate(Counted(event)))) {
        Ok(result) => Some(result),
        Err(cause) if cause.is::<Spent>() => None,
        Err(cause) => resume_unwind(cause),
    }
}

fn text_bytes(node: JsonTextNode<'_>) -> usize {
    match node.lazy_value() {
        LazyInstance::Deferred { bytes, .. } => bytes.len(),
        LazyInstance::Ready(value) => value.to_string().len(),
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(&local).addr()
}

#[cold]
pub fn stop() -> ! {
    resume_unwind(Box::new(Spent))
}

#[inline]
pub fn spend(steps: usize) {
    let left = STEPS_LEFT.get().checked_sub(steps);
    STEPS_LEFT.set(left.unwrap_or_else(|| stop()));
}

/// Called before each step into an array or object.
#[inline]
fn descend(steps: usize) {
    spend(steps);
    if STACK_START.get().abs_diff(stack_position()) > MAX_STACK_BYTES {
        stop();
    }
}

/// `JsonText`, with every access counted.
pub struct Metered;

#[derive(Clone, Copy)]
pub struct Counted<T>(T);

type TextObject<'a> = <JsonTextNode<'a> as Node<'a, JsonText>>::Object;
type TextArray<'a> = <JsonTextNode<'a> as Node<'a, JsonText>>::Array;

pub struct CountedObject<'a>(TextObject<'a>);
pub struct CountedArray<'a>(TextArray<'a>, JsonTextNode<'a>);
pub struct CountedMembers<'a>(<TextObject<'a> as Object<'a, JsonText>>::MembersIter);
pub struct CountedElements<'a>(<TextArray<'a> as Array<'a, JsonText>>::ElementsIter);

impl Json for Metered {
    type Node<'a> = Counted<JsonTextNode<'a>>;
    type PreparedKey = <JsonText as Json>::PreparedKey;
    type StringBuffer = <JsonText as Json>::StringBuffer;

    const KEYS_PER_LOOKUP: usize = JsonText::KEYS_PER_LOOKUP;
    const MEMBERS_PER_PROPERTY: usize = JsonText::MEMBERS_PER_PROPERTY;
    const SORTED_MEMBERS: bool = JsonText::SORTED_MEMBERS;
    const ACYCLIC: bool = JsonText::ACYCLIC;

    fn prepare_key(key: &str) -> Self::PreparedKey {
        JsonText::prepare_key(key)
    }

    fn with_string_node<T>(
        buffer: &mut Self::StringBuffer,
        string: &str,
        f: impl FnOnce(Self::Node<'_>) -> T,
    ) -> T {
        JsonText::with_string_node(buffer, string, |node| f(Counted(node)))
    }
}

impl<'a> Counted<JsonTextNode<'a>> {
    #[inline]
    fn look(&self) -> &JsonTextNode<'a> {
        spend(1);
        &self.0
    }

    /// For an access that costs in proportion to the value's length.
    #[inline]
    fn read(&self) -> &JsonTextNode<'a> {
        spend(1 + text_bytes(self.0) / 8);
        &self.0
    }
}

impl<'a> Node<'a, Metered> for Counted<JsonTextNode<'a>> {
    type Object = CountedObject<'a>;
    type Array = CountedArray<'a>;
    type Number = <JsonTextNode<'a> as Node<'a, JsonText>>::Number;

    #[inline]
    fn as_object(&self) -> Option<Self::Object> {
        descend(1);
        self.0.as_object().map(CountedObject)
    }

    #[inline]
    fn as_array(&self) -> Option<Self::Array> {
        descend(1);
        self.0.as_array().map(|array| CountedArray(array, self.0))
    }

    #[inline]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.look()
            .as_string()
            .inspect(|text| spend(text.len() / 8))
    }

    #[inline]
    fn as_number(&self) -> Option<Self::Number> {
        self.look().as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.look().as_boolean()
    }

    fn is_null(&self) -> bool {
        self.look().is_null()
    }

    #[inline]
    fn is_number(&self) -> bool {
        self.look().is_number()
    }

    #[inline]
    fn is_string(&self) -> bool {
        self.look().is_string()
    }

    #[inline]
    fn json_type(&self) -> JsonType {
        self.look().json_type()
    }

    fn string_length(&self) -> Option<u64> {
        self.read().string_length()
    }

    fn string_length_within(&self, min: u64, max: u64) -> Option<bool> {
        // A character takes from one byte to twelve, so the text's size mostly settles it.
        let bytes = text_bytes(self.0) as u64;
        if self.0.is_string() && bytes <= max && bytes.saturating_sub(2).div_ceil(12) >= min {
            spend(1);
            return Some(true);
        }
        self.read().string_length_within(min, max)
    }

    fn equals_value(&self, expected: &Value) -> bool {
        self.read().equals_value(expected)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        self.read().to_value()
    }

    /// Called once for each error. Messages never show the value, so it is never copied.
    fn lazy_value(&self) -> LazyInstance<'a> {
        ERRORS_LEFT.set(ERRORS_LEFT.get().checked_sub(1).unwrap_or_else(|| stop()));
        LazyInstance::Ready(Cow::Owned(Value::Null))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        self.0.identity()
    }
}

impl<'a> Object<'a, Metered> for CountedObject<'a> {
    type Node = Counted<JsonTextNode<'a>>;
    type MemberName = Cow<'a, str>;
    type MembersIter = CountedMembers<'a>;

    fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn get(&self, key: &<Metered as Json>::PreparedKey) -> Option<Self::Node> {
        spend(1 + self.0.len() / 8);
        self.0.get(key).map(Counted)
    }

    #[inline]
    fn members(&self) -> CountedMembers<'a> {
        CountedMembers(self.0.members())
    }
}

impl<'a> Iterator for CountedMembers<'a> {
    type Item = (Cow<'a, str>, Counted<JsonTextNode<'a>>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (name, value) = self.0.next()?;
        spend(1 + name.len() / 8);
        Some((name, Counted(value)))
    }
}

impl<'a> Array<'a, Metered> for CountedArray<'a> {
    type Node = Counted<JsonTextNode<'a>>;
    type ElementsIter = CountedElements<'a>;

    fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn elements(&self) -> CountedElements<'a> {
        CountedElements(self.0.elements())
    }

    fn is_unique(&self) -> bool {
        spend(text_bytes(self.1));
        super::unique::is_unique(&self.0)
    }
}

impl<'a> Iterator for CountedElements<'a> {
    type Item = Counted<JsonTextNode<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        spend(1);
        self.0.next().map(Counted)
    }
}
