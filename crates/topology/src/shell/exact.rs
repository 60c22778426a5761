//! Reads a child's JSON without rounding: a number that no float would give back as it was written stays a decimal.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::{Result, Value, Values};

const DEPTH_MAX: usize = 64;

pub fn values(array: &RawValue) -> Result<Values> {
    items(array.get(), 1)
}

fn items<T: FromIterator<Value>>(array: &str, depth: usize) -> Result<T> {
    serde_json::from_str::<Vec<&RawValue>>(array)?.into_iter().map(|item| value(item.get(), depth)).collect()
}

fn value(json: &str, depth: usize) -> Result<Value> {
    Ok(match json.as_bytes()[0] {
        b'[' | b'{' if depth == DEPTH_MAX => return Err(format!("it is nested more than {DEPTH_MAX} deep").into()),
        b'[' => Value::List(items(json, depth + 1)?),
        b'{' => {
            let entries = serde_json::from_str::<BTreeMap<String, &RawValue>>(json)?.into_iter();
            let entries = entries.map(|(key, entry)| Ok((key, value(entry.get(), depth + 1)?)));
            entries.collect::<Result<BTreeMap<_, _>>>()?.into()
        }
        b'-' | b'0'..=b'9' => number(json),
        _ => serde_json::from_str(json)?,
    })
}

fn number(digits: &str) -> Value {
    if let Ok(whole) = digits.parse() {
        return Value::Int(whole);
    }
    // Languages differ in when and how they write an exponent, so only the digits before it are compared.
    let significant = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default().trim_end_matches(".0");
        mantissa.replace(['-', '.'], "").trim_start_matches('0').to_owned()
    };
    let is_same = |float: &f64| float.is_finite() && significant(&format!("{float:?}")) == significant(digits);
    match digits.parse().ok().filter(|float| digits.contains(['.', 'e', 'E']) && is_same(float)) {
        Some(float) => Value::Float(float),
        None => Value::Decimal(digits.into()),
    }
}
