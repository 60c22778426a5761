//! Builds a connector together with its SerDe, for the APIs that have both by name.

use std::sync::Arc;

use downpour_formats::{Column, Format, Properties, PropertyError, Zone};

use crate::{Console, Input, Output, OutputSpec};

/// A source or a sink as a program has declared it.
#[derive(Clone, Copy)]
pub struct Assembly<'a> {
    /// Such as `KafkaInput`.
    pub class: &'a str,
    /// The connector's own.
    pub properties: &'a [(String, String)],
    /// All of the stream's.
    pub columns: &'a [Column],
}

type Made = Result<Arc<dyn Format>, PropertyError>;

impl Assembly<'_> {
    fn properties(&self) -> Properties {
        Properties::new(self.class, self.properties.to_vec(), Vec::new())
    }

    /// The source, and the format that gives all columns. `serde` is called with those that the source does not fill.
    pub fn input(&self, serde: impl FnOnce(&[Column]) -> Made) -> Result<(Input, Arc<dyn Format>), PropertyError> {
        let mut properties = self.properties();
        let envelope = crate::envelope_columns(self.class, &mut properties, self.columns)?;
        let serde = serde(&envelope.others(self.columns))?;
        crate::check_format(self.class, &*serde)?;
        let format = envelope.around(serde);
        Ok((crate::source(self.class, properties, &format, self.columns)?, format))
    }

    /// The sink of `stream`. `serde` is called with the columns that are left to it. If the user has named that SerDe,
    /// a sink that has no use for it is refused.
    pub fn output(
        &self,
        stream: &str,
        (zone, console): (&Zone, &Console),
        is_serde_named: bool,
        serde: impl FnOnce(&[Column]) -> Made,
    ) -> Result<Output, PropertyError> {
        let (Self { class, columns, .. }, mut properties) = (*self, self.properties());
        let format = &serde(&crate::serde_columns(class, &mut properties, columns)?)?;
        let output = crate::output(class, &OutputSpec { stream, columns, format, zone, console }, properties)?;
        if is_serde_named && !output.uses_serde {
            return Err(PropertyError::new(format!("{class} writes columns, so it takes no SerDe")));
        }
        Ok(output)
    }
}
