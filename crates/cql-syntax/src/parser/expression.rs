//! Expressions, by precedence climbing.

use super::{EXPRESSION_DEPTH_MAX, Parsed, Parser};
use crate::ast::{BinaryOp, Call, Expr, ExprKind, Literal, Name, Over, Text};
use crate::{Diagnostic, Span, TokenKind, literal};

/// How tightly operators hold their operands, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Or,
    And,
    Not,
    Predicate,
    Comparison,
    Concat,
    Sum,
    Product,
    Sign,
}

/// Each infix symbol with its level and the level of its right operand.
const OPERATORS: &[(&str, BinaryOp, Level, Level)] = &[
    ("*", BinaryOp::Multiply, Level::Product, Level::Sign),
    ("/", BinaryOp::Divide, Level::Product, Level::Sign),
    ("%", BinaryOp::Remainder, Level::Product, Level::Sign),
    ("+", BinaryOp::Add, Level::Sum, Level::Product),
    ("-", BinaryOp::Subtract, Level::Sum, Level::Product),
    ("||", BinaryOp::Concat, Level::Concat, Level::Sum),
    ("=", BinaryOp::Eq, Level::Comparison, Level::Concat),
    ("==", BinaryOp::Eq, Level::Comparison, Level::Concat),
    ("<>", BinaryOp::NotEq, Level::Comparison, Level::Concat),
    ("!=", BinaryOp::NotEq, Level::Comparison, Level::Concat),
    ("<=>", BinaryOp::NullSafeEq, Level::Comparison, Level::Concat),
    ("<", BinaryOp::Less, Level::Comparison, Level::Concat),
    ("<=", BinaryOp::LessEq, Level::Comparison, Level::Concat),
    (">", BinaryOp::Greater, Level::Comparison, Level::Concat),
    (">=", BinaryOp::GreaterEq, Level::Comparison, Level::Concat),
    ("AND", BinaryOp::And, Level::And, Level::Not),
    ("OR", BinaryOp::Or, Level::Or, Level::And),
];

const PREDICATES: &[&str] = &["IS", "NOT", "LIKE", "RLIKE", "REGEXP", "BETWEEN", "IN"];

