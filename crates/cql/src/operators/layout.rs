//! Which values of its inputs an operator stores, and how they become columns again.

use arrow_array::ArrayRef;
use downpour_cql_expr::Expr;
use downpour_formats::{Column, Type};

use super::stages::Columns;
use crate::data::absent;
use crate::data::codec::decode;

/// One field of a stored row.
#[derive(Clone)]
pub struct Field {
    /// What it is computed by before the exchange, unless the operator adds it itself.
    pub expr: Option<Expr>,
    pub ty: Type,
    /// The column that it becomes.
    pub column: usize,
}

#[derive(Clone, Default)]
pub struct Layout {
    pub sides: Vec<Vec<Field>>,
    /// How many columns there are afterwards, those that are not stored included.
    pub width: usize,
}

impl Layout {
    /// The columns of all sides end to end, of which only the `needed` ones are stored.
    pub fn of_columns(sides: &[&[Column]], needed: &Columns) -> Self {
        let mut layout = Self::default();
        for columns in sides {
            let fields = columns.iter().enumerate().map(|(index, &Column { ty, .. })| Field {
                expr: Some(Expr::column(index, ty)),
                ty,
                column: layout.width + index,
            });
            layout.sides.push(fields.filter(|field| needed.contains(&field.column)).collect());
            layout.width += columns.len();
        }
        layout
    }

    /// One side, that stores the values of some expressions.
    pub fn of_exprs(exprs: Vec<Expr>) -> Self {
        let fields =
            exprs.into_iter().enumerate().map(|(column, expr)| Field { ty: expr.ty, expr: Some(expr), column });
        let fields: Vec<Field> = fields.collect();
        Self { width: fields.len(), sides: vec![fields] }
    }

    pub fn stored(&self, side: usize) -> impl Iterator<Item = &Expr> {
        self.sides[side].iter().filter_map(|field| field.expr.as_ref())
    }

    pub fn types(&self, side: usize) -> Vec<Type> {
        self.sides[side].iter().map(|field| field.ty).collect()
    }

    /// The columns of rows that have a stored row from each side, or an empty one where that side is padded with NULLs.
    pub fn assemble<'a>(&self, sides: impl IntoIterator<Item = impl Iterator<Item = &'a [u8]>>) -> Vec<ArrayRef> {
        let mut columns = vec![absent(); self.width];
        for (fields, rows) in self.sides.iter().zip(sides).filter(|(fields, _)| !fields.is_empty()) {
            let decoded = decode(fields.iter().map(|field| field.ty), rows);
            fields.iter().zip(decoded).for_each(|(field, column)| columns[field.column] = column);
        }
        columns
    }
}
