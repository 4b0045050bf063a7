use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// What an agent's skills may do without asking. Each level allows more than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Permissions {
    /// Only read-only skills run. The rest are denied.
    ReadOnly,
    /// Registered skills and the confined built-ins run. Those that are marked `approval`, MCP
    /// tools, unconfined code and changes to guarded files ask.
    #[default]
    Workspace,
    /// Everything runs. A person is asked only where middleware demands it.
    Full,
}

impl FromStr for Permissions {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = |_| {
            Error::config(format!("the permissions are read-only, workspace or full, not `{text}`"))
        };
        serde_json::from_value(text.into()).map_err(wrong)
    }
}
