//! The syntax tree. Durations are in milliseconds; durations, sizes and counts are positive unless noted.
#![allow(missing_docs, reason = "fields mirror the grammar, which each type and variant spells out")]

use std::fmt;

use downpour_formats::Type;

/// A range of bytes in the script.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// The smallest span that covers both.
    pub fn to(self, other: Span) -> Span {
        Span { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// A value and the text that it came from, with the clause's keyword if it has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

/// An identifier, in lower case unless noted.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// A string literal.
#[derive(Clone, PartialEq)]
pub struct Text {
    /// With variables replaced. It may be a secret.
    pub value: String,
    /// With variables still in place: the form for plans, logs and messages.
    pub written: String,
    pub span: Span,
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.written.fmt(f)
    }
}

/// One statement. Its span leaves out the semicolon.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

/// What a statement says. Application names keep their case.
#[derive(Clone, Debug, PartialEq)]
pub enum StatementKind {
    /// `CREATE INPUT STREAM`
    CreateInput(External),
    /// `CREATE OUTPUT STREAM`
    CreateOutput(External),
    /// `CREATE TABLE`
    CreateTable(External),
    /// `CREATE STREAM name (columns) COMMENT "…"`
    CreateStream { name: Name, columns: Vec<ColumnDef>, comment: Option<Text> },
    /// `CREATE VIEW name AS query`
    CreateView { name: Name, query: Box<Query> },
    /// `CREATE DATASOURCE name SOURCE class`
    CreateDataSource { name: Name, source: Component },
    /// `CREATE OPERATOR name AS class INPUT (columns) OUTPUT (columns) PROPERTIES (…)`
    CreateOperator { name: Name, operator: Component, input: Vec<ColumnDef>, output: Vec<ColumnDef> },
    /// `CREATE FUNCTION name AS class`
    CreateFunction { name: Name, function: Component },
    /// `DROP FUNCTION IF EXISTS name`
    DropFunction { name: Name, if_exists: bool },
    /// `INSERT INTO target query`
    Insert(Insert),
    /// `FROM source INSERT … INSERT …`, as ordinary inserts that each hold a copy of the source.
    MultiInsert(Vec<Insert>),
    /// `INSERT INTO target USING OPERATOR operator FROM source DISTRIBUTE BY column PARALLEL n`
    UseOperator { target: Name, operator: Name, source: Name, distribute_by: Option<Name>, parallel: Option<Count> },
    /// A query with no INSERT.
    Select(Box<Query>),
    /// `ADD JAR "path"`
    AddJar(Text),
    /// `ADD FILE "path"`
    AddFile(Text),
    /// `SET key = "value"`
    Set(Property),
    /// `GET key`
    Get(Text),
    /// `SUBMIT APPLICATION FORCE name "plan"`
    Submit { name: Name, force: bool, plan: Option<Text> },
    /// `EXPLAIN APPLICATION name "path"`
    Explain { name: Name, path: Option<Text> },
    /// `LOAD APPLICATION "path"`
    Load(Text),
    /// `SHOW APPLICATIONS pattern`
    ShowApplications(Option<Text>),
    /// `SHOW FUNCTIONS EXTENDED name`
    ShowFunctions { extended: bool, name: Option<Name> },
    /// `DROP APPLICATION IF EXISTS name`
    DropApplication { name: Name, if_exists: bool },
    /// `DEACTIVE APPLICATION name`
    Deactivate(Name),
    /// `ACTIVE APPLICATION name`
    Activate(Name),
    /// `REBALANCE APPLICATION name SET WORKER n`
    Rebalance { name: Name, workers: Count },
}

/// The number after `LIMIT`, `PARALLEL` or `WORKER`.
pub type Count = Spanned<u64>;

/// A duration in milliseconds.
pub type Millis = Spanned<i64>;

/// An input, an output or a table: columns, a format and a connector.
#[derive(Clone, Debug, PartialEq)]
pub struct External {
    pub name: Name,
    pub columns: Vec<ColumnDef>,
    /// Never on an output.
    pub watermark: Option<Watermark>,
    /// Empty unless this is a table, which always has one.
    pub primary_key: Vec<Name>,
    pub comment: Option<Text>,
    pub serde: Option<Component>,
    /// The SOURCE or SINK.
    pub connector: Component,
    pub parallel: Option<Count>,
}

/// `name TYPE COMMENT "…"`
#[derive(Clone, Debug, PartialEq)]
pub struct ColumnDef {
    pub name: Name,
    pub ty: Type,
    pub comment: Option<Text>,
    pub span: Span,
}

/// `WATERMARK FOR column AS column - INTERVAL '1' SECOND`
#[derive(Clone, Debug, PartialEq)]
pub struct Watermark {
    pub column: Name,
    /// Zero or more.
    pub delay_ms: i64,
    pub span: Span,
}

/// A SerDe, source, sink, operator or function, with its `PROPERTIES`.
#[derive(Clone, Debug, PartialEq)]
pub struct Component {
    /// In the case it was written in.
    pub class: Text,
    /// Quotes mark user code.
    pub quoted: bool,
    pub properties: Vec<Property>,
    pub span: Span,
}

/// `key = "value"`. The key keeps the case it was written in.
#[derive(Clone, Debug, PartialEq)]
pub struct Property {
    pub key: Name,
    pub value: Text,
    pub span: Span,
}

/// `INSERT INTO target query`
#[derive(Clone, Debug, PartialEq)]
pub struct Insert {
    pub target: Name,
    pub query: Box<Query>,
    pub span: Span,
}

/// A `SELECT` with its clauses.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub items: Vec<SelectItem>,
    pub from: FromClause,
    /// `WHERE`
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub order_by: Vec<OrderKey>,
    pub limit: Option<Count>,
    pub parallel: Option<Count>,
    pub emit_every: Option<Millis>,
    pub retain: Option<Millis>,
    pub span: Span,
}

