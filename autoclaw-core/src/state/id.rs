use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Code, Error, Result},
    message::Blob,
};

/// What joins the id of a session to the name of its child.
pub(crate) const DELEGATED: &str = "~for-";
const MAX_NAME_BYTES: usize = 256;

macro_rules! name {
    ($(#[$doc:meta])+ $name:ident) => {
        $(#[$doc])+
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl From<&$name> for $name {
            fn from(name: &$name) -> Self {
                name.clone()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

name! {
    /// The customer or user that a session belongs to. The application authenticates it.
    Tenant
}

name! {
    /// Names a session within its tenant.
    SessionId
}

impl Default for Tenant {
    fn default() -> Self {
        "default".into()
    }
}

impl SessionId {
    /// A new id of 128 random bits.
    pub fn random() -> Self {
        let half = || getrandom::u64().unwrap_or_else(|_| fastrand::u64(..));
        format!("{:016x}{:016x}", half(), half()).into()
    }

    /// The id of this session's child `name`. Only the log says whether a session is a child.
    ///
    /// Where the id would be too long, a hash stands for the parent, or for the name.
    pub(crate) fn child(&self, name: &str) -> Self {
        let ids = self.stems().map(|stem| format!("{stem}{name}"));
        match ids.into_iter().find(|id| check_name("session id", id).is_ok()) {
            Some(id) => id.into(),
            None => self.child(Blob::new(name.to_owned()).id().as_str()),
        }
    }

    /// Whether [`child`](Self::child) could have given it.
    pub(crate) fn may_be_a_child(&self) -> bool {
        self.as_str().contains(DELEGATED)
    }

    /// The name under which [`child`](Self::child) gives the id `child`.
    pub(crate) fn name_of<'a>(&self, child: &'a Self) -> Option<&'a str> {
        self.stems().iter().find_map(|stem| child.as_str().strip_prefix(stem))
    }

    /// How the ids of its children start.
    fn stems(&self) -> [String; 2] {
        let hash = Blob::new(self.to_string());
        [format!("{self}{DELEGATED}"), format!("{DELEGATED}{}{DELEGATED}", hash.id())]
    }
}

/// Names a session in a store.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionKey {
    /// Whose session it is.
    pub tenant: Tenant,
    /// Which of theirs.
    pub id: SessionId,
}

/// Refuses a name that some store could not index, or that would garble a listing.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(Error::new(
            Code::InvalidInput,
            format!("a {what} must have 1 to 256 bytes, and no control characters"),
        ));
    }
    Ok(())
}

impl SessionKey {
    pub(crate) fn checked(&self) -> Result<Self> {
        check_name("tenant", self.tenant.as_str())
            .and(check_name("session id", self.id.as_str()))
            .map(|()| self.clone())
    }

    /// The key of session `id` of `tenant`.
    pub fn new(tenant: impl Into<Tenant>, id: impl Into<SessionId>) -> Self {
        Self { tenant: tenant.into(), id: id.into() }
    }
}
