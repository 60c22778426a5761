//! The FROM clause: sources, joins, COMBINE and lookups.

use super::{Parsed, Parser, SUBQUERY_DEPTH_MAX};
use crate::Diagnostic;
use crate::ast::{FromClause, Join, JoinKind, Lookup, Relation, Source};

impl Parser<'_> {
    /// What follows FROM.
    pub(super) fn sources(&mut self) -> Parsed<FromClause> {
        let left = self.source()?;
        let (operator, comma) = (self.span(), self.is(0, ","));
        let Some(kind) = self.join_kind()? else {
            return match left.unidirection {
                Some(span) => Err(Diagnostic::new(span, "UNIDIRECTION belongs on one side of a join")),
                None => Ok(FromClause::Source(Box::new(left))),
            };
        };
        if self.at_data_source() {
            if !matches!(kind, JoinKind::Cross | JoinKind::Left) {
                return Err(Diagnostic::new(self.since(operator), "a DATASOURCE follows a comma")
                    .hint("a row with no result is kept, with NULLs; drop it with WHERE"));
            }
            return self.lookup(left);
        }
        let right = self.source()?;
        if comma && (self.is(0, ",") || self.is(0, "COMBINE")) {
            return self.combine(vec![left, right]);
        }
        self.tried.push("COMBINE");
        self.join(kind, left, right)
    }

    fn join_kind(&mut self) -> Parsed<Option<JoinKind>> {
        if self.is(0, "NATURAL") {
            return Err(Diagnostic::new(self.span(), "there is no NATURAL JOIN").hint("name the keys with JOIN … ON"));
        }
        if self.eat(",") || self.eat_phrase("CROSS JOIN")? {
            return Ok(Some(JoinKind::Cross));
        }
        if self.eat("JOIN") || self.eat_phrase("INNER JOIN")? {
            return Ok(Some(JoinKind::Inner));
        }
        let outer = [("LEFT", JoinKind::Left), ("RIGHT", JoinKind::Right), ("FULL", JoinKind::Full)];
        let Some((_, kind)) = outer.into_iter().find(|(word, _)| self.eat(word)) else { return Ok(None) };
        self.eat("OUTER");
        self.expect("JOIN")?;
        Ok(Some(kind))
    }

    fn join(&mut self, kind: JoinKind, left: Source, right: Source) -> Parsed<FromClause> {
        if let (Some(_), Some(span)) = (left.unidirection, right.unidirection) {
            return Err(Diagnostic::new(span, "only one side of a join may be UNIDIRECTION"));
        }
        let within = self.spanned_clause("WITHIN", Self::duration)?;
        let on = self.clause("ON", Self::expression)?;
        if on.is_none() && kind != JoinKind::Cross {
            return Err(self.expected("ON"));
        }
        let (span, next) = (self.since(left.span), self.span());
        if self.join_kind()?.is_some() {
            return Err(Diagnostic::new(self.since(next), "a join has exactly two inputs")
                .hint("join two of them in a subquery or into a stream, then join that to the third"));
        }
        Ok(FromClause::Join(Box::new(Join { kind, left, right, within, on, span })))
    }

    fn combine(&mut self, mut sources: Vec<Source>) -> Parsed<FromClause> {
        while self.eat(",") {
            sources.push(self.source()?);
        }
        let start = self.span();
        if !self.eat("COMBINE") {
            let error = self.expected("COMBINE");
            return Err(match error.hint {
                Some(_) => error,
                None => error.hint("a join has exactly two inputs; only COMBINE takes more"),
            });
        }
        let keys = self.list_in_parentheses(Self::expression)?;
        if keys.len() != sources.len() {
            let message = format!("COMBINE needs one key for each of its {} streams", sources.len());
            return Err(Diagnostic::new(self.since(start), message));
        }
        if let Some(span) = sources.iter().find_map(|s| s.window.as_ref().map(|w| w.span).or(s.unidirection)) {
            return Err(Diagnostic::new(span, "the streams of COMBINE take no window and no UNIDIRECTION"));
        }
        Ok(FromClause::Combine { span: self.since(sources[0].span), sources, keys })
    }

    fn at_data_source(&self) -> bool {
        self.is(0, "DATASOURCE") && self.is_name(1)
    }

    fn lookup(&mut self, source: Source) -> Parsed<FromClause> {
        self.expect("DATASOURCE")?;
        let name = self.name("a data source name")?;
        self.expect("[")?;
        self.expect("SCHEMA")?;
        let columns = self.columns()?;
        self.expect(",")?;
        self.expect("QUERY")?;
        let arguments = self.list_in_parentheses(Self::expression)?;
        self.expect("]")?;
        let alias = self.alias()?;
        if self.is(0, "ON") {
            return Err(Diagnostic::new(self.span(), "a DATASOURCE takes no ON")
                .hint("pass the key as an argument of QUERY, and filter with WHERE"));
        }
        let span = self.since(source.span);
        Ok(FromClause::Lookup(Box::new(Lookup { source, name, columns, arguments, alias, span })))
    }

    fn source(&mut self) -> Parsed<Source> {
        let start = self.span();
        if self.at_data_source() {
            return Err(Diagnostic::new(start, "a DATASOURCE follows exactly one stream")
                .hint("write FROM stream, DATASOURCE name [SCHEMA (…), QUERY (…)] alias"));
        }
        let relation = if self.eat("(") { self.subquery()? } else { Relation::Named(self.name("a stream name")?) };
        let filter = self.clause("(", Self::expression)?;
        if filter.is_some() {
            self.expect(")")?;
        }
        let (mut window, alias) = (self.window()?, self.alias()?);
        if window.is_none() {
            window = self.window()?;
        }
        let keyword = self.span();
        let unidirection = (self.eat("UNIDIRECTION") || self.eat("UNIDIRECTIONAL")).then_some(keyword);
        Ok(Source { relation, filter, window, alias, unidirection, span: self.since(start) })
    }

    fn subquery(&mut self) -> Parsed<Relation> {
        let start = self.span();
        self.expect("SELECT")?;
        if self.subquery_depth == SUBQUERY_DEPTH_MAX {
            return Err(Diagnostic::new(start, format!("subqueries may nest at most {SUBQUERY_DEPTH_MAX} deep"))
                .hint("INSERT the inner ones into a stream and read that"));
        }
        self.subquery_depth += 1;
        let query = self.query(start)?;
        self.subquery_depth -= 1;
        self.expect(")")?;
        Ok(Relation::Subquery(query))
    }
}
