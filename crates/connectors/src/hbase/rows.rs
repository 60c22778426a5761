//! How rows travel to HBaseOutput, and lie in checkpoints: the key and then each stored column, every one after its
//! length as four little-endian bytes. NULL has the highest length, and a delete is a row of NULLs.

use std::sync::Arc;

use arrow_array::ArrayRef;
use downpour_formats::{Column, Encoder, Zone};

use super::client::{Row, check_key};
use crate::keyed::{self, Cells, KeyTemplate};

const NULL: u32 = u32::MAX;
/// HBase's default limit, which counts the key and the column's name too.
const CELL_BYTES_MAX: usize = 10 << 20;

pub struct Layout {
    pub columns: Vec<Column>,
    pub zone: Zone,
    pub key: KeyTemplate,
    pub stored: Vec<usize>,
    pub delete_when: Option<usize>,
}

pub struct RowEncoder(pub Arc<Layout>);

impl Encoder for RowEncoder {
    fn encode(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)> {
        let layout = &*self.0;
        let (cells, mut key) = (Cells::new(&layout.columns, columns, &layout.zone), Vec::new());
        keyed::encode_rows(rows, out, ends, |row, out| {
            layout.key.write(&cells, row, &mut key)?;
            check_key(&key)?;
            out.extend_from_slice(&(key.len() as u32).to_le_bytes());
            out.extend_from_slice(&key);
            let is_delete = cells.is_true(layout.delete_when, row);
            for &column in &layout.stored {
                out.extend_from_slice(&NULL.to_le_bytes());
                if !is_delete && !cells.text[column].is_null(row) {
                    let start = out.len();
                    cells.text[column].write(row, out);
                    let (name, bytes) = (&layout.columns[column].name, out.len() - start);
                    if bytes > CELL_BYTES_MAX {
                        return Err(format!("\"{name}\" has {bytes} bytes, but a cell takes at most {CELL_BYTES_MAX}"));
                    }
                    out[start - 4..start].copy_from_slice(&(bytes as u32).to_le_bytes());
                }
            }
            Ok(())
        })
    }
}

/// Reads rows of `width` columns.
pub fn decode(mut records: &[u8], width: usize) -> impl Iterator<Item = Row<'_>> {
    std::iter::from_fn(move || {
        let mut field = || match u32::from_le_bytes(records.split_off(..4)?.try_into().ok()?) {
            NULL => Some(None),
            length => records.split_off(..length as usize).map(Some),
        };
        let key = str::from_utf8(field()??).ok()?;
        Some(Row { key, values: (0..width).map(|_| field()).collect::<Option<_>>()? })
    })
}
