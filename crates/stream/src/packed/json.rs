//! JSON as Trident writes it: doubles the Java way, decimals with all their digits, and `/` escaped.

use std::collections::BTreeMap;

use serde::de::Error;
use serde_json::value::RawValue;

use super::*;

const DEPTH_MAX: usize = 64;

impl Value<'_> {
    /// Appends the value. NaN and the infinities become `null`, and the result is then `false`.
    pub fn write_json(&self, out: &mut String) -> bool {
        let mut is_exact = true;
        match self {
            Self::None | Self::Unit => out.push_str("null"),
            Self::Float(value) if !value.is_finite() => is_exact = !Self::None.write_json(out),
            Self::Double(value) if !value.is_finite() => is_exact = !Self::None.write_json(out),
            Self::Some(value) => is_exact = value.write_json(out),
            Self::Text(text) => out.push_str(&serde_json::Value::from(*text).to_string().replace('/', "\\/")),
            Self::List(members) | Self::Tuple(members) => {
                out.push('[');
                for (index, member) in members.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    is_exact &= member.write_json(out);
                }
                out.push(']');
            }
            Self::Map(members) | Self::Struct(members) | Self::Variant(members) => {
                out.push('{');
                for (index, (name, member)) in members.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    Value::Text(&name.to_string()).write_json(out);
                    out.push(':');
                    is_exact &= member.write_json(out);
                }
                out.push('}');
            }
            plain => out.push_str(&plain.to_string()),
        }
        is_exact
    }
}

/// Packs a JSON value. No number passes through a float.
pub fn from_json(json: &RawValue) -> Result<Vec<u8>, Misfit> {
    let mut out = Vec::new();
    convert(json.get(), 0, &mut out).map_err(Misfit::custom)?;
    Ok(out)
}

fn convert(json: &str, depth: usize, out: &mut Vec<u8>) -> serde_json::Result<()> {
    match json.as_bytes().first() {
        _ if depth > DEPTH_MAX => return Err(Error::custom(format!("it is nested more than {DEPTH_MAX} deep"))),
        Some(b'n') => out.push(NONE),
        Some(b't' | b'f') => pack(&(json == "true"), out),
        Some(b'"') => pack(&serde_json::from_str::<String>(json)?, out),
        Some(b'[') => {
            out.push(LIST);
            for member in serde_json::from_str::<Vec<&RawValue>>(json)? {
                convert(member.get(), depth + 1, out)?;
            }
            out.push(END);
        }
        Some(b'{') => {
            out.push(MAP);
            for (name, member) in serde_json::from_str::<BTreeMap<String, &RawValue>>(json)? {
                pack(&name, out);
                convert(member.get(), depth + 1, out)?;
            }
            out.push(END);
        }
        _ => match json.parse::<i128>() {
            Ok(integer) => pack(&integer, out),
            Err(_) => {
                out.push(DIGITS);
                pack(json, out);
            }
        },
    }
    Ok(())
}
