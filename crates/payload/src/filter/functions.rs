//! What a filter may call, and the functions that the check inserts. No filter can spell a name with `@`.

use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use cel::common::ast::operators::{ADD, DIVIDE, MULTIPLY, SUBSTRACT};
use cel::common::ast::{CallExpr, Expr};
use cel::common::functions::Function;
use cel::common::types::{
    CelBool, CelDouble, CelDuration, CelInt, CelString, CelTimestamp, CelUInt, DYN_TYPE,
};
use cel::common::value::{CowVal, Val};
use cel::{Context, Env, ExecutionError, IdedExpr};

use super::{meter, time, tree};

/// `@value(x)` pays for `x`.
pub const VALUE: &str = "@value";
/// `@key(x)` pays for an index.
pub const KEY: &str = "@key";
/// `@range(x, steps)` pays in advance for a loop over `x` whose body has so many steps.
pub const RANGE: &str = "@range";
/// `@matches(text, number of the pattern)`.
pub const MATCHES: &str = "@matches";
/// `@getMilliseconds(x)` is `x.getMilliseconds()`.
pub const MILLISECONDS: &str = "@getMilliseconds";
/// Each has a twin with `@` in front that mixes whole numbers and fractions, as JSON does.
pub const ARITHMETIC: [&str; 4] = [ADD, SUBSTRACT, MULTIPLY, DIVIDE];

type Operands<'b, 'v> = Vec<CowVal<'b, 'v>>;
type CallResult<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// How many arguments a function takes, besides a method's receiver. `None` if there is no such function.
pub fn arity(name: &str, is_method: bool) -> Option<RangeInclusive<usize>> {
    Some(match (name, is_method) {
        ("size" | "type" | "dyn" | "timestamp" | "duration", false) => 1..=1,
        ("bool" | "bytes" | "double" | "int" | "string" | "uint", false) => 1..=1,
        ("matches", false) => 2..=2,
        ("size" | "value" | "hasValue", true) => 0..=0,
        ("contains" | "startsWith" | "endsWith" | "matches" | "or" | "orValue", true) => 1..=1,
        ("getFullYear" | "getMonth" | "getDate", true) => 0..=1,
        ("getDayOfYear" | "getDayOfMonth" | "getDayOfWeek", true) => 0..=1,
        ("getHours" | "getMinutes" | "getSeconds" | "getMilliseconds", true) => 0..=1,
        // Macros. A call with the right arguments has been expanded by now.
        ("has", false) => 1..=1,
        ("all" | "exists" | "exists_one" | "existsOne" | "filter", true) => 2..=2,
        ("map", true) => 2..=3,
        _ => return None,
    })
}

pub fn is_type(name: &str) -> bool {
    ENV.types().find_type(name).is_some()
}

/// Whether a getter takes this literal as its time zone.
pub fn is_zone(literal: &IdedExpr) -> bool {
    let mut epoch = tree::number(0);
    tree::wrap(&mut epoch, "timestamp", None);
    let expr = Expr::Call(CallExpr {
        func_name: "getHours".to_owned(),
        target: Some(Box::new(epoch)),
        args: vec![literal.clone()],
    });
    context().resolve(&IdedExpr { id: 0, expr }).is_ok()
}

pub fn context<'v>() -> Context<'v, 'v> {
    Context::with_env(ENV.clone())
}

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let inserted: [(&str, usize, Function); 11] = [
        (VALUE, 1, value),
        (KEY, 1, key),
        (RANGE, 2, range),
        (MATCHES, 2, matches),
        ("@timestamp", 1, timestamp),
        ("@duration", 1, duration),
        (MILLISECONDS, 1, milliseconds),
        ("@_+_", 2, |operands| calculate(ADD, operands)),
        ("@_-_", 2, |operands| calculate(SUBSTRACT, operands)),
        ("@_*_", 2, |operands| calculate(MULTIPLY, operands)),
        ("@_/_", 2, |operands| calculate(DIVIDE, operands)),
    ];
    let mut env = Env::stdlib();
    for (name, arity, function) in inserted {
        let types = (0..arity).map(|_| DYN_TYPE).collect();
        env.add_overload(name, name, types, function)
            .expect("the names are distinct");
    }
    Arc::new(env)
});

fn value<'b, 'v>(mut arguments: Operands<'b, 'v>) -> CallResult<'b, 'v> {
    meter::spend_on(arguments[0].as_ref())?;
    Ok(arguments.swap_remove(0))
}

