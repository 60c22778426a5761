//! Takes a script's statements in turn. A wrong one does not hide the mistakes of the others.

use downpour_cql_expr::{Environment, Expr, function_names};
use downpour_cql_syntax::ast::{self, Name, Statement, StatementKind};
use downpour_cql_syntax::{Diagnostic, Span};
use downpour_formats::{Column, nearest};

use super::catalog::{self, Code, Operator, Role, event_clocks, names_read};
use super::external::component;
use super::scope::{Fields, RowScope};
use super::settings::{ADVANCE_WHEN_IDLE, EMPTY_WINDOWS, Settings};
use super::{Kind, Logic, NODES_MAX, Ordered, Plan, Planner, Program, Result, already_reported, fail};
use crate::Options;
use crate::script::DIAGNOSTICS_MAX;

/// The SUBMIT or EXPLAIN that ends a script.
pub struct Closing {
    pub name: String,
    /// For EXPLAIN, with the file to save to.
    pub explain: Option<Option<String>>,
    pub span: Span,
}

pub struct Planned {
    pub plan: Plan,
    pub environment: Environment,
    pub closing: Option<Closing>,
    pub streams: Vec<(String, Vec<Column>)>,
    pub printed: Vec<String>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

/// With `is_whole`, the statements must make a job that does something.
pub fn plan(statements: &[Statement], options: &Options, is_whole: bool) -> Planned {
    let (mut settings, mut errors, mut answers) = (Settings::default(), Vec::new(), Vec::new());
    // A setting holds for the whole script, wherever it stands.
    for statement in statements {
        let answer = match &statement.kind {
            StatementKind::Set(property) => settings.set(property).map(|()| None),
            StatementKind::Get(key) => {
                settings.expanded(key).and_then(|key| settings.get(&key.value, key.span)).map(Some)
            }
            _ => Ok(None),
        };
        answers.push(answer.map_err(|error| errors.push(error)).ok().flatten().map(|value| value.written));
    }
    let zone = settings.zone();
    let [shows_empty_windows, advances_when_idle] = [EMPTY_WINDOWS, ADVANCE_WHEN_IDLE]
        .map(|key| settings.flag(key).map_err(|error| errors.push(error)) == Ok(true));
    let workers = settings.workers().map_err(|error| errors.push(error)).unwrap_or(1);
    let mut planner = Planner {
        options,
        settings,
        environment: Environment { zone: zone.clone(), ..Environment::default() },
        plan: Plan { zone, shows_empty_windows, advances_when_idle, workers, ..Plan::default() },
        streams: Vec::new(),
        broken: Vec::new(),
        operators: Default::default(),
        files: statements.iter().filter_map(added_file).collect(),
        data_sources: Default::default(),
        clocks: event_clocks(statements),
        name_uses: Default::default(),
        errors,
        warnings: Vec::new(),
        owner: String::new(),
    };
    let (mut closing, mut printed) = (None, Vec::new());
    for (statement, answer) in statements.iter().zip(answers) {
        let (span, is_submitted) = (statement.span, matches!(closing, Some(Closing { explain: None, .. })));
        if is_submitted {
            let error = Diagnostic::new(span, "nothing can follow SUBMIT");
            planner.errors.push(error.hint("a script is one job: put the rest in a script of its own"));
            break;
        }
        printed.extend(answer);
        closing = match &statement.kind {
            StatementKind::Submit { name, .. } => Some(Closing { name: name.text.clone(), explain: None, span }),
            StatementKind::Explain { name, path } => Some(Closing {
                name: name.text.clone(),
                explain: Some(path.as_ref().map(|path| path.value.clone())),
                span,
            }),
            _ => None,
        };
        match planner.statement(statement) {
            Ok(answer) => printed.extend(answer),
            Err(error) => planner.report(error, defined_by(statement)),
        }
        if planner.plan.nodes.len() > NODES_MAX {
            let error = Diagnostic::new(span, "the job has too many queries");
            planner.errors.push(error.hint("split it into several jobs"));
        }
        if planner.must_give_up() {
            break;
        }
    }
    if is_whole && planner.errors.is_empty() {
        planner.check_whole(statements.last().map(|last| last.span).unwrap_or_default());
    }
    let Planner { plan, environment, streams, mut errors, warnings, .. } = planner;
    errors.sort_by_key(|error| error.span.start);
    errors.dedup();
    let streams = streams.into_iter().map(|stream| (stream.name.text, stream.columns)).collect();
    Planned { plan, environment, closing, streams, printed, errors, warnings }
}

fn added_file(statement: &Statement) -> Option<String> {
    if let StatementKind::AddFile(path) = &statement.kind { Some(path.value.clone()) } else { None }
}

fn defined_by(statement: &Statement) -> Option<&Name> {
    match &statement.kind {
        StatementKind::CreateInput(it) | StatementKind::CreateOutput(it) | StatementKind::CreateTable(it) => {
            Some(&it.name)
        }
        StatementKind::CreateStream { name, .. }
        | StatementKind::CreateView { name, .. }
        | StatementKind::CreateOperator { name, .. }
        | StatementKind::CreateDataSource { name, .. }
        | StatementKind::CreateFunction { name, .. }
        | StatementKind::UseOperator { target: name, .. }
        | StatementKind::Insert(ast::Insert { target: name, .. }) => Some(name),
        _ => None,
    }
}

impl Planner<'_> {
    fn must_give_up(&self) -> bool {
        self.plan.nodes.len() > NODES_MAX || self.errors.len() > DIAGNOSTICS_MAX
    }

