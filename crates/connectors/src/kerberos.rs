//! What the connectors that log in with Kerberos share.

use downpour_formats::{Properties, PropertyError};
use downpour_kerberos::Identity;

use crate::outage::Failure;

/// Reads `kerberos`, `principal` and `keytab`. Either of the last two implies the first.
pub(crate) fn identity(properties: &mut Properties) -> Result<Option<Identity>, PropertyError> {
    let identity =
        Identity { principal: properties.text("principal"), keytab: properties.text("keytab").map(Into::into) };
    let is_named = identity != Identity::default();
    match properties.boolean("kerberos")? {
        Some(false) if is_named => Err(properties.invalid("kerberos", "leaves no use for a principal or a keytab")),
        is_on => Ok(is_on.unwrap_or(is_named).then_some(identity)),
    }
}

impl From<downpour_kerberos::Failure> for Failure {
    fn from(failure: downpour_kerberos::Failure) -> Self {
        if failure.is_passing() { Self::Passing(failure.error.message) } else { Self::Lasting(failure.error) }
    }
}
