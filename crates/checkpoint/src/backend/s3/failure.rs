//! Why a request failed, in words that hold no credentials.
//!
//! S3 answers a bad signature with the key's id and the whole request, session token and all. So nothing of a refusal's
//! body is kept but its code, and the client's own errors, which quote the body, go no further than here.

use std::error::Error as StdError;
use std::iter::successors;

use ebbdb_base::{Error, ErrorKind};
use object_store::RetryError;
use reqwest::StatusCode;

pub(super) enum Failure {
    /// There is no such object.
    Missing,
    /// The range starts after the object's end.
    BeyondTheEnd,
    /// A write's condition did not hold.
    Conflict,
    Other(ErrorKind, String),
}

impl Failure {
    pub(super) fn other(why: impl Into<String>) -> Self {
        Self::Other(ErrorKind::Io, why.into())
    }

    pub(super) fn of(error: &object_store::Error) -> Self {
        let causes = || successors(Some(error as &(dyn StdError + 'static)), |&cause| cause.source());
        let request = causes().find_map(|cause| cause.downcast_ref::<RetryError>());
        match request.and_then(|request| Some((request.status()?, request.body().unwrap_or_default()))) {
            Some((status, body)) => Self::refusal(status, code_in(body)),
            None => Self::other(causes().last().map(ToString::to_string).unwrap_or_default()),
        }
    }

    fn refusal(status: StatusCode, code: Option<&str>) -> Self {
        let advice = match (status, code) {
            (_, Some("NoSuchBucket")) => return Self::Other(ErrorKind::NotFound, "there is no such bucket".to_owned()),
            (StatusCode::NOT_FOUND, None | Some("NoSuchKey")) => return Self::Missing,
            (StatusCode::RANGE_NOT_SATISFIABLE, _) => return Self::BeyondTheEnd,
            (StatusCode::PRECONDITION_FAILED | StatusCode::NOT_MODIFIED, _) => return Self::Conflict,
            (_, Some("RequestTimeTooSkewed")) => "; check this machine's clock",
            (StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED, _) => "; check the keys, and what they may do",
            _ if status.is_redirection() || code == Some("AuthorizationHeaderMalformed") => "; check the region",
            _ => "",
        };
        let kind = if status == StatusCode::NOT_IMPLEMENTED { ErrorKind::Unsupported } else { ErrorKind::Io };
        let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
        Self::Other(kind, format!("the server answered {status}{code}{advice}"))
    }

    /// Says what was tried, as in "cannot `action`".
    pub(super) fn trying(&self, action: &str) -> Error {
        let (kind, why) = match self {
            Self::Missing => (ErrorKind::Io, "the server found nothing there"),
            Self::BeyondTheEnd => (ErrorKind::Io, "the server refused the range"),
            Self::Conflict => (ErrorKind::Io, "the server refused a condition"),
            Self::Other(kind, why) => (*kind, why.as_str()),
        };
        Error::new(kind, format!("cannot {action}: {why}"))
    }
}

fn code_in(body: &str) -> Option<&str> {
    let (code, _) = body.split_once("<Code>")?.1.split_once("</Code>")?;
    (code.len() <= 64 && code.chars().all(|letter| letter.is_ascii_alphanumeric())).then_some(code)
}
