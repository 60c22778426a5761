//! Statements, apart from the queries inside them.

use super::{Parsed, Parser, STATEMENTS_MAX};
use crate::ast::{Component, External, Insert, Name, Property, Statement, StatementKind, Text};
use crate::{Diagnostic, Span, TokenKind};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Input,
    Output,
    Table,
}

impl Parser<'_> {
    pub(crate) fn script(mut self) -> Parsed<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            if self.kind(0).is_none() {
                return Ok(statements);
            }
            let start = self.span();
            if statements.len() == STATEMENTS_MAX {
                return Err(Diagnostic::new(start, format!("a script may have at most {STATEMENTS_MAX} statements"))
                    .hint("split it into several jobs"));
            }
            let kind = self.statement()?;
            statements.push(Statement { kind, span: self.since(start) });
            if self.kind(0).is_some() && !self.eat(";") {
                return Err(self.unfinished_statement());
            }
        }
    }

    fn unfinished_statement(&self) -> Diagnostic {
        let error = self.expected("\";\"");
        match self.peek(0).to_uppercase().as_str() {
            "CREATE" | "INSERT" | "SELECT" | "SUBMIT" | "EXPLAIN" | "SET" => {
                error.hint("end the statement before this one with a semicolon")
            }
            "UNION" => error.hint("there is no UNION; INSERT both queries into one stream"),
            "WHERE" | "GROUP" | "HAVING" | "QUALIFY" | "ORDER" | "LIMIT" => {
                error.hint("the order of clauses is WHERE, GROUP BY, HAVING, QUALIFY, ORDER BY, LIMIT")
            }
            _ => error,
        }
    }

    fn statement(&mut self) -> Parsed<StatementKind> {
        let start = self.span();
        Ok(if self.eat("CREATE") {
            self.create()?
        } else if self.eat_phrase("INSERT INTO")? {
            self.insert(start)?
        } else if self.eat("SELECT") {
            StatementKind::Select(self.query(start)?)
        } else if self.eat("FROM") {
            StatementKind::MultiInsert(self.multi_insert()?)
        } else if self.eat("SET") {
            StatementKind::Set(self.property()?)
        } else if self.eat("GET") {
            StatementKind::Get(self.key()?)
        } else if self.eat("ADD") {
            self.add()?
        } else if self.eat("DROP") {
            self.drop_statement()?
        } else if self.eat("SHOW") {
            self.show()?
        } else {
            self.application_statement()?
        })
    }

    fn application_statement(&mut self) -> Parsed<StatementKind> {
        Ok(if self.eat_phrase("SUBMIT APPLICATION")? {
            let force = self.is_name(1) && self.eat("FORCE");
            StatementKind::Submit { force, name: self.application_name()?, plan: self.optional_text()? }
        } else if self.eat_phrase("EXPLAIN APPLICATION")? {
            StatementKind::Explain { name: self.application_name()?, path: self.optional_text()? }
        } else if self.eat_phrase("LOAD APPLICATION")? {
            StatementKind::Load(self.text("a path")?)
        } else if self.eat_phrase("DEACTIVE APPLICATION")? || self.eat_phrase("DEACTIVATE APPLICATION")? {
            StatementKind::Deactivate(self.application_name()?)
        } else if self.eat_phrase("ACTIVE APPLICATION")? || self.eat_phrase("ACTIVATE APPLICATION")? {
            StatementKind::Activate(self.application_name()?)
        } else if self.eat_phrase("REBALANCE APPLICATION")? {
            let name = self.application_name()?;
            self.expect("SET")?;
            let workers = self.count_clause("WORKER")?.ok_or_else(|| self.expected("WORKER"))?;
            StatementKind::Rebalance { name, workers }
        } else {
            return Err(self.expected("a statement such as CREATE, INSERT, SELECT or SUBMIT"));
        })
    }

    fn application_name(&mut self) -> Parsed<Name> {
        self.name_as_written("an application name")
    }

    fn add(&mut self) -> Parsed<StatementKind> {
        if self.eat("FILE") {
            self.text("a path").map(StatementKind::AddFile)
        } else if self.eat("JAR") {
            self.text("a path").map(StatementKind::AddJar)
        } else {
            Err(self.expected("FILE"))
        }
    }

    fn drop_statement(&mut self) -> Parsed<StatementKind> {
        if self.eat("APPLICATION") {
            let if_exists = self.eat_phrase("IF EXISTS")?;
            Ok(StatementKind::DropApplication { if_exists, name: self.application_name()? })
        } else if self.eat("FUNCTION") {
            let if_exists = self.eat_phrase("IF EXISTS")?;
            Ok(StatementKind::DropFunction { if_exists, name: self.name("a function name")? })
        } else {
            Err(self.expected("APPLICATION or FUNCTION"))
        }
    }

    fn show(&mut self) -> Parsed<StatementKind> {
        if self.eat("APPLICATIONS") {
            let pattern = if self.is_name(0) { Some(bare(self.application_name()?)) } else { self.optional_text()? };
            Ok(StatementKind::ShowApplications(pattern))
        } else if self.eat("FUNCTIONS") {
            let extended = self.eat("EXTENDED");
            let name = self.is_name(0).then(|| self.name("a function name")).transpose()?;
            Ok(StatementKind::ShowFunctions { extended, name })
        } else {
            Err(self.expected("APPLICATIONS or FUNCTIONS"))
        }
    }

    fn create(&mut self) -> Parsed<StatementKind> {
        Ok(if self.eat_phrase("INPUT STREAM")? {
            StatementKind::CreateInput(self.external(Role::Input)?)
        } else if self.eat_phrase("OUTPUT STREAM")? {
            StatementKind::CreateOutput(self.external(Role::Output)?)
        } else if self.eat("TABLE") {
            StatementKind::CreateTable(self.external(Role::Table)?)
        } else if self.eat("STREAM") {
            let (name, columns) = (self.name("a stream name")?, self.columns()?);
            StatementKind::CreateStream { name, columns, comment: self.comment()? }
        } else if self.eat("VIEW") {
            let name = self.name("a view name")?;
            self.expect("AS")?;
            let start = self.span();
            self.expect("SELECT")?;
            StatementKind::CreateView { name, query: self.query(start)? }
        } else if self.eat("DATASOURCE") {
            let name = self.name("a data source name")?;
            self.expect("SOURCE")?;
            StatementKind::CreateDataSource { name, source: self.component("a data source")? }
        } else if self.eat("OPERATOR") {
            self.create_operator()?
        } else if self.eat("FUNCTION") {
            let name = self.name("a function name")?;
            self.expect("AS")?;
            StatementKind::CreateFunction { name, function: self.component("the function's registered name")? }
        } else {
            return Err(
                self.expected("INPUT STREAM, OUTPUT STREAM, STREAM, VIEW, TABLE, DATASOURCE, OPERATOR or FUNCTION")
            );
        })
    }

    fn create_operator(&mut self) -> Parsed<StatementKind> {
        let name = self.name("an operator name")?;
        self.expect("AS")?;
        let mut operator = self.component("the operator's registered name")?;
        self.expect("INPUT")?;
        let input = self.columns()?;
        self.expect("OUTPUT")?;
        let output = self.columns()?;
        operator.properties.extend(self.properties()?);
        Ok(StatementKind::CreateOperator { name, operator, input, output })
    }

    fn external(&mut self, role: Role) -> Parsed<External> {
        let name = self.name(if role == Role::Table { "a table name" } else { "a stream name" })?;
        let schema = self.schema(role != Role::Output, role == Role::Table)?;
        if role == Role::Table && schema.primary_key.is_empty() {
            return Err(Diagnostic::new(name.span, format!("table \"{}\" has no primary key", name.text))
                .hint("end its columns with PRIMARY KEY (column)"));
        }
        let comment = self.comment()?;
        let serde = self.clause("SERDE", |parser| parser.component("a SerDe"))?;
        let (keyword, what) = if role == Role::Output { ("SINK", "a sink") } else { ("SOURCE", "a source") };
        self.expect(keyword)?;
        Ok(External {
            name,
            columns: schema.columns,
            watermark: schema.watermark,
            primary_key: schema.primary_key,
            comment,
            serde,
            connector: self.component(what)?,
            parallel: self.count_clause("PARALLEL")?,
        })
    }

    fn component(&mut self, what: &str) -> Parsed<Component> {
        let quoted = self.kind(0) == Some(TokenKind::String);
        let class = if quoted { self.text(what)? } else { bare(self.name_as_written(what)?) };
        let properties = self.properties()?;
        Ok(Component { span: self.since(class.span), class, quoted, properties })
    }

    fn properties(&mut self) -> Parsed<Vec<Property>> {
        if !self.eat("PROPERTIES") {
            return Ok(Vec::new());
        }
        if self.is(1, ")") && self.eat_phrase("( )")? {
            return Ok(Vec::new());
        }
        self.list_in_parentheses(Self::property)
    }

    fn property(&mut self) -> Parsed<Property> {
        let key = self.key()?;
        self.expect("=")?;
        let value = match self.kind(0) == Some(TokenKind::Number) || self.is(0, "TRUE") || self.is(0, "FALSE") {
            true => bare(Name { text: self.peek(0).to_owned(), span: self.advance() }),
            false => self.text("a value")?,
        };
        Ok(Property { span: key.span.to(value.span), key: Name { text: key.value, span: key.span }, value })
    }

    /// A quoted key, or bare words with dots between them.
    fn key(&mut self) -> Parsed<Text> {
        if let Some(text) = self.optional_text()? {
            return Ok(text);
        }
        let start = self.span();
        let mut parts = Vec::new();
        while parts.is_empty() || self.eat(".") {
            if !self.is_word(0) && self.kind(0) != Some(TokenKind::Number) {
                return Err(self.expected("a property name"));
            }
            parts.push(self.peek(0));
            self.advance();
        }
        Ok(bare(Name { text: parts.join("."), span: self.since(start) }))
    }

    /// The stream after `INSERT INTO`.
    pub(super) fn insert_target(&mut self) -> Parsed<Name> {
        if self.is(0, "STREAM") && !self.is(1, "SELECT") {
            self.advance();
        }
        self.name("a stream name")
    }

    fn insert(&mut self, start: Span) -> Parsed<StatementKind> {
        let target = self.insert_target()?;
        if self.eat_phrase("USING OPERATOR")? {
            let operator = self.name("an operator name")?;
            self.expect("FROM")?;
            let source = self.name("a stream name")?;
            let distribute_by = self.clause("DISTRIBUTE BY", |parser| parser.name("a column name"))?;
            let parallel = self.count_clause("PARALLEL")?;
            return Ok(StatementKind::UseOperator { target, operator, source, distribute_by, parallel });
        }
        let select = self.optional_select()?;
        let query = self.query(select)?;
        Ok(StatementKind::Insert(Insert { target, query, span: self.since(start) }))
    }
}

fn bare(name: Name) -> Text {
    Text { value: name.text.clone(), written: name.text, span: name.span }
}
