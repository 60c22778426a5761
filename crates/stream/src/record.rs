//! What streams carry.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::de::{self, DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Error;
use crate::packed::DECIMAL_NAME;

/// Any owned value that can be cloned and serialized: a record, a key or a piece of state.
///
/// Keys are equal if they serialize alike, so they need neither `Hash` nor `Eq`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a record, key or state of a stream",
    label = "this needs an owned type with Clone, Serialize and Deserialize",
    note = "derive those three for your own type; for a reference such as `&str`, call `.to_owned()`"
)]
pub trait Record: Clone + Send + Sync + Serialize + DeserializeOwned + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + Serialize + DeserializeOwned + 'static> Record for T {}

/// An exact number of up to 38 digits, for money. It keeps its scale, and never passes through a float in a
/// connector, a store or an answer. Arithmetic that needs more digits panics, which costs the record.
///
/// ```
/// use downpour_stream::Decimal;
///
/// let price: Decimal = "12.30".parse()?;
/// assert_eq!((price * Decimal::from(3) - price).to_string(), "24.60");
/// # Ok::<(), downpour_stream::Error>(())
/// ```
#[doc(alias = "BigDecimal")]
#[derive(Clone, Copy, Default)]
pub struct Decimal(pub downpour_formats::Decimal);

macro_rules! arithmetic {
    ($($kind:ident $method:ident $assign_kind:ident $assign:ident $checked:ident;)*) => {$(
        impl std::ops::$kind for Decimal {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(self.0.$checked(other.0).expect("the result fits in 38 digits"))
            }
        }

        impl std::ops::$kind for &Decimal {
            type Output = Decimal;

            fn $method(self, other: Self) -> Decimal {
                (*self).$method(*other)
            }
        }

        impl std::ops::$assign_kind for Decimal {
            fn $assign(&mut self, other: Self) {
                *self = std::ops::$kind::$method(*self, other);
            }
        }
    )*};
}

arithmetic! {
    Add add AddAssign add_assign checked_add;
    Sub sub SubAssign sub_assign checked_sub;
    Mul mul MulAssign mul_assign checked_mul;
}

impl std::iter::Sum for Decimal {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), |sum, term| sum + term)
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.compare(other.0)
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl From<i64> for Decimal {
    fn from(whole: i64) -> Self {
        Self(whole.into())
    }
}

impl FromStr for Decimal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parsed = downpour_formats::Decimal::parse(text.as_bytes());
        parsed.map(Self).ok_or_else(|| Error::new(format!("{text:?} is not a decimal number of up to 38 digits")))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(DECIMAL_NAME, &self.to_string())
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(DECIMAL_NAME, Digits)
    }
}

struct Digits;

impl<'de> Visitor<'de> for Digits {
    type Value = Decimal;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a decimal number, as text or an integer")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<Decimal, D::Error> {
        deserializer.deserialize_any(self)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Decimal, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, whole: i64) -> Result<Decimal, E> {
        Ok(whole.into())
    }

    fn visit_u64<E: de::Error>(self, whole: u64) -> Result<Decimal, E> {
        self.visit_u128(whole.into())
    }

    fn visit_i128<E: de::Error>(self, whole: i128) -> Result<Decimal, E> {
        self.visit_str(&whole.to_string())
    }

    fn visit_u128<E: de::Error>(self, whole: u128) -> Result<Decimal, E> {
        self.visit_str(&whole.to_string())
    }
}
