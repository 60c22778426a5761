//! From a syntax tree to a typed expression.

use std::collections::BTreeMap;
use std::sync::Arc;

use downpour_cql_syntax::ast::{self, BinaryOp, ExprKind};
use downpour_cql_syntax::{Diagnostic, Span};
use downpour_formats::{Type, Zone};

use crate::coerce::{is_integer, is_time, unify};
use crate::expr::numbered;
use crate::{Expr, ScalarFunction, allowance, arithmetic, compare, control, functions, like};

pub(crate) type Bound = Result<Expr, Diagnostic>;

/// A bound subexpression and its place in the script.
pub(crate) type Operand = (Expr, Span);

/// What a script has set that expressions depend on.
#[derive(Clone, Default)]
pub struct Environment {
    /// Where timestamps are read, written and taken apart.
    pub zone: Zone,
    /// The user's functions, by name in lower case. CQL's own names win over them.
    pub functions: BTreeMap<String, Arc<dyn ScalarFunction>>,
}

/// Gives meaning to the parts of an expression that depend on the query around it.
pub trait Scope {
    /// Is offered every node before the binder looks at it. It must resolve columns, and may claim
    /// anything else, such as aggregates and aliases. `Ok(None)` leaves the node to the binder.
    fn resolve(&mut self, node: &ast::Expr) -> Result<Option<Expr>, Diagnostic>;
}

/// Checks the types of an expression and prepares it for [`Expr::eval`].
///
/// The literal NULL alone is a STRING that [`Expr::cast`] and [`Expr::assign`] turn into any type.
pub fn bind(node: &ast::Expr, scope: &mut dyn Scope, environment: &Environment) -> Result<Expr, Diagnostic> {
    allowance::check_time();
    if let Some(expr) = scope.resolve(node)? {
        return Ok(expr);
    }
    if let ExprKind::Call(call) = &node.kind {
        functions::check_scalar(call, node.span, environment)?;
    }
    let mut operands = Vec::new();
    for child in node.children() {
        operands.push((bind(child, scope, environment)?, child.span));
    }
    combine(node, operands, environment)
}

/// Binds a node whose children, in written order, are `operands`.
fn combine(node: &ast::Expr, mut operands: Vec<Operand>, environment: &Environment) -> Bound {
    let zone = &environment.zone;
    match &node.kind {
        ExprKind::Literal(literal) => Expr::literal(literal, node.span),
        ExprKind::Column { name, .. } => {
            Err(Diagnostic::new(node.span, format!("there is no column \"{}\" here", name.text)))
        }
        ExprKind::Not(_) => Ok(condition(operands.remove(0), "NOT")?.not_if(true)),
        ExprKind::Negate(_) => match operands.remove(0).0.or_typed(Type::Int) {
            number if number.ty.is_number() => Ok(arithmetic::negate(number)),
            other => Err(Diagnostic::new(node.span, format!("- needs a number, not {}", other.ty))),
        },
        ExprKind::Binary { op, .. } => binary(*op, operands.remove(0), operands.remove(0), node.span, zone),
        ExprKind::IsNull { negated, .. } => Ok(operands.remove(0).0.null_test(*negated)),
        ExprKind::Like { regex, negated, .. } => {
            Ok(pattern_match(operands.remove(0), operands.remove(0), *regex)?.not_if(*negated))
        }
        ExprKind::Between { negated, .. } => Ok(compare::between(comparable(operands, zone)?).not_if(*negated)),
        ExprKind::In { negated, .. } => Ok(membership(operands, zone)?.not_if(*negated)),
        ExprKind::Case { operand, otherwise, .. } => {
            if otherwise.is_none() {
                operands.push((Expr::literal(&ast::Literal::Null, node.span)?, node.span));
            }
            case(operand.as_ref().map(|_| operands.remove(0)), operands, zone)
        }
        ExprKind::Cast { to, .. } => cast(operands.remove(0).0, *to, node.span, zone),
        ExprKind::Call(call) => functions::call(&call.name.text, operands, node.span, environment),
    }
}

fn binary(op: BinaryOp, left: Operand, right: Operand, span: Span, zone: &Zone) -> Bound {
    let symbol = op.symbol();
    match op {
        BinaryOp::And => Ok(condition(left, symbol)?.and(condition(right, symbol)?)),
        BinaryOp::Or => Ok(condition(left, symbol)?.or(condition(right, symbol)?)),
        BinaryOp::Concat => Ok(functions::concatenation(vec![string(left, symbol)?, string(right, symbol)?])),
        BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply | BinaryOp::Divide | BinaryOp::Remainder => {
            let types = [left.0.ty, right.0.ty];
            arithmetic::arithmetic(op, left.0, right.0, zone).ok_or_else(|| not_numbers(op, types, span))
        }
        BinaryOp::Eq | BinaryOp::NotEq if right.0.is_untyped() => Ok(left.0.null_test(op == BinaryOp::NotEq)),
        BinaryOp::Eq | BinaryOp::NotEq if left.0.is_untyped() => Ok(right.0.null_test(op == BinaryOp::NotEq)),
        _ => Ok(compare::comparison(op, comparable(vec![left, right], zone)?)),
    }
}

