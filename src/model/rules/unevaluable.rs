//! Why a rule has no result. The crate's own errors quote values, and so are never shown.

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unevaluable {
    #[error("it reads a value that the call lacks")]
    Missing,
    #[error("a value is not of the type or within the range that it needs")]
    Unsuitable,
    #[error("the call is too large for it")]
    TooCostly,
}
