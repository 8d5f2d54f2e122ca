//! Checks a parsed filter, and inserts the calls that count its steps.
//!
//! Only a reference can bring in a value larger than the text, and only a loop can repeat
//! work. So each use of a reference pays for the value's size, and each loop for all its iterations.

use std::collections::BTreeSet;

use cel::{
    IdedExpr,
    common::ast::{
        CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue,
        operators::{self, CONDITIONAL, INDEX, OPT_INDEX, OPT_SELECT},
    },
};
use rioni_model::quoted;

use super::{
    Filter, VARIABLE,
    event::Wanted,
    functions::{self, ARITHMETIC, KEY, MATCHES, MILLISECONDS, RANGE, VALUE},
    meter,
    pattern::{MAX_PATTERNS, MatchPattern},
    simple::Condition,
    syntax,
    tree::{is_accumulator, is_reference, may_be_boolean, number, string, wrap},
};

/// Unoptimised, the evaluator takes 40 KiB of a thread's 2 MiB stack for each level.
const MAX_HEIGHT: usize = 40;

/// How many levels deep the evaluator goes in a part of the tree, or why the filter is refused.
type CheckedDepth = Result<usize, String>;

pub fn too_deep() -> String {
    format!("is nested too deeply: the limit is {MAX_HEIGHT} levels")
}

pub fn build(text: &str, mut program: IdedExpr) -> Result<Filter, String> {
    let is_condition = may_be_boolean(&program);
    let simple = Condition::of(&program);
    let mut check = FilterCheck {
        text,
        wanted: Wanted::nothing(),
        patterns: Vec::new(),
        words: BTreeSet::new(),
        scope: Vec::new(),
        steps: 0,
        optionals: 0,
    };
    if check.visit(&mut program, Vec::new())? > MAX_HEIGHT {
        return Err(too_deep());
    }
    if !is_condition {
        return Err("must give true or false, as event.total > 100 does".to_owned());
    }
    Ok(Filter {
        program,
        simple,
        wanted: check.wanted,
        patterns: check.patterns.into(),
        words: check.words,
    })
}

/// Such as `google.protobuf.Duration`. `path` is last first.
fn qualified(name: &str, path: &[String]) -> String {
    let parts = path.iter().rev();
    parts.fold(name.to_owned(), |whole, part| whole + "." + part)
}

struct FilterCheck<'a> {
    text: &'a str,
    wanted: Wanted,
    patterns: Vec<MatchPattern>,
    words: BTreeSet<String>,
    /// The variables of the enclosing loops, and whether each may hold an optional value.
    scope: Vec<(String, bool)>,
    /// Running totals: the difference across a visit describes what was visited.
    steps: usize,
    optionals: usize,
}

