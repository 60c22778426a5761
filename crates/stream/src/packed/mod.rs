//! The bytes of users' values: in keys, in state, in prepared output and between workers.
//!
//! The format describes itself, so every serde type works and stored state follows serde's rules when its type is
//! edited. Unlike MessagePack, CBOR and JSON it tells `Some(None)` and `Some(())` from `None`, which outer joins need,
//! and decimals from floats. Equal values have equal bytes, so keys are compared and hashed in this form.
//!
//! A value is a tag and what the tag calls for. Numbers and lengths are LEB128. Checkpoints depend on all of this.

mod json;
mod read;
mod value;
mod write;

use std::fmt::Display;

pub use json::from_json;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use value::Value;

/// Tags below this are the length of a text, and the next 128 are the numbers from 0.
const SMALL: u8 = 0x40;
const NONE: u8 = 0xC0;
const SOME: u8 = 0xC1;
const UNIT: u8 = 0xC2;
const FALSE: u8 = 0xC3;
const TRUE: u8 = 0xC4;
const POSITIVE: u8 = 0xC5;
/// Followed by the number's complement.
const NEGATIVE: u8 = 0xC6;
const FLOAT: u8 = 0xC7;
const DOUBLE: u8 = 0xC8;
const TEXT: u8 = 0xC9;
const BYTES: u8 = 0xCA;
/// Followed by a text.
const DECIMAL: u8 = 0xCB;
/// Followed by the text of a JSON number, which may be read as a float or as a decimal.
const DIGITS: u8 = 0xCC;
/// These two hold values up to `END`, and the next three hold names and values in turn.
const LIST: u8 = 0xCD;
const TUPLE: u8 = 0xCE;
const MAP: u8 = 0xCF;
const STRUCT: u8 = 0xD0;
const VARIANT: u8 = 0xD1;
const END: u8 = 0xD2;

/// The name by which [`crate::Decimal`] makes itself known to this crate's serializers.
pub const DECIMAL_NAME: &str = "$downpour::Decimal";

/// The one key of whatever has none.
pub const GLOBAL_KEY: &[u8] = &[UNIT];

/// Why a value cannot be written or read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misfit(pub Box<str>);

impl serde::ser::Error for Misfit {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string().into())
    }
}

impl serde::de::Error for Misfit {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string().into())
    }
}

/// Appends a value, or part of it if its `Serialize` fails.
#[inline]
pub fn try_pack<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), Misfit> {
    value.serialize(write::Writer(out))
}

/// Appends a value. A `Serialize` that fails is user code that panics.
#[inline]
pub fn pack<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) {
    if let Err(misfit) = try_pack(value, out) {
        panic!("cannot serialize a {}: {misfit}", std::any::type_name::<T>());
    }
}

/// A value's bytes.
pub fn packed<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut out = Vec::new();
    pack(value, &mut out);
    out
}

/// Appends `(first, second)`, given the bytes of a value and of an option's value.
pub fn pack_found(first: &[u8], second: Option<&[u8]>, out: &mut Vec<u8>) {
    out.push(TUPLE);
    out.extend_from_slice(first);
    out.push(if second.is_some() { SOME } else { NONE });
    out.extend_from_slice(second.unwrap_or_default());
    out.push(END);
}

/// Reads a value.
#[inline]
pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Misfit> {
    T::deserialize(&mut read::Reader::new(bytes))
}

/// Says whether bytes hold a value of one type.
pub type Check = fn(&[u8]) -> Result<(), Misfit>;

/// A [`Check`] for values.
pub fn check_value<T: DeserializeOwned>(bytes: &[u8]) -> Result<(), Misfit> {
    unpack::<T>(bytes).map(drop)
}

/// A [`Check`] for keys, which are found only if they are still written in the same way.
pub fn check_key<K: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<(), Misfit> {
    let again = packed(&unpack::<K>(bytes)?);
    if again == bytes { Ok(()) } else { Err(Misfit(format!("it would now be {}", text(&again)).into())) }
}

/// A value as `print` shows it.
pub fn text(bytes: &[u8]) -> String {
    Value::of(bytes).to_string()
}
