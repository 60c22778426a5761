//! Expressions as CQL text.

use arrow_array::Array;
use downpour_formats::{TextWriter, Type, Zone};

use crate::Expr;
use crate::expr::Kind;

/// How an operation is written around its arguments.
#[derive(Clone, PartialEq)]
pub(crate) enum Form {
    Prefix(&'static str),
    Infix(&'static str),
    Postfix(String),
    Function(String),
    Between,
    Cast,
    /// The operand if there is one, each WHEN with its THEN, and the ELSE.
    Case,
}

impl Form {
    fn is_operator(&self) -> bool {
        !matches!(self, Form::Function(_) | Form::Cast | Form::Case)
    }

    pub fn write(&self, args: &[String], ty: Type) -> String {
        match self {
            Form::Prefix(symbol) => format!("{symbol}{}", args[0]),
            Form::Infix(symbol) => args.join(&format!(" {symbol} ")),
            Form::Postfix(text) => format!("{} {text}", args[0]),
            Form::Function(name) => format!("{name}({})", args.join(", ")),
            Form::Between => format!("{} BETWEEN {} AND {}", args[0], args[1], args[2]),
            Form::Cast => format!("CAST({} AS {ty})", args[0]),
            Form::Case => {
                let (operand, rest) = args.split_at(1 - args.len() % 2);
                let mut words = vec!["CASE"];
                words.extend(operand.iter().map(String::as_str));
                words.extend(rest.chunks_exact(2).flat_map(|pair| ["WHEN", &pair[0], "THEN", &pair[1]]));
                words.extend(["ELSE", &rest[rest.len() - 1], "END"]);
                words.join(" ")
            }
        }
    }
}

impl Expr {
    /// The expression in CQL, with conversions spelt out and variables left as `${name}`.
    pub fn describe(&self, column_name: &dyn Fn(usize) -> String) -> String {
        match &self.kind {
            Kind::Column(index) => column_name(*index),
            Kind::Constant(constant) => constant.written.clone().unwrap_or_else(|| literal(&constant.array, self.ty)),
            Kind::Apply(operation, args) => {
                let text = if operation.form.is_operator() { Expr::operand_text } else { Expr::describe };
                let args: Vec<String> = args.iter().map(|arg| text(arg, column_name)).collect();
                operation.form.write(&args, self.ty)
            }
        }
    }

    /// The description, in parentheses if it needs them beside an operator.
    pub(crate) fn operand_text(&self, column_name: &dyn Fn(usize) -> String) -> String {
        match &self.kind {
            Kind::Apply(operation, _) if operation.form.is_operator() => format!("({})", self.describe(column_name)),
            _ => self.describe(column_name),
        }
    }
}

fn literal(array: &dyn Array, ty: Type) -> String {
    let text = value_text(array, ty, 0);
    match ty {
        _ if array.is_null(0) => text,
        Type::Boolean => text.to_uppercase(),
        Type::Int | Type::Double => text,
        Type::Long => text + "L",
        Type::Float => text + "F",
        Type::Decimal { .. } | Type::AnyDecimal => text + "BD",
        Type::String => quote(&text),
        Type::Date | Type::Time | Type::Timestamp => format!("{ty} '{text}'"),
    }
}

pub(crate) fn value_text(array: &dyn Array, ty: Type, row: usize) -> String {
    if array.is_null(row) {
        return "NULL".to_owned();
    }
    let mut text = Vec::new();
    TextWriter::new(array, ty, &Zone::default()).write(row, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

pub(crate) fn quote(text: &str) -> String {
    let escapes = [('\\', "\\\\"), ('\'', "''"), ('\n', "\\n"), ('\r', "\\r"), ('\t', "\\t")];
    format!("'{}'", escapes.iter().fold(text.to_owned(), |text, (plain, escaped)| text.replace(*plain, escaped)))
}
