//! "Did you mean" for misspelt names.

/// Comparing two names takes the product of their lengths, and nobody mistypes a longer one by hand.
const NAME_BYTES_MAX: usize = 256;

/// The candidate that `name` most likely stands for, ignoring case, if any is close enough to suggest.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = (name.len() <= NAME_BYTES_MAX).then(|| name.to_lowercase())?;
    let length = name.chars().count();
    let edits_max = ((length + 1) / 3).max(1);
    let rank = |candidate: &'a str| {
        let lower = candidate.to_lowercase();
        let edits = strsim::osa_distance(&name, &lower);
        let shorter = length.min(lower.chars().count());
        let misspelt = edits <= edits_max && edits < length;
        let abbreviated = shorter >= 3 && (lower.starts_with(&name) || name.starts_with(&lower));
        (misspelt || abbreviated).then_some((edits, candidate))
    };
    let candidates = candidates.into_iter().filter(|candidate| candidate.len() <= NAME_BYTES_MAX);
    candidates.filter_map(rank).min_by_key(|&(edits, _)| edits).map(|(_, candidate)| candidate)
}
