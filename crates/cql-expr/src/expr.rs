//! The bound expression tree.

use std::fmt;
use std::sync::Arc;

use arrow_array::ArrayRef;
use downpour_formats::Type;

use crate::batch::Batch;
use crate::constant::Constant;
use crate::describe::Form;
use crate::eval::{Frame, Selection};

/// A typed expression over the columns of a batch. Two are equal when they have the same structure.
#[derive(Clone, PartialEq)]
pub struct Expr {
    /// The type of its values.
    pub ty: Type,
    pub(crate) kind: Kind,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Kind {
    Column(usize),
    Constant(Arc<Constant>),
    Apply(Arc<Operation>, Vec<Expr>),
}

/// What a node does with its arguments. The form identifies it, so must show all that a kernel captures.
pub(crate) struct Operation {
    pub form: Form,
    pub action: Action,
    fallible: bool,
    volatile: bool,
}

pub(crate) enum Action {
    /// Works on arguments that have been computed.
    Kernel(Box<dyn Fn(&mut Batch) -> ArrayRef + Send + Sync>),
    /// Computes its own arguments, each only for the rows that need it.
    Control(fn(&[Expr], &mut Frame, Selection) -> ArrayRef),
}

impl PartialEq for Operation {
    fn eq(&self, other: &Self) -> bool {
        self.form == other.form
    }
}

impl Operation {
    pub fn new(form: Form, kernel: impl Fn(&mut Batch) -> ArrayRef + Send + Sync + 'static) -> Operation {
        Operation { form, action: Action::Kernel(Box::new(kernel)), fallible: false, volatile: false }
    }

    pub fn control(form: Form, control: fn(&[Expr], &mut Frame, Selection) -> ArrayRef) -> Operation {
        Operation { form, action: Action::Control(control), fallible: false, volatile: false }
    }

    /// Says whether it may report row errors.
    pub fn fallible(self, fallible: bool) -> Operation {
        Operation { fallible, ..self }
    }

    /// Says whether equal arguments may give different results, which rules out folding.
    pub fn volatile(self, volatile: bool) -> Operation {
        Operation { volatile, ..self }
    }

    /// The node, never replaced by its value.
    pub fn unfolded(self, ty: Type, args: Vec<Expr>) -> Expr {
        Expr { ty, kind: Kind::Apply(Arc::new(self), args) }
    }

    /// The node, or its value if that is known already. A constant that fails is left to fail in each
    /// row that reaches it, since there may be none.
    pub fn apply(self, ty: Type, args: Vec<Expr>) -> Expr {
        let foldable = !self.volatile && args.iter().all(|arg| arg.as_constant().is_some());
        let from_variable = args.iter().filter_map(Expr::as_constant).any(|constant| constant.written.is_some());
        let expr = self.unfolded(ty, args);
        if !foldable {
            return expr;
        }
        let mut errors = Vec::new();
        let array = expr.eval(&[], 1, &mut errors);
        if !errors.is_empty() {
            return expr;
        }
        Constant { written: from_variable.then(|| expr.operand_text(&numbered)), ..Constant::new(array) }.typed(ty)
    }
}

impl Expr {
    /// The column at `index` of the batch.
    pub fn column(index: usize, ty: Type) -> Expr {
        Expr { ty, kind: Kind::Column(index) }
    }

    /// The index, if this is nothing but a column.
    pub fn as_column(&self) -> Option<usize> {
        match self.kind {
            Kind::Column(index) => Some(index),
            _ => None,
        }
    }

    /// The value as an array of one row, if it is the same for every row.
    pub fn constant(&self) -> Option<ArrayRef> {
        self.as_constant().map(|constant| constant.array.clone())
    }

    pub(crate) fn as_constant(&self) -> Option<&Constant> {
        match &self.kind {
            Kind::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    /// Calls `visit` for each use of a column.
    pub fn visit_columns(&self, visit: &mut dyn FnMut(usize)) {
        match &self.kind {
            Kind::Column(index) => visit(*index),
            Kind::Constant(_) => {}
            Kind::Apply(_, args) => args.iter().for_each(|arg| arg.visit_columns(visit)),
        }
    }

    /// A copy in which `replace` is offered each subtree, from the top down. What it returns must have
    /// the subtree's type, and is not looked into.
    pub fn rewrite(&self, replace: &mut dyn FnMut(&Expr) -> Option<Expr>) -> Expr {
        replace(self).unwrap_or_else(|| match &self.kind {
            Kind::Apply(operation, args) => {
                let args = args.iter().map(|arg| arg.rewrite(replace)).collect();
                Expr { ty: self.ty, kind: Kind::Apply(operation.clone(), args) }
            }
            _ => self.clone(),
        })
    }

    /// Whether `part` is this or lies anywhere in it.
    pub fn contains(&self, part: &Expr) -> bool {
        self == part || matches!(&self.kind, Kind::Apply(_, args) if args.iter().any(|arg| arg.contains(part)))
    }

    /// The operands that are operations themselves and are computed for every row that this is, whatever their values.
    pub fn certain_steps(&self) -> impl Iterator<Item = &Expr> {
        let args = match &self.kind {
            Kind::Apply(operation, args) if matches!(operation.action, Action::Control(_)) => &args[..1],
            Kind::Apply(_, args) => args,
            _ => &[],
        };
        args.iter().filter(|arg| matches!(arg.kind, Kind::Apply(..)))
    }

    /// Whether [`Expr::eval`] may report row errors.
    pub fn can_fail(&self) -> bool {
        self.has_operation(|operation| operation.fallible)
    }

    /// Whether computing it twice for one row may give two values, as with `random()` or a user's function.
    pub fn is_volatile(&self) -> bool {
        self.has_operation(|operation| operation.volatile)
    }

    fn has_operation(&self, test: fn(&Operation) -> bool) -> bool {
        matches!(&self.kind, Kind::Apply(operation, args)
            if test(operation) || args.iter().any(|arg| arg.has_operation(test)))
    }
}

/// Names a column where its real name is not known.
pub(crate) fn numbered(index: usize) -> String {
    format!("#{index}")
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.describe(&numbered), self.ty)
    }
}
