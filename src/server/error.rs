//! Why the service cannot run.

/// One line for the operator.
#[derive(Debug)]
pub struct StartError(pub String);

impl<E: std::error::Error> From<E> for StartError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}