impl FilterCheck<'_> {
    /// `path` holds the members that are then selected from `node`, last first.
    fn visit(&mut self, node: &mut IdedExpr, mut path: Vec<String>) -> CheckedDepth {
        self.steps += 1;
        let below = match &mut node.expr {
            Expr::Literal(LiteralValue::String(text)) => self.word(text.inner()),
            Expr::Literal(LiteralValue::Bytes(bytes)) => self.text(bytes.inner().len()),
            Expr::Literal(_) => 0,
            Expr::Ident(name) => self.variable(name, path)?,
            Expr::Select(select) => {
                self.word(&select.field);
                path.push(select.field.clone());
                self.container(&mut select.operand, path)?
            }
            Expr::Call(call) if [INDEX, OPT_INDEX, OPT_SELECT].contains(&&*call.func_name) => {
                self.index(call, path)?
            }
            Expr::Call(call) => self.call(call)?,
            Expr::List(list) => self.operands(&mut list.elements)?,
            Expr::Map(map) => {
                let entries = map.entries.iter_mut();
                self.operands(entries.flat_map(|entry| match &mut entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                    EntryExpr::StructField(field) => vec![&mut field.value],
                }))?
            }
            Expr::Comprehension(each) => self.comprehension(each)?,
            Expr::Struct(_) | Expr::Unspecified => {
                return Err("builds a message, which a filter cannot do".to_owned());
            }
        };
        Ok(below + 1)
    }

    fn text(&mut self, bytes: usize) -> usize {
        self.steps += meter::steps_for_text(bytes);
        0
    }

    fn word(&mut self, word: &str) -> usize {
        self.words.insert(word.to_owned());
        self.text(word.len())
    }

    fn variable(&mut self, name: &str, path: Vec<String>) -> CheckedDepth {
        if let Some((_, optional)) = self.scope.iter().rfind(|(known, _)| known == name) {
            self.optionals += usize::from(*optional);
        } else if name == VARIABLE {
            self.wanted.add(path.into_iter().rev());
        } else if !functions::is_type(&qualified(name, &path)) {
            let place = syntax::place_of(name, false, self.text);
            let name = quoted(name);
            return Err(format!(
                "names the unknown variable {name}{place}: members start with \"event.\", and text stands in quotes"
            ));
        }
        Ok(self.text(name.len()))
    }

    /// Selecting borrows from its container for free, but copies out of an optional one.
    fn container(&mut self, node: &mut IdedExpr, path: Vec<String>) -> CheckedDepth {
        let before = self.optionals;
        let height = self.visit(node, path)?;
        if self.optionals == before {
            return Ok(height);
        }
        wrap(node, VALUE, None);
        Ok(height + 1)
    }

    fn index(&mut self, call: &mut CallExpr, mut path: Vec<String>) -> CheckedDepth {
        let [container, key] = &mut call.args[..] else {
            return Err("is not valid CEL".to_owned());
        };
        let mut height = self.visit(key, Vec::new())?;
        if let Some(name) = string(key) {
            path.push(name.to_owned());
        } else {
            path.clear();
            wrap(key, KEY, None);
            height += 1;
        }
        height = height.max(self.container(container, path)?);
        self.optionals += usize::from(call.func_name != INDEX);
        Ok(height)
    }

    fn operands<'n>(&mut self, nodes: impl IntoIterator<Item = &'n mut IdedExpr>) -> CheckedDepth {
        nodes.into_iter().try_fold(0, |highest, node| {
            let mut height = self.visit(node, Vec::new())?;
            if is_reference(node) {
                wrap(node, VALUE, None);
                height += 1;
            }
            Ok(height.max(highest))
        })
    }

    fn call(&mut self, call: &mut CallExpr) -> CheckedDepth {
        let name = call.func_name.clone();
        let is_operator = name.contains(|c| "@&|!?=<>+-*/%".contains(c));
        if !is_operator {
            self.function(call)?;
        }
        let conditions = match name.as_str() {
            operators::LOGICAL_AND | operators::LOGICAL_OR | operators::LOGICAL_NOT => 2,
            CONDITIONAL => 1,
            _ => 0,
        };
        let mut conditions = call.args.iter().take(conditions);
        if !conditions.all(may_be_boolean) {
            return Err("has a condition that cannot give true or false".to_owned());
        }
        // The evaluator knows `map` and `filter` by their `+`, and appends in place.
        if ARITHMETIC.contains(&&*name) && !call.args.first().is_some_and(is_accumulator) {
            call.func_name = format!("@{name}");
        }
        self.operands(call.target.as_deref_mut().into_iter().chain(&mut call.args))
    }

    fn function(&mut self, call: &mut CallExpr) -> Result<(), String> {
        let name = call.func_name.clone();
        let text = self.text;
        let placed = || format!("{}{}", quoted(&name), syntax::place_of(&name, true, text));
        let is_method = call.target.is_some();
        let Some(arity) = functions::arity(&name, is_method) else {
            let kind = if is_method { "method" } else { "function" };
            return Err(format!("calls the unknown {kind} {}", placed()));
        };
        if !arity.contains(&call.args.len()) {
            let placed = placed();
            return Err(format!("calls {placed} with the wrong number of arguments"));
        }
        match (name.as_str(), call.args.last().and_then(string)) {
            ("matches", None) => Err(format!(
                "calls {} with a pattern that is not a quoted string",
                placed()
            )),
            ("matches", Some(_)) if self.patterns.len() == MAX_PATTERNS => {
                Err(format!("has more than {MAX_PATTERNS} regular expressions"))
            }
            ("matches", Some(pattern)) => {
                self.patterns.push(MatchPattern::compile(pattern)?);
                call.args.pop();
                call.args.extend(call.target.take().map(|target| *target));
                call.args.push(number(self.patterns.len() - 1));
                call.func_name = MATCHES.to_owned();
                Ok(())
            }
            ("timestamp" | "duration", literal) => {
                let literal = literal.map(str::to_owned);
                call.func_name = format!("@{name}");
                let Some(literal) = literal else {
                    return Ok(());
                };
                let expr = Expr::Call(call.clone());
                let value = functions::context().resolve(&IdedExpr { id: 0, expr });
                value
                    .map(drop)
                    .map_err(|_| format!("has {}, which is not a valid {name}", quoted(&literal)))
            }
            ("getMilliseconds", _) if call.args.is_empty() => {
                call.args.extend(call.target.take().map(|target| *target));
                call.func_name = MILLISECONDS.to_owned();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn comprehension(&mut self, each: &mut ComprehensionExpr) -> CheckedDepth {
        if each.iter_var == VARIABLE {
            return Err(format!("uses \"{VARIABLE}\" as the variable of a loop"));
        }
        let optionals = self.optionals;
        let range = self.visit(&mut each.iter_range, Vec::new())? + 1;
        let optional = self.optionals != optionals;
        self.scope.push((each.iter_var.clone(), optional));
        self.scope.push((each.accu_var.clone(), false));
        let before = self.steps;
        self.text(each.iter_var.len());
        let body = self.operands([&mut each.loop_cond, &mut each.loop_step, &mut each.result])?;
        self.scope.truncate(self.scope.len() - 2);
        let steps = number(self.steps - before);
        wrap(&mut each.iter_range, RANGE, Some(steps));
        Ok(range.max(body))
    }
}