/// One entry of a select list.
#[derive(Clone, Debug, PartialEq)]
pub enum SelectItem {
    /// `*` or `qualifier.*`
    Star { qualifier: Option<Name>, span: Span },
    /// `expr AS alias`
    Expr { expr: Expr, alias: Option<Name> },
}

/// `expr ASC` or `expr DESC`
#[derive(Clone, Debug, PartialEq)]
pub struct OrderKey {
    pub expr: Expr,
    pub descending: bool,
}

/// What follows `FROM`.
#[derive(Clone, Debug, PartialEq)]
pub enum FromClause {
    /// One stream or subquery.
    Source(Box<Source>),
    /// Two of them, joined.
    Join(Box<Join>),
    /// `a, b COMBINE (a.k, b.k)`; there are as many keys as sources.
    Combine { sources: Vec<Source>, keys: Vec<Expr>, span: Span },
    /// A stream and a `DATASOURCE`.
    Lookup(Box<Lookup>),
}

/// `relation (filter) [window] AS alias UNIDIRECTION`
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub relation: Relation,
    pub filter: Option<Expr>,
    pub window: Option<Window>,
    pub alias: Option<Name>,
    pub unidirection: Option<Span>,
    pub span: Span,
}

/// Where a source's rows come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Relation {
    /// A stream, table or view.
    Named(Name),
    /// `(SELECT …)`
    Subquery(Box<Query>),
}

/// `left JOIN right WITHIN duration ON condition`
#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub left: Source,
    pub right: Source,
    pub within: Option<Millis>,
    /// Only a cross join may lack it.
    pub on: Option<Expr>,
    pub span: Span,
}

/// Which sides of a join keep their unmatched rows. A comma is `Cross`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Cross,
}

/// `source, DATASOURCE name [SCHEMA (columns), QUERY (arguments)] alias`
#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    pub source: Source,
    pub name: Name,
    pub columns: Vec<ColumnDef>,
    pub arguments: Vec<Expr>,
    pub alias: Option<Name>,
    pub span: Span,
}

/// A window in square brackets. The parser does not judge which modifiers suit which kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub kind: WindowKind,
    pub partition_by: Vec<Expr>,
    pub sort_by: Option<Expr>,
    pub trigger_by: Option<Expr>,
    pub exclude_now: Option<Span>,
    pub span: Span,
}

/// The body of a window.
#[derive(Clone, Debug, PartialEq)]
pub enum WindowKind {
    /// `ROWS count SLIDE` or `ROWS count BATCH`
    Rows { count: u64, batch: bool },
    /// `RANGE length SLIDE` or `RANGE length BATCH`
    Range { length_ms: i64, batch: bool },
    /// `RANGE length SLIDE EVERY period`
    Hopping { length_ms: i64, period_ms: i64 },
    /// `SESSION GAP gap`
    Session { gap_ms: i64 },
    /// `RANGE UNBOUNDED`
    Unbounded,
    /// `RANGE TODAY time`
    Today(Expr),
}

/// An expression.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

