//! SET and GET.

use downpour_cql_syntax::ast::{self, Component};
use downpour_cql_syntax::{Diagnostic, Span};
use downpour_formats::{Properties, Zone, nearest};

use super::{Result, fail};

const TIME_ZONE: &str = "streaming.operator.timezone";
pub const DEFAULT_SERDE: &str = "streaming.serde.default";

const WORKERS: &str = "streaming.storm.worker.number";

pub const EMPTY_WINDOWS: &str = "emptyWindows";
pub const ADVANCE_WHEN_IDLE: &str = "advanceWhenIdle";

const DEFAULTS: &[(&str, &str)] = &[
    (TIME_ZONE, "UTC"),
    (DEFAULT_SERDE, "SimpleSerDe"),
    (EMPTY_WINDOWS, "false"),
    (ADVANCE_WHEN_IDLE, "false"),
    ("streaming.common.parallel.number", "1"),
    (WORKERS, "1"),
    ("streaming.storm.submit.islocal", "false"),
    ("streaming.localtask.alivetime.ms", "5000"),
];

#[derive(Default)]
pub struct Settings(Vec<(String, ast::Text)>);

fn long_name(key: &str) -> &str {
    if key.eq_ignore_ascii_case("timezone") { TIME_ZONE } else { key }
}

impl Settings {
    pub fn set(&mut self, property: &ast::Property) -> Result<()> {
        let value = self.expanded(&property.value)?;
        if long_name(&property.key.text).eq_ignore_ascii_case(TIME_ZONE) {
            Zone::parse(&value.value).map_err(|why| Diagnostic::new(value.span, why))?;
        }
        self.0.push((long_name(&property.key.text).into(), value));
        Ok(())
    }

    /// A setting, or its default.
    pub fn get(&self, key: &str, span: Span) -> Result<ast::Text> {
        let is_it = |name: &str| name.eq_ignore_ascii_case(long_name(key));
        let default = || DEFAULTS.iter().find(|(name, _)| is_it(name)).map(|(_, value)| text(value, span));
        self.0.iter().rfind(|(name, _)| is_it(name)).map(|(_, value)| value.clone()).or_else(default).ok_or_else(|| {
            let known = self.0.iter().map(|(name, _)| name.as_str()).chain(DEFAULTS.iter().map(|(name, _)| *name));
            Diagnostic::new(span, format!("there is no setting \"{key}\""))
                .hint("SET it first")
                .suggest(nearest(key, known))
        })
    }

    /// The text with its `${conf:name}` and `${system:name}` replaced.
    pub fn expanded(&self, original: &ast::Text) -> Result<ast::Text> {
        let (mut result, span) = (original.clone(), original.span);
        // Only what the script itself says is looked at: a variable's value stays text.
        for reference in original.written.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)) {
            let replacement = match reference.split_once(':') {
                Some(("conf", name)) => self.get(name, span)?,
                Some(("system", "user.timezone")) => self.get(TIME_ZONE, span)?,
                Some(("system", name)) => text(&system_property(name, span)?, span),
                _ => continue,
            };
            let reference = format!("${{{reference}}}");
            result.value = result.value.replacen(&reference, &replacement.value, 1);
            result.written = result.written.replacen(&reference, &replacement.written, 1);
            if result.value.len().max(result.written.len()) > 1 << 20 {
                return fail(span, "this setting would be longer than 1 MiB", "shorten what it refers to");
            }
        }
        Ok(result)
    }

    /// A setting that is true or false.
    pub fn flag(&self, key: &str) -> Result<bool> {
        let text = self.get(key, Span::default())?;
        text.value
            .to_lowercase()
            .parse()
            .map_err(|_| Diagnostic::new(text.span, format!("{key} must be \"true\" or \"false\"")))
    }

    pub fn workers(&self) -> Result<usize> {
        let text = self.get(WORKERS, Span::default())?;
        let count = text.value.trim().parse().ok().filter(|count| *count > 0);
        count.ok_or_else(|| Diagnostic::new(text.span, format!("{WORKERS} must be a number from 1 up")))
    }

    pub fn zone(&self) -> Zone {
        let name = self.get(TIME_ZONE, Span::default()).expect("the zone has a default");
        Zone::parse(&name.value).expect("the zone was checked when it was set")
    }

    /// A component's properties, over those that SET has given, over `defaults`.
    pub fn properties(&self, component: &Component, defaults: &[(&str, &str)]) -> Properties {
        let own = component.properties.iter().map(|property| (property.key.text.clone(), property.value.value.clone()));
        let set = self.0.iter().map(|(key, value)| (key.clone(), value.value.clone()));
        Properties::new(
            &component.class.written,
            own.collect(),
            defaults.iter().map(|&(key, value)| (key.into(), value.into())).chain(set).collect(),
        )
    }
}

pub fn text(value: &str, span: Span) -> ast::Text {
    ast::Text { value: value.into(), written: value.into(), span }
}

fn system_property(name: &str, span: Span) -> Result<String> {
    let path = match name {
        "java.io.tmpdir" => Some(std::env::temp_dir()),
        "user.dir" => std::env::current_dir().ok(),
        "user.home" => std::env::home_dir(),
        "file.separator" => Some(std::path::MAIN_SEPARATOR_STR.into()),
        _ => None,
    };
    match path {
        Some(path) => Ok(path.display().to_string()),
        None => fail(span, format!("there is no system property \"{name}\""), "read the environment with ${env:NAME}"),
    }
}
