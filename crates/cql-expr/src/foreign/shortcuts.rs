//! Quicker kernels for common calls of DataFusion's functions. They give the same values, and fail no row.

use arrow_array::ArrayRef;
use downpour_formats::Type;

use crate::Expr;
use crate::batch::Batch;

type Kernel = Box<dyn Fn(&mut Batch) -> ArrayRef + Send + Sync>;

/// The kernel for a call whose arguments have been fitted to the function, if there is one.
pub(super) fn shortcut(name: &str, args: &[Expr]) -> Option<Kernel> {
    let [Expr { ty: Type::String, .. }, mark, rest @ ..] = args else { return None };
    let mark = mark.constant_text()?;
    let &[byte] = mark.as_bytes() else { return None };
    match (name, rest) {
        ("split_part", [position]) => {
            let skipped = usize::try_from(position.constant_integer()?).ok()?.checked_sub(1)?;
            Some(Box::new(move |batch| {
                let strings = batch.args[0].strings();
                batch.map_text(|row, column| {
                    column.push(part(strings(row), byte, skipped));
                    Ok(())
                })
            }))
        }
        ("regexp_count", []) if regex::escape(mark) == mark => Some(Box::new(move |batch| {
            let strings = batch.args[0].strings();
            batch.map(|row| Ok(memchr::memchr_iter(byte, strings(row).as_bytes()).count() as i64))
        })),
        _ => None,
    }
}

/// The part of `text` after `skipped` separators, which are ASCII. Parts are mostly so short that a search for each
/// would cost more to start than this does to read them all.
#[inline]
fn part(text: &str, separator: u8, mut skipped: usize) -> &str {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7F; 8]);
    let (words, tail) = text.as_bytes().as_chunks::<8>();
    let last = || std::array::from_fn(|at| tail.get(at).copied().unwrap_or(0xFF));
    let mut start = 0;
    for index in 0..=words.len() {
        let word = u64::from_le_bytes(words.get(index).copied().unwrap_or_else(last));
        let differences = word ^ u64::from_ne_bytes([separator; 8]);
        let mut found = !(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS);
        while found != 0 {
            let at = index * 8 + found.trailing_zeros() as usize / 8;
            if skipped == 0 {
                return &text[start..at];
            }
            (start, skipped, found) = (at + 1, skipped - 1, found & (found - 1));
        }
    }
    if skipped == 0 { &text[start..] } else { "" }
}