fn not_numbers(op: BinaryOp, types @ [left, right]: [Type; 2], span: Span) -> Diagnostic {
    let hint = if types.into_iter().any(is_time) {
        "move a time with + INTERVAL '1' HOUR, or take its epoch milliseconds with tolong(x)"
    } else if op == BinaryOp::Add && types == [Type::String; 2] {
        "join strings with || or concat"
    } else if types.contains(&Type::Boolean) {
        "count a condition with CASE WHEN … THEN 1 ELSE 0 END"
    } else {
        "read a number from text with CAST, as in CAST(x AS INT)"
    };
    Diagnostic::new(span, format!("{} needs numbers, not {left} and {right}", op.symbol())).hint(hint)
}

fn condition((expr, span): Operand, user: &str) -> Bound {
    match expr.or_typed(Type::Boolean) {
        expr if expr.ty == Type::Boolean => Ok(expr),
        other => Err(Diagnostic::new(span, format!("{user} needs a condition, not {}", other.ty))
            .hint("compare the value with something, or test it with IS NULL")),
    }
}

fn string((expr, span): Operand, user: &str) -> Bound {
    if expr.ty != Type::String {
        return Err(
            Diagnostic::new(span, format!("{user} needs STRING, not {}", expr.ty)).hint("convert it with tostring(x)")
        );
    }
    Ok(expr)
}

pub(crate) fn comparable(operands: Vec<Operand>, zone: &Zone) -> Result<Vec<Expr>, Diagnostic> {
    unify(operands, zone, |a, b| format!("cannot compare {a} with {b}"))
}

fn pattern_match(operand: Operand, (pattern, span): Operand, regex: bool) -> Bound {
    let keyword = if regex { "RLIKE" } else { "LIKE" };
    let operand = string(operand, keyword)?;
    let Some(text) = pattern.constant_text() else {
        return Err(Diagnostic::new(span, format!("the pattern of {keyword} must be a constant string"))
            .hint("to match against a column, use contains, starts_with, ends_with or regexp_like"));
    };
    like::like(operand, &pattern, text, regex)
        .map_err(|why| Diagnostic::new(span, format!("{} is not a valid pattern: {why}", pattern.describe(&numbered))))
}

fn membership(operands: Vec<Operand>, zone: &Zone) -> Bound {
    let spans: Vec<Span> = operands.iter().map(|(_, span)| *span).collect();
    let mut list = comparable(operands, zone)?;
    let operand = list.remove(0);
    if let Some(bad) = list.iter().position(|item| item.constant().is_none_or(|array| array.is_null(0))) {
        return Err(Diagnostic::new(spans[bad + 1], "IN takes only constants that are not NULL")
            .hint("add the others with OR, as in x IN (1, 2) OR x = y OR x IS NULL"));
    }
    Ok(compare::membership(operand, &list))
}

/// `rest` is each WHEN with its THEN, and then the ELSE.
pub(crate) fn case(operand: Option<Operand>, rest: Vec<Operand>, zone: &Zone) -> Bound {
    let (mut tests, mut results) = (Vec::new(), Vec::new());
    let last = rest.len() - 1;
    for (index, part) in rest.into_iter().enumerate() {
        if index % 2 == 0 && index < last { &mut tests } else { &mut results }.push(part);
    }
    let mut args = Vec::new();
    let tests = match operand {
        Some(operand) => {
            let mut values = comparable([operand].into_iter().chain(tests).collect(), zone)?;
            args.push(values.remove(0));
            values
        }
        None => tests.into_iter().map(|test| condition(test, "WHEN")).collect::<Result<_, _>>()?,
    };
    let mut results = unify(results, zone, |a, b| format!("the results cannot be both {a} and {b}"))?;
    let otherwise = results.pop();
    args.extend(tests.into_iter().zip(results).flat_map(<[Expr; 2]>::from).chain(otherwise));
    Ok(control::case(args))
}

pub(crate) fn cast(operand: Expr, to: Type, span: Span, zone: &Zone) -> Bound {
    let from = operand.ty;
    operand.cast(to, zone).ok_or_else(|| {
        let error = Diagnostic::new(span, format!("cannot convert {from} to {to}"));
        match from {
            Type::Boolean if to.is_number() => error.hint("write CASE WHEN … THEN 1 ELSE 0 END"),
            _ if is_integer(from) => error.hint("read epoch milliseconds with CAST(x AS TIMESTAMP) first"),
            _ if from.is_number() || to.is_number() => error.hint("convert it to LONG first"),
            _ => error,
        }
    })
}
