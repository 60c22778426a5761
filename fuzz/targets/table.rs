//! Columns of every type, and rows of awkward values for them.

use std::sync::{Arc, LazyLock};

use arrow_array::ArrayRef;
use bytes::Bytes;
use downpour_formats::{Column, Decoded, Format, Properties, TextWriter, Type, Zone, serde};

pub static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
    let fixed = Type::Decimal { precision: 38, scale: 2 };
    let numbers = [("i", Type::Int), ("l", Type::Long), ("f", Type::Float), ("d", Type::Double), ("m", fixed)];
    let others = [("n", Type::AnyDecimal), ("b", Type::Boolean), ("s", Type::String)];
    let times = [("day", Type::Date), ("t", Type::Time), ("ts", Type::Timestamp)];
    numbers.into_iter().chain(others).chain(times).map(|(name, ty)| Column::new(name, ty)).collect()
});

const ROWS: &str = "\
1,2,0.5,-0.25,1.50,0.001,true,plain,2024-02-29,12:00:00,2024-03-31T01:30:00Z
0,0,0,-0.0,0,0,false,\"\",1970-01-01,00:00:00,1970-01-01T00:00:00Z
-1,-1,NaN,Infinity,-0.01,1E+10,true,é😀 longer than twelve bytes,0001-01-01,00:00:01,0001-01-01T00:00:00Z
2147483647,9223372036854775807,3.4e38,1.7e308,999999999999999999999999999999999999.99,\
99999999999999999999999999999999999999,true,1e999,9999-12-31,23:59:59,9999-12-31T23:59:59.999Z
-2147483648,-9223372036854775808,1e-45,5e-324,-999999999999999999999999999999999999.99,-1E-38,false,%(,1969-12-31,,
,,,,,,,,,,
";

pub fn format(name: &str, columns: &[Column], properties: &[(&str, &str)]) -> Option<Arc<dyn Format>> {
    let pairs = properties.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    serde(name, columns, Properties::new(name, pairs, Vec::new()), &Zone::default()).ok()
}

pub fn all(columns: &[Column]) -> Vec<usize> {
    (0..columns.len()).collect()
}

pub fn awkward_rows() -> Decoded {
    let decoded = format("CSVSerDe", &COLUMNS, &[]).unwrap().decoder(&all(&COLUMNS)).decode(&Bytes::from(ROWS).into());
    assert_eq!(decoded.bad, []);
    decoded
}

/// `None` for NULL.
pub fn text_of(array: &ArrayRef, row: usize) -> Option<String> {
    let mut text = Vec::new();
    let zone = Zone::default();
    let writer = TextWriter::new(array, Type::from_arrow(array.data_type()).unwrap(), &zone);
    writer.write(row, &mut text);
    (!writer.is_null(row)).then(|| String::from_utf8(text).unwrap())
}
