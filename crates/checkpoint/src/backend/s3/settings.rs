//! Where an S3 service is, and how to sign in to it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use ebbdb_base::{Error, Result};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{BackoffConfig, RetryConfig};
use reqwest::Url;

use super::signing::RustCrypto;
use super::transport::{Transport, Trust};

/// The variables that go to `object_store` as they are.
const PASSED_ON: [&str; 6] = [
    "AWS_VIRTUAL_HOSTED_STYLE_REQUEST",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_REQUEST_PAYER",
    "AWS_SERVER_SIDE_ENCRYPTION",
    "AWS_SSE_KMS_KEY_ID",
    "AWS_SSE_BUCKET_KEY_ENABLED",
];
const BACKOFF_MAX: Duration = Duration::from_secs(5);

/// How to reach an S3 service, for [`CheckpointStore::in_s3`](crate::CheckpointStore::in_s3).
///
/// Keys must be given, here or in the environment. No metadata service is ever asked for them.
///
/// ```
/// # use ebbdb_checkpoint::{CheckpointStore, S3Settings};
/// let settings = S3Settings::default().endpoint("http://127.0.0.1:8333").region("eu-west-1").keys("id", "secret");
/// let store = CheckpointStore::in_s3("s3://state/jobs/carts", &settings)?;
/// # Ok::<(), ebbdb_base::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct S3Settings {
    pub(super) endpoint: Option<String>,
    region: Option<String>,
    keys: Option<(String, String)>,
    session_token: Option<String>,
    ca_bundle: Option<PathBuf>,
    timeout: Duration,
    retries: usize,
    passed_on: Vec<(&'static str, String)>,
}

impl Default for S3Settings {
    fn default() -> Self {
        Self {
            endpoint: None,
            region: None,
            keys: None,
            session_token: None,
            ca_bundle: None,
            timeout: Duration::from_secs(60),
            retries: 8,
            passed_on: Vec::new(),
        }
    }
}

impl S3Settings {
    /// What the usual `AWS_` variables say. `docs/checkpoints.md` lists them.
    pub fn from_env() -> Self {
        let get = |name| Some(env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty());
        Self {
            endpoint: ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"].into_iter().find_map(get),
            region: ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(get),
            keys: get("AWS_ACCESS_KEY_ID").zip(get("AWS_SECRET_ACCESS_KEY")),
            session_token: get("AWS_SESSION_TOKEN"),
            ca_bundle: get("AWS_CA_BUNDLE").map(PathBuf::from),
            passed_on: PASSED_ON.into_iter().filter_map(|name| Some((name, get(name)?))).collect(),
            ..Self::default()
        }
    }

    /// The `https://` or `http://` address of a service other than Amazon's.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { endpoint: Some(url.into()), ..self }
    }

    /// The bucket's region: `us-east-1` by default.
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: Some(region.into()), ..self }
    }

    /// The keys that sign each request.
    pub fn keys(self, access_key_id: impl Into<String>, secret_access_key: impl Into<String>) -> Self {
        Self { keys: Some((access_key_id.into(), secret_access_key.into())), ..self }
    }

    /// The token that goes with temporary keys.
    pub fn session_token(self, token: impl Into<String>) -> Self {
        Self { session_token: Some(token.into()), ..self }
    }

    /// A PEM file of the certificates to trust, in place of the system's.
    pub fn ca_bundle(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_bundle: Some(path.into()), ..self }
    }

    /// How long sending up to 8 MiB may take, and how long a response may stall: a minute by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How often a failed request is tried again: 8 times by default. None is, once it is three time-outs old.
    pub fn retries(self, retries: usize) -> Self {
        Self { retries, ..self }
    }

    pub(super) fn client(&self, bucket: &str) -> Result<AmazonS3> {
        let keyless = "S3 needs keys: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give them in S3Settings";
        let (id, secret) = self.keys.as_ref().ok_or_else(|| Error::invalid(keyless))?;
        let endpoint = self.endpoint.as_deref().map(parse_endpoint).transpose()?;
        let trust = match (&endpoint, &self.ca_bundle) {
            (Some(url), _) if url.scheme() == "http" => Trust::Nobody,
            (_, Some(path)) => Trust::Bundle(path),
            (_, None) => Trust::System,
        };
        let retry = RetryConfig {
            backoff: BackoffConfig { max_backoff: BACKOFF_MAX, ..BackoffConfig::default() },
            max_retries: self.retries,
            retry_timeout: self.timeout.saturating_mul(3),
        };
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_access_key_id(printable("access key id", id)?)
            .with_secret_access_key(secret)
            .with_retry(retry)
            .with_disable_bulk_delete(true)
            .with_crypto_provider(Arc::new(RustCrypto))
            .with_http_connector(Transport::new(trust, self.timeout)?);
        if let Some(endpoint) = endpoint {
            builder = builder.with_endpoint(endpoint.as_str().trim_end_matches('/'));
        }
        if let Some(region) = &self.region {
            // It becomes a part of Amazon's host name.
            if !region.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter)) {
                return Err(Error::invalid("S3's region may have only letters, digits, `-` and `_`"));
            }
            builder = builder.with_region(region);
        }
        if let Some(token) = &self.session_token {
            builder = builder.with_token(printable("session token", token)?);
        }
        let bad = |cause| Error::invalid(format!("the AWS settings are not valid: {cause}"));
        for (name, value) in &self.passed_on {
            builder = builder.with_config(name.to_ascii_lowercase().parse().map_err(bad)?, value);
        }
        builder.build().map_err(bad)
    }
}

/// A bad one is not repeated in the error, because it may hold a password.
fn parse_endpoint(text: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        let has_extras = !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some();
        matches!(url.scheme(), "http" | "https") && !has_extras
    };
    let bad = || Error::invalid("S3's endpoint must be https://host:port or http://host:port, with no keys in it");
    Url::parse(text).ok().filter(is_plain).ok_or_else(bad)
}

fn printable<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    let is_printable = !text.is_empty() && text.chars().all(|letter| letter.is_ascii_graphic());
    let bad = || Error::invalid(format!("S3's {what} is empty, or has a space or a character that is not ASCII"));
    is_printable.then_some(text).ok_or_else(bad)
}

impl fmt::Debug for S3Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoint = self.endpoint.as_deref().map(|text| if parse_endpoint(text).is_ok() { text } else { "invalid" });
        f.debug_struct("S3Settings")
            .field("endpoint", &endpoint)
            .field("region", &self.region)
            .field("has_keys", &self.keys.is_some())
            .finish_non_exhaustive()
    }
}
