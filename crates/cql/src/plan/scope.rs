//! What names mean in an expression over one row of a query's FROM.

use downpour_cql_expr::{Environment, Expr, Scope, bind};
use downpour_cql_syntax::ast::{self, ExprKind, Literal, Name, SelectItem};
use downpour_cql_syntax::{Diagnostic, Span, parse_expression};
use downpour_formats::{Column, Type, nearest};

use super::{Part, Previous, Result, fail};
use crate::data::{Reader, Value};

const EXPANDED_BYTES_MAX: usize = 256 << 10;

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    /// `None` for a window's bound that only its steps have.
    pub column: Option<usize>,
    pub stream: Option<String>,
    pub alias: Option<String>,
    /// For `window_start` and `window_end`, which `*` leaves out.
    pub bound: Option<Part>,
}

#[derive(Clone, Default)]
pub struct Fields {
    pub fields: Vec<Field>,
    /// How many columns the rows have.
    pub width: usize,
    /// Whether all sides have the same window, so that its bounds need no qualifier.
    pub share_bounds: bool,
}

impl Fields {
    pub fn of(columns: &[Column], stream: Option<&Name>, alias: Option<&Name>) -> Self {
        let (stream, alias) = (stream.map(|name| name.text.clone()), alias.map(|name| name.text.clone()));
        let field = |(index, column): (usize, &Column)| Field {
            name: column.name.clone(),
            ty: column.ty,
            column: Some(index),
            stream: stream.clone(),
            alias: alias.clone(),
            bound: None,
        };
        Self { fields: columns.iter().enumerate().map(field).collect(), width: columns.len(), share_bounds: true }
    }

    /// Adds `window_start` and `window_end`, as columns of the rows or not.
    pub fn add_bounds(&mut self, ty: Type, are_columns: bool) {
        let like = self.fields[0].clone();
        for (name, bound) in [("window_start", Part::Start), ("window_end", Part::End)] {
            let column = are_columns.then_some(self.width);
            self.width += usize::from(are_columns);
            self.fields.push(Field { name: name.into(), ty, column, bound: Some(bound), ..like.clone() });
        }
    }

    /// The fields of several sides, end to end.
    pub fn joined<'a>(sides: impl IntoIterator<Item = &'a Fields>) -> Self {
        let mut all = Self::default();
        for side in sides {
            let shifted =
                |field: &Field| Field { column: field.column.map(|column| column + all.width), ..field.clone() };
            all.fields.extend(side.fields.iter().map(shifted).collect::<Vec<_>>());
            all.width += side.width;
        }
        all
    }

    pub fn columns(&self) -> Vec<Column> {
        self.fields
            .iter()
            .filter(|field| field.column.is_some())
            .map(|field| Column::new(&field.name, field.ty))
            .collect()
    }

    /// The fields that a qualifier names: by their alias, or else by their stream.
    pub fn qualified(&self, qualifier: Option<&Name>) -> Result<Vec<&Field>> {
        let Some(qualifier) = qualifier else { return Ok(self.fields.iter().collect()) };
        let by = |name: fn(&Field) -> &Option<String>| {
            Some(self.fields.iter().filter(|field| name(field).as_ref() == Some(&qualifier.text)).collect::<Vec<_>>())
                .filter(|found| !found.is_empty())
        };
        by(|field| &field.alias).or_else(|| by(|field| &field.stream)).ok_or_else(|| {
            let known = self.fields.iter().filter_map(|field| field.alias.as_deref().or(field.stream.as_deref()));
            Diagnostic::new(qualifier.span, format!("there is no stream \"{}\" in this query", qualifier.text))
                .suggest(nearest(&qualifier.text, known))
        })
    }

    /// The field that a column names, if there is one.
    pub fn find(&self, qualifier: Option<&Name>, name: &Name) -> Result<Option<&Field>> {
        let mut found = self.qualified(qualifier)?;
        found.retain(|field| field.name == name.text);
        // A stream may have a column called window_start. That one takes a qualifier, and the window's own none.
        let preferred = |field: &&Field| field.bound.is_some() == qualifier.is_none();
        if found.iter().any(preferred) {
            found.retain(preferred);
        }
        match found[..] {
            [first, _, ..] if first.bound.is_none() || !self.share_bounds => {
                let example = first.alias.as_deref().or(first.stream.as_deref()).unwrap_or("alias");
                fail(
                    name.span,
                    format!("more than one stream has a column \"{}\"", name.text),
                    format!("say which, as in {example}.{}", name.text),
                )
            }
            _ => Ok(found.first().copied()),
        }
    }

    fn missing(&self, qualifier: Option<&Name>, name: &Name, items: &[SelectItem]) -> Diagnostic {
        let fields = self.qualified(qualifier).unwrap_or_default();
        let stream = fields
            .first()
            .and_then(|first| first.stream.as_ref())
            .filter(|&stream| fields.iter().all(|field| field.stream.as_ref() == Some(stream)));
        let message = match stream {
            Some(stream) => format!("stream \"{stream}\" has no column \"{}\"", name.text),
            None => format!("there is no column \"{}\"", name.text),
        };
        let columns: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
        let aliases = items.iter().filter_map(|item| {
            if let SelectItem::Expr { alias: Some(alias), .. } = item { Some(alias.text.as_str()) } else { None }
        });
        let error = Diagnostic::new(name.span, message);
        if matches!(name.text.as_str(), "window_start" | "window_end") {
            return error.hint("only RANGE … BATCH on the clock, SLIDE EVERY and SESSION windows have it");
        }
        let candidates = columns.iter().copied().chain(aliases.filter(|alias| *alias != name.text));
        error.hint(format!("the columns are {}", columns.join(", "))).suggest(nearest(&name.text, candidates))
    }
}

