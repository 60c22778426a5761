//! Constants, and what they remember of how they were written.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringViewArray, new_null_array};
use downpour_cql_syntax::ast::Literal;
use downpour_cql_syntax::{Diagnostic, Span};
use downpour_formats::{Decimal, Type};

use crate::Expr;
use crate::describe::quote;
use crate::expr::Kind;
use crate::value::Cell;

#[derive(Clone)]
pub(crate) struct Constant {
    /// One row.
    pub array: ArrayRef,
    pub role: Role,
    /// What to show instead of a value that came from a variable, and so may be a secret.
    pub written: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Plain,
    /// The literal NULL, which takes whatever type its place needs.
    UntypedNull,
    /// A number whose digits are known, for use beside a DECIMAL.
    Exact(Decimal),
    /// The milliseconds of an INTERVAL.
    Interval(i64),
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        *self.array == *other.array && (self.role == Role::UntypedNull) == (other.role == Role::UntypedNull)
    }
}

impl Constant {
    pub fn new(array: ArrayRef) -> Constant {
        Constant { array, role: Role::Plain, written: None }
    }

    pub fn typed(self, ty: Type) -> Expr {
        Expr { ty, kind: Kind::Constant(Arc::new(self)) }
    }
}

impl Expr {
    pub(crate) fn literal(literal: &Literal, span: Span) -> Result<Expr, Diagnostic> {
        Ok(match literal {
            Literal::Null => Expr::null(Type::String).with_role(Role::UntypedNull),
            Literal::Boolean(value) => Expr::of(*value, Type::Boolean),
            Literal::Int(value) => Expr::of(*value, Type::Int).with_role(Role::Exact(i64::from(*value).into())),
            Literal::Long(value) => Expr::of(*value, Type::Long).with_role(Role::Exact((*value).into())),
            Literal::Float(value) => {
                Expr::of(*value, Type::Float).with_role(Decimal::from_f32(*value).map_or(Role::Plain, Role::Exact))
            }
            Literal::Double { value, digits } => Expr::of(*value, Type::Double)
                .with_role(Decimal::parse(digits.as_bytes()).map_or(Role::Plain, Role::Exact)),
            Literal::Decimal(digits) => {
                let value = Decimal::parse(digits.as_bytes())
                    .ok_or_else(|| Diagnostic::new(span, "a DECIMAL has at most 38 digits"))?;
                Expr::of(value, Type::AnyDecimal).with_role(Role::Exact(value))
            }
            Literal::String(text) => {
                let array = Arc::new(StringViewArray::from_iter_values([&text.value]));
                let written = (text.written != text.value).then(|| quote(&text.written));
                Constant { written, ..Constant::new(array) }.typed(Type::String)
            }
            Literal::Interval(millis) => Expr::of(*millis, Type::Long).with_role(Role::Interval(*millis)),
        })
    }

    pub(crate) fn of<T: Cell>(value: T, ty: Type) -> Expr {
        Constant::new(T::array(vec![value], None, ty)).typed(ty)
    }

    pub(crate) fn null(ty: Type) -> Expr {
        Constant::new(new_null_array(&ty.arrow(), 1)).typed(ty)
    }

    /// Has no effect on anything but a constant.
    pub(crate) fn with_role(mut self, role: Role) -> Expr {
        if let Kind::Constant(constant) = &mut self.kind {
            Arc::make_mut(constant).role = role;
        }
        self
    }

    pub(crate) fn role(&self) -> Role {
        self.as_constant().map_or(Role::Plain, |constant| constant.role)
    }

    pub(crate) fn is_untyped(&self) -> bool {
        self.role() == Role::UntypedNull
    }

    /// Gives the literal NULL a type, and leaves anything else alone.
    pub(crate) fn or_typed(self, ty: Type) -> Expr {
        if self.is_untyped() { Expr::null(ty) } else { self }
    }

    pub(crate) fn exact(&self) -> Option<Decimal> {
        match self.role() {
            Role::Exact(digits) => Some(digits),
            _ => None,
        }
    }

    /// The text of a STRING constant that is not NULL.
    pub(crate) fn constant_text(&self) -> Option<&str> {
        self.as_constant()?.array.as_string_view_opt()?.iter().next()?
    }

    /// The value of an INT or LONG constant that is not NULL.
    pub(crate) fn constant_integer(&self) -> Option<i64> {
        let array = self.constant().filter(|array| crate::coerce::is_integer(self.ty) && array.is_valid(0))?;
        Some(crate::value::Value::constant(&array, self.ty).integers()(0))
    }
}