/// The forms of an expression. Long chains of `AND` or `OR` are balanced, with their operands in order.
#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    /// A constant.
    Literal(Literal),
    /// `name` or `qualifier.name`
    Column { qualifier: Option<Name>, name: Name },
    /// `NOT operand`
    Not(Box<Expr>),
    /// `-operand`
    Negate(Box<Expr>),
    /// `left op right`
    Binary { op: BinaryOp, left: Box<Expr>, right: Box<Expr> },
    /// `operand IS NULL`
    IsNull { operand: Box<Expr>, negated: bool },
    /// `operand LIKE pattern`, or with `regex`, `RLIKE` or `REGEXP`.
    Like { operand: Box<Expr>, pattern: Box<Expr>, regex: bool, negated: bool },
    /// `operand BETWEEN low AND high`
    Between { operand: Box<Expr>, low: Box<Expr>, high: Box<Expr>, negated: bool },
    /// `operand IN (list)`
    In { operand: Box<Expr>, list: Vec<Expr>, negated: bool },
    /// `CASE operand WHEN … THEN … ELSE otherwise END`
    Case { operand: Option<Box<Expr>>, branches: Vec<(Expr, Expr)>, otherwise: Option<Box<Expr>> },
    /// `CAST(operand AS to)`
    Cast { operand: Box<Expr>, to: Type },
    /// A function or aggregate.
    Call(Box<Call>),
}

/// `name(DISTINCT args) OVER (…)`
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: Name,
    pub args: Vec<Expr>,
    pub distinct: bool,
    /// `name(*)`, which has no `args`.
    pub star: bool,
    pub over: Option<Over>,
}

/// `OVER (PARTITION BY … ORDER BY …)`
#[derive(Clone, Debug, PartialEq)]
pub struct Over {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<OrderKey>,
    pub span: Span,
}

/// A constant. A minus sign straight before a number is part of it.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Boolean(bool),
    Int(i32),
    Long(i64),
    Float(f32),
    /// `1.5D` or `1.5`, with its digits, so that it can be read exactly beside a DECIMAL.
    Double {
        value: f64,
        digits: String,
    },
    /// The digits of `1.50BD`.
    Decimal(String),
    String(Text),
    /// `INTERVAL '5' SECOND`, in milliseconds of any sign.
    Interval(i64),
}

/// An infix operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Concat,
    Eq,
    NotEq,
    /// `<=>`, for which NULL equals NULL.
    NullSafeEq,
    Less,
    LessEq,
    Greater,
    GreaterEq,
    And,
    Or,
}

impl BinaryOp {
    /// How the operator is written.
    pub fn symbol(self) -> &'static str {
        match self {
            BinaryOp::Add => "+",
            BinaryOp::Subtract => "-",
            BinaryOp::Multiply => "*",
            BinaryOp::Divide => "/",
            BinaryOp::Remainder => "%",
            BinaryOp::Concat => "||",
            BinaryOp::Eq => "=",
            BinaryOp::NotEq => "<>",
            BinaryOp::NullSafeEq => "<=>",
            BinaryOp::Less => "<",
            BinaryOp::LessEq => "<=",
            BinaryOp::Greater => ">",
            BinaryOp::GreaterEq => ">=",
            BinaryOp::And => "AND",
            BinaryOp::Or => "OR",
        }
    }
}

impl Expr {
    /// The direct subexpressions in written order, those inside `OVER` included.
    pub fn children(&self) -> impl Iterator<Item = &Expr> {
        let children: Vec<&Expr> = match &self.kind {
            ExprKind::Literal(_) | ExprKind::Column { .. } => Vec::new(),
            ExprKind::Not(operand)
            | ExprKind::Negate(operand)
            | ExprKind::IsNull { operand, .. }
            | ExprKind::Cast { operand, .. } => vec![operand],
            ExprKind::Binary { left, right, .. } => vec![left, right],
            ExprKind::Like { operand, pattern, .. } => vec![operand, pattern],
            ExprKind::Between { operand, low, high, .. } => vec![operand, low, high],
            ExprKind::In { operand, list, .. } => [&**operand].into_iter().chain(list).collect(),
            ExprKind::Case { operand, branches, otherwise } => {
                let branches = branches.iter().flat_map(|(when, then)| [when, then]);
                operand.as_deref().into_iter().chain(branches).chain(otherwise.as_deref()).collect()
            }
            ExprKind::Call(call) => {
                let partition = call.over.iter().flat_map(|over| &over.partition_by);
                let order = call.over.iter().flat_map(|over| &over.order_by).map(|key| &key.expr);
                call.args.iter().chain(partition).chain(order).collect()
            }
        };
        children.into_iter()
    }

    /// The first node, this one included, that passes the test; parents come before their children.
    pub fn find(&self, test: &mut dyn FnMut(&Expr) -> bool) -> Option<&Expr> {
        if test(self) { Some(self) } else { self.children().find_map(|child| child.find(test)) }
    }
}