/// The expression that the select list calls `name`.
pub fn aliased<'a>(items: &'a [SelectItem], name: &Name) -> Option<&'a ast::Expr> {
    items.iter().find_map(|item| match item {
        SelectItem::Expr { expr, alias: Some(alias) } if alias.text == name.text => Some(expr),
        _ => None,
    })
}

/// Binds a fixed expression in which `a`, `b` and so on stand for the operands.
pub fn formula(text: &str, operands: &[&Expr], environment: &Environment) -> Expr {
    struct Operands<'a>(&'a [&'a Expr]);
    impl Scope for Operands<'_> {
        fn resolve(&mut self, node: &ast::Expr) -> Result<Option<Expr>> {
            let ExprKind::Column { name, .. } = &node.kind else { return Ok(None) };
            Ok(Some(self.0[usize::from(name.text.as_bytes()[0] - b'a')].clone()))
        }
    }
    parse_expression(text)
        .and_then(|node| bind(&node, &mut Operands(operands), environment))
        .expect("the formula suits its operands")
}

/// Checks that a clause holds a condition.
pub fn condition(expr: Expr, span: Span, clause: &str, environment: &Environment) -> Result<Expr> {
    let ty = expr.ty;
    let message = || {
        Diagnostic::new(span, format!("{clause} needs a condition, not {ty}")).hint("compare the value with something")
    };
    expr.assign(Type::Boolean, &environment.zone).ok_or_else(message)
}

/// What `previous` does in a query.
#[derive(Clone, Copy)]
pub enum Lookback {
    InWindow,
    /// There is no window.
    Null,
    Refused,
}

pub struct RowScope<'a> {
    pub fields: &'a Fields,
    pub environment: &'a Environment,
    /// The select list, whose aliases may be named.
    pub items: &'a [SelectItem],
    pub lookback: Lookback,
    /// These become columns after the fields'.
    pub previous: Vec<Previous>,
    pub may_unnest: bool,
    /// The text and its separator. The piece becomes the column after the fields'.
    pub unnest: Option<(Expr, String)>,
    /// How much text the aliases used so far stand for.
    pub expanded_bytes: usize,
}

impl<'a> RowScope<'a> {
    pub fn new(fields: &'a Fields, environment: &'a Environment) -> Self {
        Self {
            fields,
            environment,
            items: &[],
            lookback: Lookback::Refused,
            previous: Vec::new(),
            may_unnest: false,
            unnest: None,
            expanded_bytes: 0,
        }
    }

    pub fn bind(&mut self, node: &ast::Expr) -> Result<Expr> {
        let environment = self.environment;
        bind(node, self, environment)
    }

    pub fn condition(&mut self, node: &ast::Expr, clause: &str) -> Result<Expr> {
        condition(self.bind(node)?, node.span, clause, self.environment)
    }

    /// Accounts for the use of an alias, so that a short query cannot stand for an enormous one.
    pub fn expand(&mut self, meant: &ast::Expr, alias: &Name) -> Result<()> {
        self.expanded_bytes += meant.span.end - meant.span.start;
        if self.expanded_bytes > EXPANDED_BYTES_MAX {
            return fail(
                alias.span,
                "this query's aliases stand for more than 256 KiB of expressions",
                "compute them in a subquery",
            );
        }
        Ok(())
    }

