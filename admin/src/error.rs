use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rackboot_contract::api::Failure;
use rackboot_contract::edit::Problem;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("nothing was changed")]
    Refused(Vec<Problem>),
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    TooLarge(String),
    /// The disk is full, failing or damaged.
    #[error("{0}")]
    Storage(String),
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let error = self.to_string();
        let (status, problems) = match self {
            Self::Refused(problems) => (StatusCode::UNPROCESSABLE_ENTITY, problems),
            Self::BadRequest(_) => (StatusCode::BAD_REQUEST, Vec::new()),
            Self::NotFound(_) => (StatusCode::NOT_FOUND, Vec::new()),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, Vec::new()),
            Self::Storage(_) => (StatusCode::INSUFFICIENT_STORAGE, Vec::new()),
        };
        (status, Json(Failure { error, problems })).into_response()
    }
}
