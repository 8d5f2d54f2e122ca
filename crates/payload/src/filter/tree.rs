//! Questions about a node of the syntax tree, and small changes to one.

use cel::IdedExpr;
use cel::common::ast::operators::*;
use cel::common::ast::{CallExpr, Expr, LiteralValue};

/// Whether a node can give true or false, as far as its text shows.
pub fn may_be_boolean(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Literal(literal) => matches!(literal, LiteralValue::Boolean(_)),
        Expr::Ident(name) => name != super::VARIABLE,
        Expr::Select(_) => true,
        Expr::Comprehension(each) => !matches!(each.accu_init.expr, Expr::List(_)),
        Expr::Call(call) => match call.func_name.as_str() {
            CONDITIONAL => call.args.iter().skip(1).all(may_be_boolean),
            ADD | SUBSTRACT | MULTIPLY | DIVIDE | MODULO | NEGATE | OPT_INDEX | OPT_SELECT => false,
            "size" | "type" | "timestamp" | "duration" | "or" => false,
            "bytes" | "double" | "int" | "string" | "uint" => false,
            name => !name.starts_with("get"),
        },
        Expr::List(_) | Expr::Map(_) | Expr::Struct(_) | Expr::Unspecified => false,
    }
}

/// The hidden variable in which a loop gathers its result.
pub fn is_accumulator(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name.starts_with('@'))
}

/// Whether the node gives a variable's value, or a part of one.
pub fn is_reference(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Ident(_) => !is_accumulator(node),
        Expr::Select(select) => !select.test,
        Expr::Call(call) => [INDEX, OPT_INDEX, OPT_SELECT].contains(&call.func_name.as_str()),
        _ => false,
    }
}

pub fn string(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

pub fn number(value: usize) -> IdedExpr {
    let expr = Expr::Literal(LiteralValue::Int((value as i64).into()));
    IdedExpr { id: 0, expr }
}

/// Makes `node` the first argument of a call.
pub fn wrap(node: &mut IdedExpr, function: &str, second: Option<IdedExpr>) {
    let args = [std::mem::take(node)].into_iter().chain(second).collect();
    node.expr = Expr::Call(CallExpr {
        func_name: function.to_owned(),
        target: None,
        args,
    });
}
