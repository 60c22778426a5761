//! Asks a database what a table can hold.

use downpour_engine::Error;

use super::dialect::{Dialect, TableName};
use super::fault::Fault;
use super::link::{Link, Row, Value};

/// PostgreSQL and SQLite stop at about a gigabyte.
const ROW_BYTES_MAX: usize = 512 << 20;

/// The values that a column keeps unchanged. The server checks ranges itself, but rounds and trims without a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    Boolean,
    Integer,
    Exact {
        scale: Option<i16>,
    },
    Float {
        is_single: bool,
        scale: Option<i16>,
    },
    Text {
        characters: Option<usize>,
    },
    Date,
    Time,
    Timestamp {
        digits: u32,
        is_instant: bool,
    },
    /// SQLite's NUMERIC affinity: anything, but text that looks like a number becomes one.
    Numeric,
    /// A column of SQLite's without affinity.
    Anything,
    /// Whatever the server reads from text, such as JSON.
    Other,
}

pub struct TableColumn {
    pub name: String,
    /// The type as messages show it.
    pub declared: String,
    /// The type without a length, since an explicit cast to one cuts.
    pub base_type: String,
    pub holds: Holds,
    /// No row can be inserted without a value for it.
    pub is_required: bool,
    /// The server would put the present time in place of NULL.
    pub replaces_null: bool,
}

pub struct Catalog {
    pub columns: Vec<TableColumn>,
    pub can_copy: bool,
    /// The columns of each unique index, where the server does not check a key by itself.
    pub unique_keys: Option<Vec<Vec<String>>>,
    pub row_bytes_max: usize,
}

impl Catalog {
    /// `None` if there is no such table.
    pub fn read(link: &mut Link, table: &TableName) -> Result<Option<Self>, Fault> {
        let catalog = match link.dialect {
            Dialect::Postgres => postgres(link, table)?,
            Dialect::MySql => mysql(link, table)?,
            Dialect::Sqlite => sqlite(link, table)?,
        };
        Ok(Some(catalog).filter(|catalog| !catalog.columns.is_empty()))
    }
}

/// Whether a table has a foreign key to itself, so that deleting one row can affect others.
pub fn refers_to_itself(link: &mut Link, table: &TableName) -> Result<bool, Fault> {
    let (name, schema) = (table.name.as_str().into(), table.schema.as_deref().map_or(Value::Null, Value::from));
    let (sql, values) = match link.dialect {
        Dialect::Postgres => (
            "SELECT conname::text FROM pg_constraint WHERE conrelid = to_regclass($1) AND confrelid = conrelid",
            vec![Value::Text(table.quoted(link.dialect).into())],
        ),
        Dialect::MySql => (
            "SELECT constraint_name FROM information_schema.key_column_usage \
             WHERE table_name = ? AND table_schema = COALESCE(?, DATABASE()) AND referenced_table_name = table_name",
            vec![name, schema],
        ),
        Dialect::Sqlite => ("SELECT id FROM pragma_foreign_key_list(?1) WHERE `table` = ?1 COLLATE NOCASE", vec![name]),
    };
    Ok(!link.fetch(sql, values)?.is_empty())
}

fn fields<const N: usize>(row: Row) -> [String; N] {
    let mut row = row.into_iter();
    std::array::from_fn(|_| row.next().flatten().unwrap_or_default())
}

fn postgres(link: &mut Link, table: &TableName) -> Result<Catalog, Fault> {
    // The recursion looks through domains. COPY ignores rules, and refuses views and row security.
    let sql = "WITH RECURSIVE typed (number, id, modifier, has_default) AS (
            SELECT attnum, atttypid, atttypmod, atthasdef OR attidentity <> '' FROM pg_attribute
            WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
            UNION ALL SELECT number, typbasetype, typtypmod, has_default OR typdefault IS NOT NULL
            FROM typed JOIN pg_type ON pg_type.oid = id WHERE typtype = 'd')
        SELECT attname::text, format_type(atttypid, atttypmod), format_type(id, -1), modifier::text,
            (attnotnull AND NOT has_default
                AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = attrelid AND NOT tgisinternal))::text,
            (relkind IN ('r', 'p') AND NOT relhasrules AND NOT relrowsecurity)::text
        FROM typed JOIN pg_type ON pg_type.oid = id AND typtype <> 'd'
        JOIN pg_attribute ON attrelid = to_regclass($1) AND attnum = number
        JOIN pg_class ON pg_class.oid = attrelid ORDER BY number";
    let mut can_copy = true;
    let rows = link.fetch(sql, vec![Value::Text(table.quoted(link.dialect).into())])?;
    let columns = rows.into_iter().map(fields).map(|[name, declared, base_type, modifier, is_required, copies]| {
        can_copy = copies == "true";
        let modifier = modifier.parse::<u32>().ok();
        // Lengths and scales are stored with 4 added. A scale has 11 bits and a sign.
        let size = modifier.map(|modifier| modifier.saturating_sub(4));
        let timestamp = |is_instant| Holds::Timestamp { digits: modifier.unwrap_or(6), is_instant };
        let holds = match base_type.as_str() {
            "boolean" => Holds::Boolean,
            "smallint" | "integer" | "bigint" => Holds::Integer,
            "numeric" => Holds::Exact { scale: size.map(|size| ((size & 0x7ff) ^ 0x400) as i16 - 0x400) },
            "real" | "double precision" => Holds::Float { is_single: base_type == "real", scale: None },
            "text" | "character varying" | "bpchar" => Holds::Text { characters: size.map(|size| size as usize) },
            "date" => Holds::Date,
            "time without time zone" => Holds::Time,
            "timestamp without time zone" => timestamp(false),
            "timestamp with time zone" => timestamp(true),
            _ => Holds::Other,
        };
        TableColumn { name, declared, base_type, holds, is_required: is_required == "true", replaces_null: false }
    });
    Ok(Catalog { columns: columns.collect(), can_copy, unique_keys: None, row_bytes_max: ROW_BYTES_MAX })
}

