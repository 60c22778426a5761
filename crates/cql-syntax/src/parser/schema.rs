//! Column lists and type names.

use downpour_formats::{Type, nearest};

use super::{Parsed, Parser};
use crate::ast::{ColumnDef, Name, Text, Watermark};
use crate::{Diagnostic, Span};

const DECIMAL_DIGITS_MAX: u64 = 38;

const TYPES: &[(&str, Type)] = &[
    ("INT", Type::Int),
    ("LONG", Type::Long),
    ("FLOAT", Type::Float),
    ("DOUBLE", Type::Double),
    ("DECIMAL", Type::AnyDecimal),
    ("BOOLEAN", Type::Boolean),
    ("STRING", Type::String),
    ("DATE", Type::Date),
    ("TIME", Type::Time),
    ("TIMESTAMP", Type::Timestamp),
    ("INTEGER", Type::Int),
    ("SMALLINT", Type::Int),
    ("TINYINT", Type::Int),
    ("BIGINT", Type::Long),
    ("REAL", Type::Float),
    ("NUMERIC", Type::AnyDecimal),
    ("BOOL", Type::Boolean),
    ("VARCHAR", Type::String),
    ("CHAR", Type::String),
    ("CHARACTER", Type::String),
    ("TEXT", Type::String),
    ("DATETIME", Type::Timestamp),
    ("TIMESTAMPTZ", Type::Timestamp),
];

/// What stands between the parentheses of a declaration.
#[derive(Default)]
pub(super) struct Schema {
    pub columns: Vec<ColumnDef>,
    pub watermark: Option<Watermark>,
    pub primary_key: Vec<Name>,
}

impl Parser<'_> {
    pub(super) fn columns(&mut self) -> Parsed<Vec<ColumnDef>> {
        Ok(self.schema(false, false)?.columns)
    }

    pub(super) fn schema(&mut self, may_have_watermark: bool, may_have_key: bool) -> Parsed<Schema> {
        let mut schema = Schema::default();
        let opening = self.span();
        self.list_in_parentheses(|parser| {
            let start = parser.span();
            if parser.is(1, "FOR") {
                parser.expect("WATERMARK")?;
                parser.expect("FOR")?;
                if !may_have_watermark || schema.watermark.is_some() {
                    return Err(Diagnostic::new(start, "only an input may have a WATERMARK, and only one"));
                }
                schema.watermark = Some(parser.watermark(start)?);
            } else if parser.is(1, "KEY") {
                parser.expect("PRIMARY")?;
                parser.expect("KEY")?;
                if !may_have_key || !schema.primary_key.is_empty() {
                    return Err(Diagnostic::new(start, "only a table may have a PRIMARY KEY, and only one"));
                }
                schema.primary_key = parser.list_in_parentheses(|parser| parser.name("a column name"))?;
            } else {
                let (name, ty, comment) = (parser.name("a column name")?, parser.type_name()?, parser.comment()?);
                schema.columns.push(ColumnDef { name, ty, comment, span: parser.since(start) });
            }
            Ok(())
        })?;
        if schema.columns.is_empty() {
            return Err(Diagnostic::new(self.since(opening), "there must be at least one column"));
        }
        Ok(schema)
    }

    pub(super) fn comment(&mut self) -> Parsed<Option<Text>> {
        self.clause("COMMENT", |parser| parser.text("a comment"))
    }

    fn watermark(&mut self, start: Span) -> Parsed<Watermark> {
        let column = self.name("a column name")?;
        self.expect("AS")?;
        let again = self.name("a column name")?;
        let delay_ms = self.clause("- INTERVAL", Self::interval)?.unwrap_or(0);
        if again.text != column.text || delay_ms < 0 {
            let name = &column.text;
            return Err(Diagnostic::new(self.since(again.span), "a watermark is its own column, less a delay")
                .hint(format!("write WATERMARK FOR {name} AS {name} - INTERVAL '1' SECOND")));
        }
        Ok(Watermark { column, delay_ms, span: self.since(start) })
    }

    pub(super) fn type_name(&mut self) -> Parsed<Type> {
        if !self.is_word(0) {
            return Err(self.expected("a type"));
        }
        let (word, start) = (self.peek(0), self.advance());
        let Some(&(_, ty)) = TYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)) else {
            let hint = match nearest(&word.to_uppercase(), TYPES.iter().map(|(name, _)| *name)) {
                Some(name) => format!("did you mean {name}?"),
                None => {
                    "the types are INT, LONG, FLOAT, DOUBLE, DECIMAL, BOOLEAN, STRING, DATE, TIME and TIMESTAMP".into()
                }
            };
            return Err(Diagnostic::new(start, format!("unknown type \"{word}\"")).hint(hint));
        };
        if (ty == Type::Double && self.is(0, "PRECISION")) || (ty == Type::String && self.is(0, "VARYING")) {
            self.advance();
        }
        if !matches!(ty, Type::AnyDecimal | Type::String | Type::Timestamp) || !self.is(0, "(") {
            return Ok(ty);
        }
        let sizes = self.list_in_parentheses(Self::whole_number)?;
        let wrong = |message: &str| Err(Diagnostic::new(self.since(start), message));
        match (ty, sizes.as_slice()) {
            (Type::String, [_]) | (Type::Timestamp, [0..=3]) => Ok(ty),
            (Type::String, _) => wrong("a string type takes one length"),
            (Type::Timestamp, _) => wrong("a TIMESTAMP holds milliseconds, so its precision is at most 3"),
            (_, &[precision @ 1..=DECIMAL_DIGITS_MAX]) => Ok(Type::Decimal { precision: precision as u8, scale: 0 }),
            (_, &[precision @ 1..=DECIMAL_DIGITS_MAX, scale]) if scale <= precision => {
                Ok(Type::Decimal { precision: precision as u8, scale: scale as u8 })
            }
            _ => wrong("DECIMAL(p, s) needs p from 1 to 38 and s from 0 to p"),
        }
    }
}