    fn column(&mut self, qualifier: Option<&Name>, name: &Name) -> Result<Expr> {
        match (self.fields.find(qualifier, name)?, aliased(self.items, name).filter(|_| qualifier.is_none())) {
            (Some(&Field { column: Some(column), ty, .. }), _) => Ok(Expr::column(column, ty)),
            (Some(_), _) => fail(
                name.span,
                format!("{} is not known until the window closes", name.text),
                "use it in the select list or in HAVING, outside aggregates",
            ),
            (None, Some(node)) => {
                self.expand(node, name)?;
                let items = std::mem::take(&mut self.items);
                let expr = self.bind(node);
                self.items = items;
                expr
            }
            (None, None) => Err(self.fields.missing(qualifier, name, self.items)),
        }
    }

    fn previous(&mut self, call: &ast::Call, span: Span) -> Result<Expr> {
        let usage = "write previous(n, column), where n is a whole number from 0 up";
        let [back, column] = &call.args[..] else { return fail(span, "previous takes two arguments", usage) };
        let (lookback, column_span) = (std::mem::replace(&mut self.lookback, Lookback::Refused), column.span);
        let column = self.bind(column);
        self.lookback = lookback;
        let back = match back.kind {
            ExprKind::Literal(Literal::Int(back @ 0..)) => back as usize,
            ExprKind::Literal(Literal::Long(back @ 0..)) => back as usize,
            _ => return fail(back.span, "previous needs a constant number of rows", usage),
        };
        let (ty, column) = column.map(|column| (column.ty, column.as_column()))?;
        let Some(column) = column else {
            return fail(column_span, "previous reads a column, not an expression", usage);
        };
        match lookback {
            Lookback::Refused => fail(
                span,
                "previous cannot be used here",
                "it reads the query's own window: not a join's or a SORT BY, session or hopping window, and it does not nest",
            ),
            Lookback::Null => Ok(formula("NULL", &[], self.environment)
                .cast(ty, &self.environment.zone)
                .expect("NULL has every type")),
            Lookback::InWindow => {
                Ok(Expr::column(self.fields.width + index_of(&mut self.previous, Previous { back, column }), ty))
            }
        }
    }

    fn unnest(&mut self, call: &ast::Call, span: Span) -> Result<Expr> {
        let usage = "write unnest(split(text, ' '))";
        let split = match &call.args[..] {
            [ast::Expr { kind: ExprKind::Call(split), .. }] if split.name.text == "split" && split.args.len() == 2 => {
                split
            }
            _ => return fail(span, "unnest takes the pieces of a split", usage),
        };
        if !std::mem::replace(&mut self.may_unnest, false) {
            return fail(
                span,
                "unnest cannot be used here",
                "use it once, in a query with no window or join; a subquery will do",
            );
        }
        let operands = self.bind(&split.args[0]).and_then(|text| Ok((text, self.bind(&split.args[1])?)));
        self.may_unnest = true;
        let (text, separator) = operands?;
        if text.ty != Type::String {
            return fail(
                split.args[0].span,
                format!("split needs STRING, not {}", text.ty),
                "convert it with tostring(x)",
            );
        }
        let separator = separator.constant();
        let Some(Value::Text(separator)) =
            separator.as_ref().and_then(|array| Reader::new(array).get(0)).filter(|value| *value != Value::Text(""))
        else {
            return fail(split.args[1].span, "the separator must be a constant string that is not empty", usage);
        };
        let unnest = (text, separator.to_owned());
        if *self.unnest.get_or_insert_with(|| unnest.clone()) != unnest {
            return fail(span, "a query can unnest only one thing", "put the other in a subquery");
        }
        Ok(Expr::column(self.fields.width, Type::String))
    }
}

/// The position of an item, which is added if it is new.
pub fn index_of<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

impl Scope for RowScope<'_> {
    fn resolve(&mut self, node: &ast::Expr) -> Result<Option<Expr>> {
        match &node.kind {
            ExprKind::Column { qualifier, name } => self.column(qualifier.as_ref(), name).map(Some),
            ExprKind::Call(call) if call.name.text == "previous" => self.previous(call, node.span).map(Some),
            ExprKind::Call(call) if call.name.text == "unnest" => self.unnest(call, node.span).map(Some),
            _ => Ok(None),
        }
    }
}
