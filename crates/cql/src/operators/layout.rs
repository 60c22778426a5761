//! Which values of its inputs an operator stores, and how they become columns again.

use arrow_array::ArrayRef;
use downpour_cql_expr::Expr;
use downpour_formats::{Column, Type};

use super::stages::Columns;
use crate::data::absent;
use crate::data::codec::Decoder;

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
}

/// Collects stored rows, one from each side at a time, into columns.
pub struct Assembler {
    layout: Layout,
    decoders: Vec<Decoder>,
    rows: usize,
}

impl Assembler {
    pub fn new(layout: &Layout) -> Self {
        let decoders = (0..layout.sides.len()).map(|side| Decoder::new(layout.types(side))).collect();
        Self { layout: layout.clone(), decoders, rows: 0 }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// A side without a row is padded with NULLs.
    #[inline]
    pub fn push(&mut self, sides: &[Option<&[u8]>]) {
        self.rows += 1;
        for (decoder, row) in self.decoders.iter_mut().zip(sides) {
            match row {
                Some(row) => decoder.push(row),
                None => decoder.push_nulls(),
            }
        }
    }

    pub fn finish(&mut self) -> (Vec<ArrayRef>, usize) {
        let mut columns = vec![absent(); self.layout.width];
        for (decoder, fields) in self.decoders.iter_mut().zip(&self.layout.sides) {
            decoder.finish().into_iter().zip(fields).for_each(|(column, field)| columns[field.column] = column);
        }
        (columns, std::mem::take(&mut self.rows))
    }
}
