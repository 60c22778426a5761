//! The words of the language.

/// Every keyword, type name and time unit, in upper case and sorted. Most may also be used as names.
#[rustfmt::skip]
pub const KEYWORDS: &[&str] = &[
    "ACTIVE", "ADD", "AND", "APPLICATION", "APPLICATIONS", "AS", "ASC", "BATCH", "BETWEEN", "BOOLEAN", "BY", "CASE",
    "CAST", "COMBINE", "COMMENT", "CREATE", "CROSS", "DATASOURCE", "DATE", "DAY", "DAYS", "DEACTIVE", "DECIMAL",
    "DESC", "DISTINCT", "DISTRIBUTE", "DIV", "DOUBLE", "DROP", "ELSE", "EMIT", "END", "EVERY", "EXCLUDE", "EXISTS",
    "EXPLAIN", "EXTENDED", "FALSE", "FILE", "FLOAT", "FOR", "FORCE", "FROM", "FULL", "FUNCTION", "FUNCTIONS", "GAP",
    "GET", "GROUP", "HAVING", "HOUR", "HOURS", "IF", "IN", "INNER", "INPUT", "INSERT", "INT", "INTERVAL", "INTO",
    "IS", "JAR", "JOIN", "KEY", "LEFT", "LIKE", "LIMIT", "LOAD", "LONG", "MILLISECOND", "MILLISECONDS", "MINUTE",
    "MINUTES", "NATURAL", "NOT", "NOW", "NULL", "ON", "OPERATOR", "OR", "ORDER", "OUTER", "OUTPUT", "OVER",
    "PARALLEL", "PARTITION", "PRIMARY", "PROPERTIES", "QUALIFY", "QUERY", "RANGE", "REBALANCE", "REGEXP", "RETAIN",
    "RIGHT", "RLIKE", "ROWS", "SCHEMA", "SECOND", "SECONDS", "SELECT", "SERDE", "SESSION", "SET", "SHOW", "SINK",
    "SLIDE", "SORT", "SOURCE", "STREAM", "STRING", "SUBMIT", "TABLE", "THEN", "TIME", "TIMESTAMP", "TODAY", "TRIGGER",
    "TRUE", "UNBOUNDED", "UNIDIRECTION", "UNIDIRECTIONAL", "UNION", "USING", "VIEW", "WATERMARK", "WHEN", "WHERE",
    "WITHIN", "WORKER",
];

/// The words that would make a query ambiguous as names, sorted.
#[rustfmt::skip]
const RESERVED: &[&str] = &[
    "AND", "AS", "BETWEEN", "BY", "CASE", "CAST", "COMBINE", "CREATE", "CROSS", "DISTINCT", "DIV", "ELSE", "END",
    "EXISTS", "FALSE", "FROM", "FULL", "GROUP", "HAVING", "IN", "INNER", "INSERT", "INTO", "IS", "JOIN", "LEFT",
    "LIKE", "LIMIT", "NATURAL", "NOT", "NULL", "ON", "OR", "ORDER", "OUTER", "PARALLEL", "REGEXP", "RIGHT", "RLIKE",
    "SELECT", "THEN", "TRUE", "UNIDIRECTION", "UNIDIRECTIONAL", "UNION", "USING", "WHEN", "WHERE",
];

pub(crate) fn is_keyword(word: &str) -> bool {
    contains(KEYWORDS, word)
}

pub(crate) fn is_reserved(word: &str) -> bool {
    contains(RESERVED, word)
}

fn contains(sorted: &[&str], word: &str) -> bool {
    sorted.binary_search_by(|entry| entry.bytes().cmp(word.bytes().map(|byte| byte.to_ascii_uppercase()))).is_ok()
}