impl Parser<'_> {
    pub(crate) fn lone_expression(mut self) -> Parsed<Expr> {
        let expr = self.expression()?;
        if self.kind(0).is_some() { Err(self.expected("an operator")) } else { Ok(expr) }
    }

    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        self.climb(Level::Or)
    }

    /// An expression whose operators are all at `floor` or tighter.
    fn climb(&mut self, floor: Level) -> Parsed<Expr> {
        if self.expression_depth == EXPRESSION_DEPTH_MAX {
            return Err(too_deep(self.span()));
        }
        self.expression_depth += 1;
        let expr = self.operand().and_then(|first| self.extend(first, floor));
        self.expression_depth -= 1;
        expr
    }

    fn extend(&mut self, mut left: Expr, floor: Level) -> Parsed<Expr> {
        loop {
            let operator = OPERATORS.iter().find(|(symbol, _, level, _)| *level >= floor && self.eat(symbol));
            left = if let Some(&(symbol, op, level, right)) = operator {
                let mut operands = vec![left, self.climb(right)?];
                while level <= Level::And && self.eat(symbol) {
                    operands.push(self.climb(right)?);
                }
                balance(op, operands)?
            } else if floor <= Level::Predicate && PREDICATES.iter().any(|word| self.is(0, word)) {
                self.predicate(left)?
            } else {
                self.tried.extend(PREDICATES);
                return self.refuse_operator().map(|()| left);
            };
        }
    }

    fn refuse_operator(&self) -> Parsed<()> {
        let hint = match self.peek(0).to_uppercase().as_str() {
            "&" => "use AND for conditions",
            "|" => "use OR for conditions, and || to join strings",
            "^" => "use power(x, y)",
            "~" => "use NOT for conditions, and RLIKE for regular expressions",
            "DIV" => "/ on whole numbers already drops the remainder",
            _ => return Ok(()),
        };
        Err(Diagnostic::new(self.span(), format!("there is no operator {}", self.peek(0))).hint(hint))
    }

    fn predicate(&mut self, operand: Expr) -> Parsed<Expr> {
        let (start, operand) = (operand.span, Box::new(operand));
        let (is, negated) = (self.eat("IS"), self.eat("NOT"));
        let regex = !self.is(0, "LIKE");
        let kind = if is {
            self.expect("NULL")?;
            ExprKind::IsNull { operand, negated }
        } else if self.eat("LIKE") || self.eat("RLIKE") || self.eat("REGEXP") {
            ExprKind::Like { operand, pattern: Box::new(self.climb(Level::Comparison)?), regex, negated }
        } else if self.eat("BETWEEN") {
            let low = Box::new(self.climb(Level::Comparison)?);
            self.expect("AND")?;
            ExprKind::Between { operand, low, high: Box::new(self.climb(Level::Comparison)?), negated }
        } else if self.eat("IN") {
            ExprKind::In { operand, list: self.list_in_parentheses(Self::expression)?, negated }
        } else {
            return Err(self.expected("LIKE, RLIKE, BETWEEN or IN"));
        };
        node(kind, self.since(start))
    }

    fn operand(&mut self) -> Parsed<Expr> {
        let start = self.span();
        let kind = if let Some(literal) = self.literal()? {
            Ok(ExprKind::Literal(literal))
        } else if self.eat("(") {
            self.expression().and_then(|inner| self.expect(")").map(|()| inner.kind))
        } else if self.eat("NOT") || self.eat("!") {
            self.climb(Level::Not).map(|operand| ExprKind::Not(Box::new(operand)))
        } else if self.eat("-") {
            self.climb(Level::Sign).map(|operand| ExprKind::Negate(Box::new(operand)))
        } else if self.eat("+") {
            self.climb(Level::Sign).map(|operand| operand.kind)
        } else if self.eat("CASE") {
            self.case()
        } else if self.eat("CAST") {
            self.cast()
        } else if self.is(1, "(") && (self.is_name(0) || self.is(0, "LEFT") || self.is(0, "RIGHT")) {
            self.call()
        } else {
            self.named()
        };
        node(kind?, self.since(start))
    }

    fn literal(&mut self) -> Parsed<Option<Literal>> {
        let start = self.span();
        let sign = if self.is(0, "-") { "-" } else { "" };
        Ok(Some(if self.kind(sign.len()) == Some(TokenKind::Number) {
            self.at += sign.len();
            let text = format!("{sign}{}", self.peek(0));
            literal::number(&text, start.to(self.advance()))?
        } else if let Some(text) = self.optional_text()? {
            Literal::String(text)
        } else if self.eat("NULL") {
            Literal::Null
        } else if self.eat("TRUE") {
            Literal::Boolean(true)
        } else if self.eat("FALSE") {
            Literal::Boolean(false)
        } else if matches!(self.kind(1), Some(TokenKind::String | TokenKind::Number)) && self.eat("INTERVAL") {
            Literal::Interval(self.interval()?)
        } else {
            return Ok(None);
        }))
    }

    /// A column, or a typed string such as `DATE '2024-03-01'`.
    fn named(&mut self) -> Parsed<ExprKind> {
        if self.is(0, "SELECT") || self.is(0, "EXISTS") {
            return Err(Diagnostic::new(self.span(), "a subquery may stand only in FROM").hint("use a join"));
        }
        if !self.is_name(0) {
            self.refuse_operator()?;
            return Err(self.expected("an expression"));
        }
        if self.kind(1) == Some(TokenKind::String) && ["DATE", "TIME", "TIMESTAMP"].iter().any(|ty| self.is(0, ty)) {
            let to = self.type_name()?;
            return Ok(ExprKind::Cast { to, operand: Box::new(self.operand()?) });
        }
        let first = self.name("a column name")?;
        Ok(match self.clause(".", |parser| parser.name("a column name"))? {
            Some(name) => ExprKind::Column { qualifier: Some(first), name },
            None => ExprKind::Column { qualifier: None, name: first },
        })
    }

    fn case(&mut self) -> Parsed<ExprKind> {
        let operand = if self.is(0, "WHEN") { None } else { Some(Box::new(self.expression()?)) };
        self.expect("WHEN")?;
        let mut branches = Vec::new();
        while branches.is_empty() || self.eat("WHEN") {
            let when = self.expression()?;
            self.expect("THEN")?;
            branches.push((when, self.expression()?));
        }
        let otherwise = self.clause("ELSE", Self::expression)?.map(Box::new);
        self.expect("END")?;
        Ok(ExprKind::Case { operand, branches, otherwise })
    }

    fn cast(&mut self) -> Parsed<ExprKind> {
        self.expect("(")?;
        let operand = Box::new(self.expression()?);
        self.expect("AS")?;
        let to = self.type_name()?;
        self.expect(")")?;
        Ok(ExprKind::Cast { operand, to })
    }

    fn call(&mut self) -> Parsed<ExprKind> {
        let mut call = self.call_opening();
        if !call.star && (call.distinct || !call.args.is_empty() || !self.is(0, ")")) {
            call.args.extend(self.list(Self::expression)?);
        }
        self.expect(")")?;
        call.over = self.over()?;
        Ok(ExprKind::Call(call))
    }

    /// A call up to its first ordinary argument.
    fn call_opening(&mut self) -> Box<Call> {
        let mut name = Name { text: self.peek(0).trim_matches('`').to_lowercase(), span: self.advance() };
        self.advance();
        let mut args = Vec::new();
        if name.text == "extract" && self.is_word(0) && self.is(1, "FROM") {
            let part = self.peek(0).to_lowercase();
            let span = self.advance();
            self.advance();
            args.push(Expr {
                kind: ExprKind::Literal(Literal::String(Text { value: part.clone(), written: part, span })),
                span,
            });
            name.text = "date_part".to_owned();
        }
        let distinct = self.eat("DISTINCT");
        Box::new(Call { name, star: !distinct && args.is_empty() && self.eat("*"), args, distinct, over: None })
    }

    fn over(&mut self) -> Parsed<Option<Over>> {
        let start = self.span();
        if !(self.is(1, "(") && self.eat_phrase("OVER (")?) {
            return Ok(None);
        }
        let partition_by = self.clause("PARTITION BY", |parser| parser.list(Self::expression))?.unwrap_or_default();
        let order_by = self.order_by()?;
        self.expect(")")?;
        Ok(Some(Over { partition_by, order_by, span: self.since(start) }))
    }
}

/// Joins operands into a tree of the least height. With more than two, `op` must be associative.
fn balance(op: BinaryOp, mut operands: Vec<Expr>) -> Parsed<Expr> {
    if operands.len() == 1 {
        return Ok(operands.remove(0));
    }
    let right = Box::new(balance(op, operands.split_off(operands.len().div_ceil(2)))?);
    let left = Box::new(balance(op, operands)?);
    let span = left.span.to(right.span);
    node(ExprKind::Binary { op, left, right }, span)
}

/// Every node is made here, since a chain grows taller without the parser recursing.
fn node(kind: ExprKind, span: Span) -> Parsed<Expr> {
    let expr = Expr { kind, span };
    let mut level = vec![&expr];
    for _ in 0..EXPRESSION_DEPTH_MAX {
        level = level.iter().flat_map(|expr| expr.children()).collect();
        if level.is_empty() {
            return Ok(expr);
        }
    }
    Err(too_deep(span))
}

fn too_deep(span: Span) -> Diagnostic {
    Diagnostic::new(span, format!("an expression may nest at most {EXPRESSION_DEPTH_MAX} levels deep"))
        .hint("compute part of it in a subquery, or group the terms of a long chain in parentheses")
}
