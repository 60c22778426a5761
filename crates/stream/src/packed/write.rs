//! Values to bytes.

use serde::{Serialize, Serializer, ser};

use super::*;

type Done = Result<(), Misfit>;

pub struct Writer<'a>(pub &'a mut Vec<u8>);

/// Writes the members of a value, and then `ends` times [`END`].
pub struct Members<'a> {
    out: &'a mut Vec<u8>,
    ends: usize,
}

impl<'a> Writer<'a> {
    #[inline]
    fn put(self, tag: u8, bytes: &[u8]) -> Done {
        self.0.push(tag);
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn counted(self, tag: u8, count: u128, bytes: &[u8]) -> Done {
        self.0.push(tag);
        postcard::to_io(&count, &mut *self.0).expect("a number serializes");
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn open(self, tag: u8) -> Result<Members<'a>, Misfit> {
        self.0.push(tag);
        Ok(Members { out: self.0, ends: 1 })
    }

    fn open_variant(self, name: &str, tag: u8) -> Result<Members<'a>, Misfit> {
        self.0.push(VARIANT);
        Writer(self.0).serialize_str(name)?;
        Ok(Members { ends: 2, ..self.open(tag)? })
    }
}

macro_rules! widen {
    ($wide:ident: $($method:ident $type:ty),*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Done {
            self.$wide(value.into())
        }
    )*};
}

impl<'a> Serializer for Writer<'a> {
    type Ok = ();
    type Error = Misfit;
    type SerializeSeq = Members<'a>;
    type SerializeTuple = Members<'a>;
    type SerializeTupleStruct = Members<'a>;
    type SerializeTupleVariant = Members<'a>;
    type SerializeMap = Members<'a>;
    type SerializeStruct = Members<'a>;
    type SerializeStructVariant = Members<'a>;

    widen!(serialize_i128: serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64);
    widen!(serialize_u128: serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64);

    #[inline]
    fn serialize_i128(self, value: i128) -> Done {
        if value < 0 { self.counted(NEGATIVE, !value as u128, &[]) } else { self.serialize_u128(value as u128) }
    }

    #[inline]
    fn serialize_u128(self, value: u128) -> Done {
        if value < 128 { self.put(SMALL + value as u8, &[]) } else { self.counted(POSITIVE, value, &[]) }
    }

    fn serialize_bool(self, value: bool) -> Done {
        self.put(if value { TRUE } else { FALSE }, &[])
    }

    fn serialize_f32(self, value: f32) -> Done {
        self.put(FLOAT, &value.to_le_bytes())
    }

    fn serialize_f64(self, value: f64) -> Done {
        self.put(DOUBLE, &value.to_le_bytes())
    }

    fn serialize_char(self, value: char) -> Done {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Done {
        if value.len() < SMALL.into() {
            self.put(value.len() as u8, value.as_bytes())
        } else {
            self.counted(TEXT, value.len() as u128, value.as_bytes())
        }
    }

    fn serialize_bytes(self, value: &[u8]) -> Done {
        self.counted(BYTES, value.len() as u128, value)
    }

    fn serialize_none(self) -> Done {
        self.put(NONE, &[])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.0.push(SOME);
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Done {
        self.put(UNIT, &[])
    }

    fn serialize_unit_struct(self, _: &str) -> Done {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Done {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &str, value: &T) -> Done {
        self.0.extend((name == DECIMAL_NAME).then_some(DECIMAL));
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, variant: &str, value: &T) -> Done {
        let mut members = self.open(VARIANT)?;
        ser::SerializeMap::serialize_entry(&mut members, variant, value)?;
        members.close()
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Members<'a>, Misfit> {
        self.open(LIST)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Members<'a>, Misfit> {
        self.open(TUPLE)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Members<'a>, Misfit> {
        self.open(TUPLE)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Members<'a>, Misfit> {
        self.open_variant(variant, TUPLE)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Members<'a>, Misfit> {
        self.open(MAP)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Members<'a>, Misfit> {
        self.open(STRUCT)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Members<'a>, Misfit> {
        self.open_variant(variant, STRUCT)
    }
}

impl Members<'_> {
    #[inline]
    fn close(self) -> Done {
        self.out.extend(std::iter::repeat_n(END, self.ends));
        Ok(())
    }
}

macro_rules! members {
    ($($kind:ident { $($method:ident($($name:ident)?))* })*) => {$(
        impl ser::$kind for Members<'_> {
            type Ok = ();
            type Error = Misfit;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Done {
                $(Writer(self.out).serialize_str($name)?;)?
                value.serialize(Writer(self.out))
            })*

            #[inline]
            fn end(self) -> Done {
                self.close()
            }
        }
    )*};
}

members! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(name) }
    SerializeStructVariant { serialize_field(name) }
}
