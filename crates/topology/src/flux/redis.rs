//! storm-redis's store bolt, as RedisOutput. Its mapper is always the user's Java, so a class of ours describes one.

use downpour_engine::Result;
use downpour_formats::Type;

use super::Object;
use crate::connect::Connector;

pub fn bolt(object: &Object, warnings: &mut Vec<String>) -> Result<Connector> {
    let pool = object.arguments().object(0)?.among(&["redis.common.config.JedisPoolConfig"])?;
    let arguments = pool.arguments();
    let (host, port): (Option<String>, Option<u16>) = (arguments.get(0)?, arguments.get(1)?);
    let (timeout, password, database): (Option<u64>, Option<String>, Option<u32>) =
        (arguments.get(2)?, arguments.get(3)?, arguments.get(4)?);
    warnings.extend(timeout.map(|_| arguments.wrong(2, "has no effect here").message));
    let host = host.unwrap_or_else(|| "localhost".into());
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let url = format!("redis://{host}:{}/{}", port.unwrap_or(6379), database.unwrap_or(0));
    let mut connector = Connector::new("RedisOutput").property("url", url).property("guarantee", "atLeastOnce");
    if let Some(password) = password.filter(|password| !password.is_empty()) {
        connector = connector.property("password", password);
    }

    let mapper = object.arguments().object(1)?.among(&["downpour.RedisStoreMapper"])?.arguments();
    let (kind, key, value): (String, String, String) = (mapper.get(0)?, mapper.get(1)?, mapper.get(2)?);
    let collection = || mapper.get::<String>(3).map(|name| name.replace('{', "{{").replace('}', "}}"));
    let (connector, ty) = match &*kind {
        "STRING" => {
            (connector.property("type", "string").property("key", &key).property("value", &value), Type::String)
        }
        "HASH" => {
            let hash = connector.property("type", "hash").property("keyTemplate", collection()?);
            (hash.property("field", &key).property("value", &value), Type::String)
        }
        "SORTED_SET" => {
            let set = connector.property("type", "sortedSet").property("keyTemplate", collection()?);
            (set.property("member", &key).property("score", &value), Type::Double)
        }
        _ => return Err(mapper.wrong(0, "must be STRING, HASH or SORTED_SET")),
    };
    Ok(connector.field(key, Type::String).field(value, ty))
}