fn mysql(link: &mut Link, table: &TableName) -> Result<Catalog, Fault> {
    let mut ask = |select: &str, prefix: &str, rest: &str| {
        let schema = if table.schema.is_some() { "?" } else { "DATABASE()" };
        let sql = format!("SELECT {select} WHERE {prefix}_schema = {schema} AND {prefix}_{rest}");
        link.fetch(&sql, table.schema.iter().chain([&table.name]).map(|name| name.as_str().into()).collect())
    };
    let engines = "engine FROM information_schema.tables JOIN information_schema.engines USING (engine)";
    if let Some([engine]) = ask(engines, "table", "name = ? AND transactions <> 'YES'")?.pop().map(fields) {
        let error = Error::new(format!("the table \"{table}\" is kept by {engine}, which has no transactions"));
        return Err(error.hint("change it with ALTER TABLE ... ENGINE = InnoDB").into());
    }
    let has_triggers = !ask("trigger_name FROM information_schema.triggers", "event_object", "table = ?")?.is_empty();
    let select = "column_name, column_type, data_type, CONCAT(character_maximum_length), CONCAT(numeric_scale), \
        CONCAT(datetime_precision), is_nullable, CONCAT(column_default IS NULL AND extra = '') \
        FROM information_schema.columns";
    let rows = ask(select, "table", "name = ? ORDER BY ordinal_position")?.into_iter().map(fields);
    let columns = rows.map(|[name, declared, base_type, length, scale, digits, is_nullable, lacks_default]| {
        let (scale, digits) = (scale.parse().ok(), digits.parse().unwrap_or(0));
        let holds = match base_type.as_str() {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "bit" => Holds::Integer,
            "decimal" => Holds::Exact { scale },
            "float" | "double" => Holds::Float { is_single: base_type == "float", scale },
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => {
                Holds::Text { characters: length.parse().ok() }
            }
            "date" => Holds::Date,
            "time" => Holds::Time,
            "datetime" | "timestamp" => Holds::Timestamp { digits, is_instant: base_type == "timestamp" },
            _ => Holds::Other,
        };
        let is_required = is_nullable == "NO" && lacks_default == "1" && !has_triggers && base_type != "enum";
        let replaces_null = is_nullable == "NO" && base_type == "timestamp";
        TableColumn { name, declared, base_type, holds, is_required, replaces_null }
    });
    let columns = columns.collect();
    let indexes = "index_name, column_name FROM information_schema.statistics";
    let indexes = ask(indexes, "table", "name = ? AND non_unique = 0 ORDER BY index_name")?;
    let unique_keys = indexes.chunk_by(|a, b| a[0] == b[0]);
    let unique_keys = unique_keys.map(|index| index.iter().map(|row| row[1].clone().unwrap_or_default()).collect());
    // A larger packet costs the connection. The margin is for the packet's own fields.
    let packet = link.fetch("SELECT @@max_allowed_packet", Vec::new())?.pop().map(fields);
    let packet_bytes = packet.and_then(|[bytes]| bytes.parse().ok()).unwrap_or(ROW_BYTES_MAX);
    let row_bytes_max = packet_bytes.min(ROW_BYTES_MAX) / 16 * 15;
    Ok(Catalog { columns, can_copy: false, unique_keys: Some(unique_keys.collect()), row_bytes_max })
}

fn sqlite(link: &mut Link, table: &TableName) -> Result<Catalog, Fault> {
    let sql = "SELECT name, type, `notnull` AND dflt_value IS NULL AND NOT (pk AND type = 'INTEGER' COLLATE NOCASE)
            AND NOT EXISTS (SELECT 1 FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE)
        FROM pragma_table_info(?1, ?2)";
    let rows = link.fetch(sql, vec![table.name.as_str().into(), table.schema.as_deref().unwrap_or("main").into()])?;
    let columns = rows.into_iter().map(fields).map(|[name, declared, is_required]| {
        let base_type = declared.to_ascii_uppercase();
        let has = |words: &[&str]| words.iter().any(|word| base_type.contains(word));
        // The rules of affinity, in SQLite's order.
        let holds = match () {
            () if has(&["INT"]) => Holds::Integer,
            () if has(&["CHAR", "CLOB", "TEXT"]) => Holds::Text { characters: None },
            () if has(&["BLOB"]) || declared.is_empty() => Holds::Anything,
            () if has(&["REAL", "FLOA", "DOUB"]) => Holds::Float { is_single: false, scale: None },
            () => Holds::Numeric,
        };
        TableColumn { name, declared, base_type, holds, is_required: is_required == "1", replaces_null: false }
    });
    Ok(Catalog { columns: columns.collect(), can_copy: false, unique_keys: None, row_bytes_max: ROW_BYTES_MAX })
}