    fn report(&mut self, error: Diagnostic, defined: Option<&Name>) {
        self.broken.extend(defined.map(|name| name.text.clone()));
        let calls_broken = |name: &String| error.message == format!("there is no function \"{name}\"");
        if error != already_reported() && !self.broken.iter().any(calls_broken) {
            self.errors.push(error);
        }
    }

    /// Returns what the statement prints.
    fn statement(&mut self, statement: &Statement) -> Result<Option<String>> {
        let span = statement.span;
        match &statement.kind {
            StatementKind::CreateInput(input) | StatementKind::CreateTable(input) => {
                self.owner = format!("input {}", input.name.text);
                self.create_input(input)?;
            }
            StatementKind::CreateOutput(output) => self.create_output(output)?,
            StatementKind::CreateStream { name, columns, .. } => {
                self.check_new(name)?;
                self.define_target(name, catalog::columns(columns)?, Role::Internal);
            }
            StatementKind::CreateView { name, query } => {
                self.check_new(name)?;
                self.owner = format!("view {}", name.text);
                self.create_view(name, query)?;
            }
            StatementKind::Insert(insert) => self.insert_query(insert)?,
            StatementKind::MultiInsert(inserts) => {
                for insert in inserts {
                    self.insert_query(insert).unwrap_or_else(|error| self.report(error, Some(&insert.target)));
                    if self.must_give_up() {
                        break;
                    }
                }
            }
            StatementKind::Select(query) => {
                let name = self.unique("select");
                self.owner = format!("query {name}");
                let node = self.query(query, &format!("{name} from {}", names_read(query).join(", ")), None)?;
                self.output(&name, node, None, &component("ConsoleOutput", span))?;
            }
            StatementKind::CreateOperator { name, operator, input, output } => {
                let (input, output) = (catalog::columns(input)?, catalog::columns(output)?);
                let code = match self.program(&name.text, operator, &input, &output)? {
                    Some(program) => Code::Program(Box::new(program)),
                    None => Code::Rust(self.user_code(&self.options.registry.operators, operator)?),
                };
                if self.operators.insert(name.text.clone(), Operator { code, input, output }).is_some() {
                    return fail(
                        name.span,
                        format!("the operator \"{}\" is already defined", name.text),
                        "choose another name",
                    );
                }
            }
            StatementKind::UseOperator { target, operator, source, distribute_by, .. } => {
                self.owner = format!("operator {}", operator.text);
                self.use_operator(target, operator, source, distribute_by.as_ref())?;
            }
            StatementKind::CreateFunction { name, function } => {
                if function_names().contains(&name.text) {
                    return fail(
                        name.span,
                        format!("the built-in function {} cannot be replaced", name.text),
                        "choose another name",
                    );
                }
                let function = self.user_code(&self.options.registry.functions, function)?;
                self.environment.functions.insert(name.text.clone(), function);
            }
            StatementKind::DropFunction { name, if_exists } => {
                let was_defined =
                    self.environment.functions.remove(&name.text).is_some() || self.broken.contains(&name.text);
                if !was_defined && function_names().contains(&name.text) {
                    return Err(Diagnostic::new(
                        name.span,
                        format!("the built-in function {} cannot be dropped", name.text),
                    ));
                } else if !was_defined && !if_exists {
                    return fail(
                        name.span,
                        format!("no function \"{}\" has been created", name.text),
                        "write DROP FUNCTION IF EXISTS",
                    );
                }
            }
            StatementKind::ShowFunctions { name, .. } => {
                let names = function_names().into_iter().chain(self.environment.functions.keys().cloned());
                let shown = names.filter(|function| name.as_ref().is_none_or(|name| function.contains(&name.text)));
                return Ok(Some(shown.collect::<Vec<_>>().join("\n")));
            }
            StatementKind::CreateDataSource { name, source } => self.create_data_source(name, source)?,
            StatementKind::AddJar(_) => {
                return fail(
                    span,
                    "ADD JAR has no use here: Java does not run in downpour",
                    "write the code in Rust, register it under the class's name, and remove this statement",
                );
            }
            StatementKind::AddFile(path) if !std::path::Path::new(&path.value).is_file() => {
                return fail(
                    path.span,
                    format!("there is no file \"{}\"", path.written),
                    "relative paths start at the working directory",
                );
            }
            StatementKind::Load(path) => {
                return fail(path.span, "a saved plan cannot LOAD another", "save it again with EXPLAIN");
            }
            // Scripts for StreamCQL often open with this, and must run here unchanged.
            StatementKind::DropApplication { if_exists: true, .. } => {
                self.warnings.push(Diagnostic::new(span, "DROP APPLICATION has no effect outside a cluster"));
            }
            StatementKind::ShowApplications(_)
            | StatementKind::DropApplication { .. }
            | StatementKind::Deactivate(_)
            | StatementKind::Activate(_)
            | StatementKind::Rebalance { .. } => {
                return fail(
                    span,
                    "this statement manages a cluster, and is no part of a job",
                    "give the script to `downpour submit` or `downpour shell`",
                );
            }
            StatementKind::Set(_)
            | StatementKind::Get(_)
            | StatementKind::AddFile(_)
            | StatementKind::Submit { .. }
            | StatementKind::Explain { .. } => {}
        }
        Ok(None)
    }

