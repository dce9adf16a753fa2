use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rackboot_contract::api::Failure;
use rackboot_contract::edit::Problem;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("nothing was changed")]
    Refused(Vec<Problem>),
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    NotFound(String),
    /// The request is fine, but not as things stand.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    /// The disk is full, failing or damaged.
    #[error("{0}")]
    Storage(String),
    /// Something that the server depends on cannot be reached.
    #[error("{0}")]
    Unavailable(String),
    /// With a word by which programs know it.
    #[error("{2}")]
    Coded(StatusCode, &'static str, String),
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut failure = Failure { error: self.to_string(), code: None, problems: Vec::new() };
        let status = match self {
            Self::Refused(problems) => {
                failure.problems = problems;
                StatusCode::UNPROCESSABLE_ENTITY
            }
            Self::BadRequest(_) => StatusCode::BAD_REQUEST,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Storage(_) => StatusCode::INSUFFICIENT_STORAGE,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Coded(status, code, _) => {
                failure.code = Some(code.into());
                status
            }
        };
        (status, Json(failure)).into_response()
    }
}
