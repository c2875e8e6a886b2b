//! A scenario's `allowRestarts`.

use serde::Deserialize;

use super::Target;
use crate::diagnostic::InputError;
use crate::yaml::Node;

/// Whose containers may exit.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Node")]
pub enum AllowRestarts {
    #[default]
    Nobody,
    Of(Vec<Target>),
    Everybody,
}

impl TryFrom<Node> for AllowRestarts {
    type Error = String;

    fn try_from(node: Node) -> Result<Self, String> {
        if let Ok(is_allowed) = node.read::<bool>() {
            return Ok(if is_allowed { Self::Everybody } else { Self::Nobody });
        }
        let targets: Vec<Target> = node.read().map_err(InputError::without_place)?;
        match targets.iter().find(|target| target.name.is_empty()) {
            Some(target) => Err(format!("`{}` names no object; write one such as deployment/web", target.kind)),
            None => Ok(Self::Of(targets)),
        }
    }
}
