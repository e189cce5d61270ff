//! Recognises the parts of a parsed rule that only name something in the call.

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators};

use super::inputs::Root;

/// The root and the keys of a node such as `arguments.order["total"]`.
pub fn path(node: &IdedExpr) -> Option<(Root, Vec<String>)> {
    let (object, key) = match &node.expr {
        Expr::Ident(name) => return Some((Root::from_name(name)?, Vec::new())),
        Expr::Select(select) if !select.test => (&*select.operand, select.field.as_str()),
        Expr::Call(call) if call.func_name == operators::INDEX => (&call.args[0], string_literal(&call.args[1])?),
        _ => return None,
    };
    let (root, mut keys) = path(object)?;
    keys.push(key.to_owned());
    Some((root, keys))
}

pub fn string_literal(node: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &node.expr { Some(text.inner()) } else { None }
}
