//! `FROM stream, DATASOURCE name [...]`: each row with what an outside table has for it.

use std::time::Duration;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use downpour_connectors::lookup::{LookupSpec, MakeLookup};
use downpour_connectors::outage::Patience;
use downpour_cql_expr::Expr;
use downpour_cql_syntax::Diagnostic;
use downpour_cql_syntax::ast::{self, Component, Name};
use downpour_formats::{Properties, PropertyError, Type, nearest};

use super::external::{describe, locate, resolve};
use super::scope::{Fields, RowScope};
use super::source::Source;
use super::{Kind, Planner, Result, already_reported, catalog, fail};

const CACHE_SIZE_DEFAULT: usize = 100_000;

/// Appends the columns of each answer to the row that asked.
#[derive(Clone)]
pub struct Lookup {
    pub make: MakeLookup,
    pub patience: Patience,
    /// How long an answer is reused, and how many each thread keeps.
    pub cache: Option<(Duration, usize)>,
    /// As text.
    pub arguments: Vec<Expr>,
    /// Each converts one column of an answer from text.
    pub conversions: Vec<Expr>,
    pub description: String,
}

fn cache(properties: &mut Properties) -> std::result::Result<Option<(Duration, usize)>, PropertyError> {
    match (properties.duration("cacheTime")?, properties.number("cacheSize")?) {
        (None, Some(_)) => Err(properties.invalid("cacheSize", "needs \"cacheTime\", the age at which an answer goes")),
        (time, size) => Ok(time.map(|time| (time, size.unwrap_or(CACHE_SIZE_DEFAULT)))),
    }
}

impl Planner<'_> {
    pub(super) fn create_data_source(&mut self, name: &Name, source: &Component) -> Result<()> {
        if self.data_sources.contains_key(&name.text) {
            return fail(
                name.span,
                format!("the data source \"{}\" is already defined", name.text),
                "choose another name",
            );
        }
        // A Java class is reported here, whether or not a query uses it.
        resolve(&self.options.registry.data_sources, source).map(drop)?;
        self.data_sources.insert(name.text.clone(), source.clone());
        Ok(())
    }

    fn data_source(&self, name: &Name) -> Result<Component> {
        self.data_sources.get(&name.text).cloned().ok_or_else(|| match self.broken.contains(&name.text) {
            true => already_reported(),
            false => Diagnostic::new(name.span, format!("there is no data source \"{}\"", name.text))
                .hint("define it with CREATE DATASOURCE")
                .suggest(nearest(&name.text, self.data_sources.keys().map(String::as_str))),
        })
    }

    pub(super) fn lookup(&mut self, lookup: &ast::Lookup, name: &str) -> Result<Source> {
        let (component, zone) = (self.data_source(&lookup.name)?, self.plan.zone.clone());
        let stream = self.source(&lookup.source, name)?;
        let mut scope = RowScope::new(&stream.fields, &self.environment);
        let mut arguments: Vec<Expr> = lookup.arguments.iter().map(|node| scope.bind(node)).collect::<Result<_>>()?;
        let query = arguments.first().filter(|query| query.ty == Type::String).and_then(Expr::constant);
        let Some(query) = query.filter(|query| query.is_valid(0)) else {
            return fail(
                lookup.arguments.first().map_or(lookup.span, |query| query.span),
                "QUERY must start with a constant text",
                "pass the values of a row as further arguments, so that they are never read as part of the query",
            );
        };
        arguments.remove(0);

        let columns = catalog::columns(&lookup.columns)?;
        let types: Vec<Type> = arguments.iter().map(|argument| argument.ty).collect();
        let spec =
            LookupSpec { query: query.as_string_view().value(0), arguments: &types, columns: &columns, zone: &zone };
        let mut properties = self.settings.properties(&component, &[]);
        let found = resolve(&self.options.registry.data_sources, &component)?;
        let mut configure = || {
            let (patience, cache) = (Patience::new(&mut properties)?, cache(&mut properties)?);
            let make = match found {
                Ok(make) => make(&spec, &mut properties),
                Err(class) => downpour_connectors::data_source(class, &spec, &mut properties),
            }?;
            properties.finish().map(|()| (make, patience, cache))
        };
        let (make, patience, cache) = configure().map_err(|error| locate(&component, error))?;

        let cast = |expr: Expr, to| expr.cast(to, &zone).expect("every type converts to and from text");
        let kind = Kind::Lookup(Lookup {
            make,
            patience,
            cache,
            arguments: arguments.into_iter().map(|argument| cast(argument, Type::String)).collect(),
            conversions: (0..columns.len()).map(|at| cast(Expr::column(at, Type::String), columns[at].ty)).collect(),
            description: describe(&component),
        });
        let mut answers = Fields::of(&columns, Some(&lookup.name), lookup.alias.as_ref());
        let fields = Fields::joined([&stream.fields, &answers]);
        let mut joined = Source::new(self.add(name, &[stream.node], fields.columns(), kind), fields);
        // The stream's window holds the joined rows, and its expressions see the stream's columns.
        answers.fields.clear();
        self.window(&mut joined, &Fields::joined([&stream.fields, &answers]), lookup.source.window.as_ref(), name)?;
        Ok(joined)
    }
}
