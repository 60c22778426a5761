//! Reads the arguments of kernels, and makes arrays of their results.
//!
//! A constant stays an array of one row. Readers mask the row number, so one loop serves both kinds.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time32SecondType,
    TimestampMillisecondType,
};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, FixedSizeBinaryArray, PrimitiveArray, StringViewArray,
    UInt32Array,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_select::take::take;
use downpour_formats::{Decimal, Type};

/// A computed expression: a value for each row, or one for all.
#[derive(Clone)]
pub(crate) struct Value<'a> {
    array: Cow<'a, ArrayRef>,
    pub ty: Type,
    mask: usize,
}

impl<'a> Value<'a> {
    pub fn column(array: Cow<'a, ArrayRef>, ty: Type) -> Self {
        Value { array, ty, mask: usize::MAX }
    }

    pub fn constant(array: &'a ArrayRef, ty: Type) -> Self {
        Value { array: Cow::Borrowed(array), ty, mask: 0 }
    }

    pub fn is_constant(&self) -> bool {
        self.mask == 0
    }

    pub fn array(&self) -> &ArrayRef {
        &self.array
    }

    /// Where the array holds a row's value.
    pub fn index(&self, row: usize) -> usize {
        row & self.mask
    }

    /// The value for some of the rows, which `pick` takes from a column.
    pub fn subset(&self, pick: impl FnOnce(&ArrayRef) -> ArrayRef) -> Value<'a> {
        if self.is_constant() { self.clone() } else { Value::column(Cow::Owned(pick(&self.array)), self.ty) }
    }

    /// The memory that so many rows take once each has a copy of its own.
    pub fn bytes(&self, rows: usize) -> u64 {
        let width = self.array.data_type().primitive_width().unwrap_or(if self.ty == Type::Boolean { 1 } else { 16 });
        let texts = self.array.as_string_view_opt().map_or(0, |texts| texts.lengths().map(u64::from).sum());
        (rows * width) as u64 + texts * if self.is_constant() { rows as u64 } else { 1 }
    }

    pub fn into_array(self, rows: usize) -> ArrayRef {
        if !self.is_constant() || rows == 1 {
            return self.array.into_owned();
        }
        take(self.array(), &UInt32Array::from_value(0, rows), None).expect("a constant has a first row")
    }

    pub fn nulls(&self, rows: usize) -> Option<NullBuffer> {
        let nulls = self.array.nulls().filter(|nulls| nulls.null_count() > 0)?;
        Some(if self.is_constant() { NullBuffer::new_null(rows) } else { nulls.clone() })
    }

    /// The rows that are not NULL.
    pub fn valid(&self, rows: usize) -> BooleanBuffer {
        self.nulls(rows).map_or_else(|| BooleanBuffer::new_set(rows), NullBuffer::into_inner)
    }

    /// The rows in which a BOOLEAN is `wanted`, and so not NULL.
    pub fn rows_that_are(&self, wanted: bool, rows: usize) -> BooleanBuffer {
        let values = self.array.as_boolean().values();
        let matching = match (self.is_constant(), wanted) {
            (true, _) if values.value(0) == wanted => BooleanBuffer::new_set(rows),
            (true, _) => BooleanBuffer::new_unset(rows),
            (false, true) => values.clone(),
            (false, false) => !values,
        };
        self.nulls(rows).map_or_else(|| matching.clone(), |nulls| &matching & nulls.inner())
    }

    pub fn numbers<T: Native>(&self) -> impl Fn(usize) -> T + Copy {
        let (values, mask) = (T::slice(self.array(), self.ty), self.mask);
        move |row| values[row & mask]
    }

    pub fn booleans(&self) -> impl Fn(usize) -> bool + Copy {
        let (values, mask) = (self.array.as_boolean(), self.mask);
        move |row| values.value(row & mask)
    }

    pub fn strings<'s>(&'s self) -> impl Fn(usize) -> &'s str + Copy {
        let (values, mask): (&StringViewArray, _) = (self.array.as_string_view(), self.mask);
        move |row| values.value(row & mask)
    }

    /// Reads an INT or a LONG, or the number that holds a time type.
    pub fn integers(&self) -> impl Fn(usize) -> i64 + Copy {
        let (wide, mask) = (matches!(self.ty, Type::Long | Type::Timestamp), self.mask);
        let (longs, ints): (&[i64], &[i32]) =
            if wide { (i64::slice(self.array(), self.ty), &[]) } else { (&[], i32::slice(self.array(), self.ty)) };
        move |row| if wide { longs[row & mask] } else { ints[row & mask].into() }
    }

    /// Reads either kind of DECIMAL.
    pub fn decimals(&self) -> impl Fn(usize) -> Decimal + Copy {
        let (bare, mask) = (self.array.as_fixed_size_binary_opt(), self.mask);
        let (fixed, scale) = match self.ty {
            Type::Decimal { scale, .. } => (i128::slice(self.array(), self.ty), scale.into()),
            _ => (&[][..], 0),
        };
        move |row| match bare {
            Some(bare) => Decimal::from_bytes(bare.value(row & mask)),
            None => Decimal { unscaled: fixed[row & mask], scale },
        }
    }
}

/// A Rust type that holds the values of some column types.
pub(crate) trait Cell: Copy + Default {
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>, ty: Type) -> ArrayRef;
}

/// A [`Cell`] that Arrow stores as it is.
pub(crate) trait Native: Cell + 'static {
    fn slice(array: &ArrayRef, ty: Type) -> &[Self];
}

fn primitive<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>, ty: Type) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty.arrow()))
}

macro_rules! native {
    ($native:ty: $($pattern:pat => $arrow:ty),+) => {
        impl Cell for $native {
            fn array(values: Vec<Self>, nulls: Option<NullBuffer>, ty: Type) -> ArrayRef {
                match ty { $($pattern => primitive::<$arrow>(values, nulls, ty)),+ }
            }
        }

        impl Native for $native {
            fn slice(array: &ArrayRef, ty: Type) -> &[Self] {
                match ty { $($pattern => array.as_primitive::<$arrow>().values()),+ }
            }
        }
    };
}

native!(i32: Type::Date => Date32Type, Type::Time => Time32SecondType, _ => Int32Type);
native!(i64: Type::Timestamp => TimestampMillisecondType, _ => Int64Type);
native!(i128: _ => Decimal128Type);
native!(f32: _ => Float32Type);
native!(f64: _ => Float64Type);

impl Cell for bool {
    fn array(values: Vec<bool>, nulls: Option<NullBuffer>, _: Type) -> ArrayRef {
        Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(values.len(), |row| values[row]), nulls))
    }
}

/// For a `DECIMAL(p, s)` the values must already have the scale `s`.
impl Cell for Decimal {
    fn array(values: Vec<Decimal>, nulls: Option<NullBuffer>, ty: Type) -> ArrayRef {
        if ty != Type::AnyDecimal {
            return i128::array(values.iter().map(|value| value.unscaled).collect(), nulls, ty);
        }
        let bytes = values.iter().map(|value| value.to_bytes()).collect::<Vec<_>>().into_flattened();
        Arc::new(FixedSizeBinaryArray::new(Decimal::BYTES as i32, Buffer::from_vec(bytes), nulls))
    }
}
