//! A user's type as a flat row. One deserializer walks the type, to learn its fields and later to fill them.

use std::any::type_name;

use downpour_engine::{Error, Result};
use downpour_formats::Type;
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, Error as _, SeqAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use crate::packed::{DECIMAL_NAME, Misfit};

/// Stand-ins for a text while a type is explored. Types such as dates and ids accept only some texts.
const SAMPLES: &[&str] = &[
    "1",
    "2000-01-01T00:00:00Z",
    "2000-01-01T00:00:00",
    "2000-01-01",
    "00:00:00",
    "127.0.0.1",
    "00000000-0000-0000-0000-000000000000",
];

#[derive(Clone, Copy)]
pub struct Field {
    /// A member of a tuple has none.
    pub name: Option<&'static str>,
    pub ty: Type,
}

/// The values of a row, one after another.
pub trait Row {
    /// Passes the next value if it is NULL.
    fn passes_null(&mut self) -> bool;

    /// Gives the next value to `visitor`.
    fn next<'de, V: Visitor<'de>>(
        &mut self,
        field: Field,
        variants: Option<&[&str]>,
        visitor: V,
    ) -> Result<V::Value, Misfit>;
}

pub fn read<T: DeserializeOwned>(row: &mut impl Row) -> Result<T, Misfit> {
    T::deserialize(Walk { row, name: None, is_optional: false, depth: 0 })
}

/// The fields of `T`, in order.
pub fn of<T: DeserializeOwned>() -> Result<Vec<Field>> {
    let mut explorer = Explorer { fields: Vec::new(), samples: Vec::new() };
    let misfit = loop {
        explorer.fields.clear();
        let Err(misfit) = read::<T>(&mut explorer) else { return Ok(explorer.fields) };
        match explorer.fields.len().checked_sub(1).filter(|&last| explorer.fields[last].ty == Type::String) {
            Some(last) if explorer.samples[last] + 1 < SAMPLES.len() => explorer.samples[last] += 1,
            _ => break misfit,
        }
    };
    Err(Error::new(format!("{} cannot be a row of columns: {misfit}", type_name::<T>()))
        .hint("use a struct or tuple of numbers, texts and options; or use String, and parse it in try_map"))
}

struct Explorer {
    fields: Vec<Field>,
    /// Which sample each field gets.
    samples: Vec<usize>,
}

impl Row for Explorer {
    fn passes_null(&mut self) -> bool {
        false
    }

    fn next<'de, V: Visitor<'de>>(
        &mut self,
        field: Field,
        variants: Option<&[&str]>,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.fields.push(field);
        self.samples.resize(self.samples.len().max(self.fields.len()), 0);
        match (field.ty, variants) {
            (_, Some(variants)) => visitor.visit_enum(StrDeserializer::new(variants.first().copied().unwrap_or(""))),
            (Type::Boolean, _) => visitor.visit_bool(false),
            (Type::String | Type::AnyDecimal, _) => visitor.visit_str(SAMPLES[self.samples[self.fields.len() - 1]]),
            _ => visitor.visit_u8(1),
        }
    }
}

struct Walk<'a, R> {
    row: &'a mut R,
    name: Option<&'static str>,
    is_optional: bool,
    depth: usize,
}

impl<R: Row> Walk<'_, R> {
    #[inline]
    fn members<'de, V: Visitor<'de>>(
        self,
        names: &'static [&'static str],
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        // Only a type that holds itself is this deep.
        if self.is_optional || self.depth > 16 {
            return Err(Misfit::custom("an optional struct or tuple has no columns"));
        }
        let mut members = Members { row: self.row, names, taken: 0, count, depth: self.depth + 1 };
        let value = visitor.visit_seq(&mut members)?;
        if members.taken < count { Err(Misfit::custom("a field has an alias")) } else { Ok(value) }
    }
}

macro_rules! columns {
    ($($ty:ident: $($method:ident)*;)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
            self.row.next(Field { name: self.name, ty: Type::$ty }, None, visitor)
        }
    )*)*};
}

impl<'de, R: Row> Deserializer<'de> for Walk<'_, R> {
    type Error = Misfit;

    columns! {
        Boolean: deserialize_bool;
        Int: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_u8 deserialize_u16;
        Long: deserialize_i64 deserialize_u32 deserialize_u64;
        Float: deserialize_f32;
        Double: deserialize_f64;
        String: deserialize_char deserialize_str deserialize_string;
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Misfit> {
        let what = self.name.map_or("it".into(), |name| format!("the field \"{name}\""));
        Err(Misfit::custom(format!("{what} is a list, a map or the like")))
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.row.passes_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(Self { is_optional: true, ..self })
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.is_optional { self.deserialize_any(visitor) } else { visitor.visit_unit() }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_unit(visitor)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Misfit> {
        if name == DECIMAL_NAME {
            self.row.next(Field { name: self.name, ty: Type::AnyDecimal }, None, visitor)
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&str], visitor: V) -> Result<V::Value, Misfit> {
        self.row.next(Field { name: self.name, ty: Type::String }, Some(variants), visitor)
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, count: usize, visitor: V) -> Result<V::Value, Misfit> {
        self.members(&[], count, visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, count: usize, visitor: V) -> Result<V::Value, Misfit> {
        self.members(&[], count, visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.members(names, names.len(), visitor)
    }

    forward_to_deserialize_any!(i128 u128 bytes byte_buf seq map identifier ignored_any);
}

struct Members<'a, R> {
    row: &'a mut R,
    names: &'static [&'static str],
    taken: usize,
    count: usize,
    depth: usize,
}

impl<'de, R: Row> SeqAccess<'de> for Members<'_, R> {
    type Error = Misfit;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Misfit> {
        if self.taken == self.count {
            return Ok(None);
        }
        let name = self.names.get(self.taken).copied();
        self.taken += 1;
        seed.deserialize(Walk { row: self.row, name, is_optional: false, depth: self.depth }).map(Some)
    }
}
