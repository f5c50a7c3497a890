//! How a request ended, in the few words that metrics, spans and logs share.

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    Invalid,
    Denied,
    Conflict,
    Cancelled,
    Deadline,
    TooLarge,
    Overloaded,
    Unavailable,
    DataLoss,
    Internal,
}

impl Outcome {
    /// In the order of the variants.
    pub(super) const NAMES: [&str; 11] = [
        "ok",
        "invalid",
        "denied",
        "conflict",
        "cancelled",
        "deadline",
        "too_large",
        "overloaded",
        "unavailable",
        "data_loss",
        "internal",
    ];

    pub fn of(failure: Option<&Error>) -> Self {
        match failure {
            None => Self::Ok,
            Some(Error::Invalid(_) | Error::NotFound(_)) => Self::Invalid,
            Some(Error::Unauthenticated(_) | Error::Forbidden(_)) => Self::Denied,
            Some(Error::Conflict(_)) => Self::Conflict,
            Some(Error::Cancelled) => Self::Cancelled,
            Some(Error::Deadline) => Self::Deadline,
            Some(Error::TooLarge(_)) => Self::TooLarge,
            Some(Error::Overloaded(_)) => Self::Overloaded,
            Some(Error::Unavailable(_)) => Self::Unavailable,
            Some(Error::DataLoss(_)) => Self::DataLoss,
            Some(Error::Internal(_)) => Self::Internal,
        }
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Whether it is for the operator to look into, as opposed to the caller.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Unavailable | Self::DataLoss | Self::Internal)
    }
}

/// The message, if it is of a kind that names only servers and files. Others can quote a value.
pub fn message_without_values(error: &Error) -> Option<String> {
    matches!(error, Error::Overloaded(_) | Error::Unavailable(_) | Error::DataLoss(_))
        .then(|| error.to_string())
}
