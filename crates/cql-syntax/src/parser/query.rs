//! Select lists and the clauses of a query.

use super::{Parsed, Parser, nearest_keyword};
use crate::ast::{FromClause, Insert, Name, OrderKey, Query, SelectItem};
use crate::{Diagnostic, Span, TokenKind};

/// Each branch of `FROM … INSERT` gets a copy of the source, so a short script could stand for an enormous one.
const SHARED_BYTES_MAX: usize = 1 << 20;

impl Parser<'_> {
    /// A query whose SELECT, at `start`, has been taken.
    pub(super) fn query(&mut self, start: Span) -> Parsed<Box<Query>> {
        let items = self.select_list()?;
        self.expect("FROM")?;
        let from = self.sources()?;
        self.clauses(items, from, start)
    }

    /// After `INSERT INTO s` the word SELECT may be left out, so a misspelt one would pass for a column.
    pub(super) fn optional_select(&mut self) -> Parsed<Span> {
        let start = self.span();
        let stands_alone = self.is_name(1) || self.is(1, "*") || self.kind(1) == Some(TokenKind::Number);
        if !self.eat("SELECT") && stands_alone && nearest_keyword(self.peek(0), &["SELECT"]).is_some() {
            return Err(self.expected("SELECT"));
        }
        Ok(start)
    }

    /// What follows the opening FROM of `FROM s INSERT … INSERT …`.
    pub(super) fn multi_insert(&mut self) -> Parsed<Vec<Insert>> {
        let refuse = |span, what: &str| {
            Err(Diagnostic::new(span, format!("FROM … INSERT cannot have {what}"))
                .hint("write each branch as INSERT INTO … SELECT … FROM …"))
        };
        let start = self.span();
        let from = self.sources()?;
        let FromClause::Source(source) = &from else { return refuse(self.since(start), "more than one source") };
        if let Some(window) = &source.window {
            return refuse(window.span, "a window");
        }
        let mut inserts = Vec::new();
        loop {
            let start = self.span();
            if !self.eat_phrase("INSERT INTO")? {
                return if inserts.is_empty() { Err(self.expected("INSERT")) } else { Ok(inserts) };
            }
            self.shared_bytes += if inserts.is_empty() { 0 } else { source.span.end - source.span.start };
            if self.shared_bytes > SHARED_BYTES_MAX {
                return Err(Diagnostic::new(
                    start,
                    "the branches of FROM … INSERT repeat more than 1 MiB of their sources",
                )
                .hint("INSERT the source into a stream, and let the branches read that"));
            }
            let (target, select, items) = (self.insert_target()?, self.optional_select()?, self.select_list()?);
            let query = self.clauses(items, from.clone(), select)?;
            if let Some(key) = query.group_by.first() {
                return refuse(key.span, "GROUP BY");
            }
            inserts.push(Insert { target, query, span: self.since(start) });
        }
    }

    fn select_list(&mut self) -> Parsed<Vec<SelectItem>> {
        if self.is(0, "DISTINCT") {
            return Err(Diagnostic::new(self.span(), "there is no SELECT DISTINCT")
                .hint("use GROUP BY, or QUALIFY row_number() OVER (PARTITION BY …) = 1 to drop duplicates"));
        }
        self.list(Self::select_item)
    }

    fn select_item(&mut self) -> Parsed<SelectItem> {
        let start = self.span();
        let mut qualifier = None;
        if self.is(1, ".") && self.is(2, "*") {
            qualifier = Some(self.name("a stream name")?);
            self.advance();
        }
        if self.eat("*") {
            return Ok(SelectItem::Star { qualifier, span: self.since(start) });
        }
        Ok(SelectItem::Expr { expr: self.expression()?, alias: self.alias()? })
    }

    pub(super) fn alias(&mut self) -> Parsed<Option<Name>> {
        if self.eat("AS") {
            return self.name("an alias").map(Some);
        }
        if !self.is_name(0) || self.starts_clause() {
            return Ok(None);
        }
        self.bare_alias = Some((self.at, self.tried.clone()));
        self.name("an alias").map(Some)
    }

    /// Whether the next word, though not reserved, is a keyword here and so not an alias.
    fn starts_clause(&self) -> bool {
        match self.peek(0).to_uppercase().as_str() {
            "EMIT" => self.is_name(1),
            "RETAIN" | "WITHIN" => self.kind(1) == Some(TokenKind::Number) || self.is(1, "INTERVAL"),
            "QUALIFY" => {
                self.is_name(1)
                    || matches!(self.kind(1), Some(TokenKind::Number | TokenKind::String))
                    || ["(", "-", "!", "NOT", "CASE", "CAST"].iter().any(|start| self.is(1, start))
            }
            "SUBMIT" | "EXPLAIN" => self.is(1, "APPLICATION"),
            _ => false,
        }
    }

    fn clauses(&mut self, items: Vec<SelectItem>, from: FromClause, start: Span) -> Parsed<Box<Query>> {
        let mut query = Box::new(Query {
            items,
            from,
            filter: self.clause("WHERE", Self::expression)?,
            group_by: self.clause("GROUP BY", |parser| parser.list(Self::expression))?.unwrap_or_default(),
            having: self.clause("HAVING", Self::expression)?,
            qualify: self.clause("QUALIFY", Self::expression)?,
            order_by: self.order_by()?,
            limit: self.count_clause("LIMIT")?,
            parallel: None,
            emit_every: None,
            retain: None,
            span: start,
        });
        // Each of these is said to come last, so they may come in any order.
        for _ in 0..3 {
            if query.parallel.is_none() {
                query.parallel = self.count_clause("PARALLEL")?;
            }
            if query.emit_every.is_none() {
                query.emit_every = self.spanned_clause("EMIT EVERY", Self::duration)?;
            }
            if query.retain.is_none() {
                query.retain = self.spanned_clause("RETAIN", Self::duration)?;
            }
        }
        query.span = self.since(start);
        Ok(query)
    }

    pub(super) fn order_by(&mut self) -> Parsed<Vec<OrderKey>> {
        if !self.eat_phrase("ORDER BY")? {
            return Ok(Vec::new());
        }
        self.list(|parser| {
            Ok(OrderKey { expr: parser.expression()?, descending: !parser.eat("ASC") && parser.eat("DESC") })
        })
    }
}