fn key<'b, 'v>(arguments: Operands<'b, 'v>) -> CallResult<'b, 'v> {
    // The crate's own error for such an index holds a copy of the list, which nobody paid for.
    if let Some(index) = arguments[0].downcast_ref::<CelDouble>()
        && (index.inner().fract() != 0.0 || index.inner().abs() > 1e15)
    {
        return Err(ExecutionError::IndexOutOfBounds(cel::Value::Null));
    }
    value(arguments)
}

fn range<'b, 'v>(arguments: Operands<'b, 'v>) -> CallResult<'b, 'v> {
    let iterations = arguments[0].as_sizer().map_or(0, |v| *v.size().inner());
    if arguments[0].as_iterable().is_some() {
        meter::spend((iterations as usize).saturating_mul(count(arguments[1].as_ref())))?;
    }
    value(arguments)
}

fn matches<'b, 'v>(arguments: Operands<'b, 'v>) -> CallResult<'b, 'v> {
    let Some(text) = arguments[0].downcast_ref::<CelString>() else {
        return Err(mismatch("matches", &arguments[..1]));
    };
    let found = meter::search(count(arguments[1].as_ref()), text.inner())?;
    Ok(CowVal::owned(CelBool::from(found)))
}

fn timestamp<'b, 'v>(arguments: Operands<'b, 'v>) -> CallResult<'b, 'v> {
    let Some(convert) = ENV.find_overload("timestamp", &arguments) else {
        return Err(mismatch("timestamp", &arguments));
    };
    let converted = convert(arguments)?;
    let written = converted.downcast_ref::<CelTimestamp>();
    let instant = written.map(|written| CelTimestamp::from(time::instant(*written.inner())));
    Ok(instant.map_or(converted, CowVal::owned))
}

fn duration<'b, 'v>(mut arguments: Operands<'b, 'v>) -> CallResult<'b, 'v> {
    if arguments[0].downcast_ref::<CelDuration>().is_some() {
        return Ok(arguments.swap_remove(0));
    }
    let Some(text) = arguments[0].downcast_ref::<CelString>() else {
        return Err(mismatch("duration", &arguments));
    };
    match time::duration(text.inner()) {
        Some(span) => Ok(CowVal::owned(CelDuration::from(span))),
        None => Err(ExecutionError::function_error("duration", "not a duration")),
    }
}

/// Unlike a duration's other getters, this one gives only the part below a second.
fn milliseconds<'b, 'v>(arguments: Operands<'b, 'v>) -> CallResult<'b, 'v> {
    let of_span = (arguments[0].downcast_ref::<CelDuration>())
        .map(|span| span.inner().num_milliseconds() % 1000);
    let of_time = (arguments[0].downcast_ref::<CelTimestamp>())
        .map(|time| i64::from(time.inner().timestamp_subsec_millis()));
    match of_span.or(of_time) {
        Some(part) => Ok(CowVal::owned(CelInt::from(part))),
        None => Err(mismatch("getMilliseconds", &arguments)),
    }
}

fn calculate<'b, 'v>(operator: &str, mut operands: Operands<'b, 'v>) -> CallResult<'b, 'v> {
    if operands[0].get_type() != operands[1].get_type()
        && let (Some(left), Some(right)) = (number(&*operands[0]), number(&*operands[1]))
    {
        operands = vec![
            CowVal::owned(CelDouble::from(left)),
            CowVal::owned(CelDouble::from(right)),
        ];
    }
    let (left, right) = (operands[0].as_ref(), operands[1].as_ref());
    let result = match operator {
        ADD => left.as_adder().map(|left| left.add(right)),
        SUBSTRACT => left.as_subtractor().map(|left| left.sub(right)),
        MULTIPLY => left.as_multiplier().map(|left| left.mul(right)),
        _ => left.as_divider().map(|left| left.div(right)),
    };
    match result {
        None | Some(Err(ExecutionError::UnsupportedBinaryOperator(..))) => {
            Err(mismatch(operator, &operands))
        }
        Some(result) => value(vec![CowVal::Owned(result?.into_owned())]),
    }
}

fn number(value: &dyn Val) -> Option<f64> {
    let int = value.downcast_ref::<CelInt>().map(|n| *n.inner() as f64);
    let uint = value.downcast_ref::<CelUInt>().map(|n| *n.inner() as f64);
    let double = value.downcast_ref::<CelDouble>().map(|n| *n.inner());
    int.or(uint).or(double)
}

fn count(value: &dyn Val) -> usize {
    let count = value.downcast_ref::<CelInt>();
    count.map_or(usize::MAX, |count| *count.inner() as usize)
}

fn mismatch(function: &str, operands: &[CowVal]) -> ExecutionError {
    let types = operands.iter().map(|v| v.get_type().name().to_owned());
    ExecutionError::no_such_overload(function, types.collect())
}