    fn insert_query(&mut self, ast::Insert { target, query, .. }: &ast::Insert) -> Result<()> {
        self.owner = format!("query {}", target.text);
        let columns = self.target_columns(target)?;
        let name = self.unique(&format!("{} from {}", target.text, names_read(query).join(", ")));
        let node = self.query(query, &name, columns.as_deref().map(|columns| (target, columns)))?;
        self.insert(target, node)
    }

    fn use_operator(&mut self, target: &Name, name: &Name, source: &Name, distribute_by: Option<&Name>) -> Result<()> {
        let Some(operator) = self.operators.get(&name.text).cloned() else {
            let error = Diagnostic::new(name.span, format!("there is no operator \"{}\"", name.text));
            let error = error.suggest(nearest(&name.text, self.operators.keys().map(String::as_str)));
            return Err(if self.broken.contains(&name.text) { already_reported() } else { error });
        };
        let stream = self.readable(source)?;
        let types =
            |columns: &[Column]| columns.iter().map(|column| column.ty.to_string()).collect::<Vec<_>>().join(", ");
        let declared = self.target_columns(target)?.unwrap_or_else(|| operator.output.clone());
        for (stream, has, wants) in [(source, &stream.columns, &operator.input), (target, &declared, &operator.output)]
        {
            if types(has) != types(wants) {
                let message =
                    format!("\"{}\" has ({}), but the operator has ({})", stream.text, types(has), types(wants));
                return fail(stream.span, message, "the types must be equal, by position");
            }
        }
        let fields = Fields::of(&stream.columns, Some(source), None);
        let column = |name: &Name| ast::Expr {
            kind: ast::ExprKind::Column { qualifier: None, name: name.clone() },
            span: name.span,
        };
        let key = distribute_by.map(|name| RowScope::new(&fields, &self.environment).bind(&column(name)));
        let partition: Vec<Expr> = key.into_iter().collect::<Result<_>>()?;
        let name = self.unique(&format!("{} from {} by {}", target.text, source.text, name.text));
        let node = match operator.code {
            Code::Rust(code) => {
                let ordered = Ordered::of_operator(partition, Logic::User(code));
                self.add(&name, &[stream.node], operator.output, Kind::Ordered(Box::new(ordered)))
            }
            Code::Program(program) => {
                let key = partition.first().and_then(Expr::as_column).map(|column| operator.input[column].name.clone());
                let program = Program { source: source.text.clone(), key, ..*program };
                self.run_program(&name, stream.node, partition, program, operator.output)
            }
        };
        self.insert(target, node)
    }

    fn check_whole(&mut self, end: Span) {
        let (live, nodes) = (self.plan.running_order(), &self.plan.nodes);
        let is_fed =
            |node| self.plan.upstream_of([node]).into_iter().any(|node| matches!(nodes[node].kind, Kind::Input(_)));
        let unread = |stream: &&catalog::Stream| matches!(stream.role, Role::Internal) && !live.contains(&stream.node);
        for stream in self.streams.iter().filter(|stream| stream.is_target && nodes[stream.node].inputs.is_empty()) {
            if live.contains(&stream.node) {
                // INSERT makes a stream of any name, so a misspelt output would otherwise stay silently empty.
                let candidates = self.streams.iter().filter(unread).map(|stream| stream.name.text.as_str());
                let problem =
                    Diagnostic::new(stream.name.span, format!("nothing is inserted into \"{}\"", stream.name.text));
                match nearest(&stream.name.text, candidates) {
                    Some(other) => self
                        .errors
                        .push(problem.hint(format!("is \"{other}\", which nothing reads, a misspelling of it?"))),
                    None => self.warnings.push(problem),
                }
            }
        }
        if self.errors.is_empty() && !live.iter().any(|&node| is_fed(node)) {
            let hint = "insert into an output stream, create a view, or write a bare SELECT";
            self.errors.push(Diagnostic::new(end, "the script has no query whose rows go anywhere").hint(hint));
        }
    }
}
