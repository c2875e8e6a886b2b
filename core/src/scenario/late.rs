//! Values that may be known only while the scenario runs.

use std::borrow::Cow;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{Deserialize, DeserializeOwned, Deserializer};

use super::Vars;
use crate::diagnostic::InputError;
use crate::yaml::{self, Node};

/// A `T` that may use `${namespace}`, a captured variable or the like. No stand-in is ever read in its place.
#[derive(Clone, Debug)]
pub enum Late<T> {
    Known(Arc<T>),
    /// What it will be read from.
    Later(Node),
}

impl<T: DeserializeOwned> Late<T> {
    /// The value, given the variables of a running cell.
    pub fn get(&self, vars: &Vars) -> Result<Arc<T>, InputError> {
        match self {
            Self::Known(value) => Ok(value.clone()),
            Self::Later(node) => vars.complete(node)?.read().map(Arc::new),
        }
    }

    /// The value, or none if these variables are not enough.
    pub(super) fn get_if_known(&self, vars: &Vars) -> Result<Option<Arc<T>>, InputError> {
        match self {
            Self::Later(node) if vars.complete(node)?.has_later() => Ok(None),
            _ => self.get(vars).map(Some),
        }
    }
}

impl<T> Late<T> {
    pub(super) fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Later(_) => None,
        }
    }
}

impl Late<Node> {
    /// The tree as far as it is known.
    pub(super) fn so_far(&self) -> &Node {
        match self {
            Self::Known(node) => node,
            Self::Later(node) => node,
        }
    }
}

impl<T: Default> Default for Late<T> {
    fn default() -> Self {
        Self::Known(Arc::default())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Late<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        yaml::read_unless_later(from)
    }
}

impl<T: JsonSchema> JsonSchema for Late<T> {
    fn inline_schema() -> bool {
        T::inline_schema()
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        T::schema_id()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}
