//! Bytes to values.

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::*;

/// A value, or the start of one that holds others.
pub enum Token<'a> {
    None,
    Some,
    Unit,
    Boolean(bool),
    Positive(u128),
    Negative(i128),
    Float(f32),
    Double(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    Decimal(&'a str),
    Digits(&'a str),
    Open(u8),
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    rest: &'a [u8],
    /// A map's key comes next. JSON has only text there, even for numbers.
    at_key: bool,
}

#[cold]
fn damaged() -> Misfit {
    Misfit("the bytes are no whole value".into())
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(rest: &'a [u8]) -> Self {
        Self { rest, at_key: false }
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8], Misfit> {
        self.rest.split_off(..length).ok_or_else(damaged)
    }

    fn number<T: DeserializeOwned>(&mut self) -> Result<T, Misfit> {
        let (number, rest) = postcard::take_from_bytes(self.rest).map_err(|_| damaged())?;
        self.rest = rest;
        Ok(number)
    }

    #[inline]
    fn text(&mut self, length: usize) -> Result<Token<'a>, Misfit> {
        str::from_utf8(self.take(length)?).map(Token::Text).map_err(|_| damaged())
    }

    /// Passes `tag` if it is next.
    #[inline]
    pub fn passes(&mut self, tag: u8) -> bool {
        let is_next = self.rest.first() == Some(&tag);
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    #[inline]
    pub fn token(&mut self) -> Result<Token<'a>, Misfit> {
        match self.take(1)?[0] {
            length @ ..SMALL => self.text(length.into()),
            small @ SMALL..NONE => Ok(Token::Positive((small - SMALL).into())),
            tag @ LIST..END => Ok(Token::Open(tag)),
            tag => self.rare_token(tag),
        }
    }

    fn rare_token(&mut self, tag: u8) -> Result<Token<'a>, Misfit> {
        Ok(match tag {
            NONE => Token::None,
            SOME => Token::Some,
            UNIT => Token::Unit,
            FALSE | TRUE => Token::Boolean(tag == TRUE),
            POSITIVE => Token::Positive(self.number()?),
            NEGATIVE => Token::Negative(!(self.number::<u128>()? as i128)),
            FLOAT => Token::Float(self.number()?),
            DOUBLE => Token::Double(self.number()?),
            TEXT => self.number().and_then(|length| self.text(length))?,
            BYTES => Token::Bytes(self.number().and_then(|length| self.take(length))?),
            DECIMAL | DIGITS => match self.token()? {
                Token::Text(text) if tag == DECIMAL => Token::Decimal(text),
                Token::Text(text) => Token::Digits(text),
                _ => return Err(damaged()),
            },
            _ => return Err(damaged()),
        })
    }

    #[inline]
    fn closed<T>(&mut self, visit: impl FnOnce(&mut Self) -> Result<T, Misfit>) -> Result<T, Misfit> {
        let value = visit(self)?;
        if self.passes(END) { Ok(value) } else { Err(Misfit::custom("it has more members than the type")) }
    }

    #[inline]
    fn member<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Misfit> {
        if self.rest.first() == Some(&END) { Ok(None) } else { seed.deserialize(self).map(Some) }
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
            if self.at_key && let Token::Text(_) = { *self }.token()? && let Token::Text(text) = self.token()? {
                return match text.parse() {
                    Ok(positive) => visitor.visit_u64(positive),
                    Err(_) => visitor.visit_i64(text.parse().map_err(Misfit::custom)?),
                };
            }
            self.deserialize_any(visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for &mut Reader<'a> {
    type Error = Misfit;

    #[inline]
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.at_key = false;
        match self.token()? {
            Token::None => visitor.visit_none(),
            Token::Some => visitor.visit_some(self),
            Token::Unit => visitor.visit_unit(),
            Token::Boolean(value) => visitor.visit_bool(value),
            Token::Positive(value) => match value.try_into() {
                Ok(narrow) => visitor.visit_u64(narrow),
                Err(_) => visitor.visit_u128(value),
            },
            Token::Negative(value) => match value.try_into() {
                Ok(narrow) => visitor.visit_i64(narrow),
                Err(_) => visitor.visit_i128(value),
            },
            Token::Float(value) => visitor.visit_f32(value),
            Token::Double(value) => visitor.visit_f64(value),
            Token::Text(text) | Token::Decimal(text) => visitor.visit_borrowed_str(text),
            Token::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Token::Digits(digits) => visitor.visit_f64(digits.parse().map_err(Misfit::custom)?),
            Token::Open(LIST | TUPLE) => self.closed(|reader| visitor.visit_seq(reader)),
            Token::Open(_) => self.closed(|reader| visitor.visit_map(reader)),
        }
    }

    /// A value that was stored before it became optional is there.
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.passes(NONE) {
            return visitor.visit_none();
        }
        self.passes(SOME);
        visitor.visit_some(self)
    }

    fn deserialize_unit<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.passes(NONE) { visitor.visit_unit() } else { self.deserialize_any(visitor) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, name: &str, visitor: V) -> Result<V::Value, Misfit> {
        if name == DECIMAL_NAME {
            self.passes(DIGITS);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Misfit> {
        match self.token()? {
            Token::Text(variant) => visitor.visit_enum(StrDeserializer::new(variant)),
            Token::Open(VARIANT | MAP) => self.closed(|reader| visitor.visit_enum(MapAccessDeserializer::new(reader))),
            _ => Err(Misfit::custom("expected a variant of an enum")),
        }
    }

    integers!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    integers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool f32 f64 char str string bytes byte_buf unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'a> SeqAccess<'a> for Reader<'a> {
    type Error = Misfit;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Misfit> {
        self.member(seed)
    }
}

impl<'a> MapAccess<'a> for Reader<'a> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Misfit> {
        self.at_key = true;
        let key = self.member(seed);
        self.at_key = false;
        key
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Misfit> {
        seed.deserialize(self)
    }
}
