//! The HTTP client, with TLS that compiles no C and changes nothing for the rest of the process.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Env, Error, Result};
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector};
use reqwest::redirect::Policy;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::transfer::{collecting, read_range};

const CONNECT_TIMEOUT_MAX: Duration = Duration::from_secs(5);

/// Whose certificates to accept.
pub(super) enum Trust<'a> {
    /// The endpoint is plain HTTP.
    Nobody,
    System,
    Bundle(&'a Path),
}

#[derive(Debug)]
pub(super) struct Transport(reqwest::Client);

impl Transport {
    pub(super) fn new(trust: Trust<'_>, timeout: Duration) -> Result<Self> {
        let client = reqwest::Client::builder()
            .user_agent(concat!("ebbdb/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls(trust)?)
            .http1_only()
            // A redirect would take the session token to another host.
            .redirect(Policy::none())
            .connect_timeout(timeout.min(CONNECT_TIMEOUT_MAX))
            .read_timeout(timeout)
            // Another crate may have turned these on, and they would hide an object's length.
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate();
        client.build().map(Self).map_err(unusable)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

fn unusable(cause: impl Display) -> Error {
    Error::unsupported(format!("cannot set up connections to S3: {cause}"))
}

fn tls(trust: Trust<'_>) -> Result<ClientConfig> {
    let lacking = || unusable("this processor needs the application to install a default rustls CryptoProvider");
    let provider = CryptoProvider::get_default().cloned().or_else(graviola).ok_or_else(lacking)?;
    let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.map_err(unusable)?;
    let config = match trust {
        Trust::Nobody => config.with_root_certificates(RootCertStore::empty()),
        Trust::System => config.with_platform_verifier().map_err(unusable)?,
        Trust::Bundle(path) => config.with_root_certificates(read_bundle(path)?),
    };
    Ok(config.with_no_client_auth())
}

fn read_bundle(path: &Path) -> Result<RootCertStore> {
    let (mut pem, mut roots) = (Vec::new(), RootCertStore::empty());
    read_range(&*Env::default().fs, path, None, &mut collecting(&mut pem))
        .map_err(|error| Error::invalid(format!("cannot read the CA bundle: {error}")))?;
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).map_while(Result::ok));
    if roots.is_empty() {
        return Err(Error::invalid("the CA bundle holds no certificate in PEM form").in_file(path));
    }
    Ok(roots)
}

/// Graviola panics on a processor without these instructions.
fn graviola() -> Option<Arc<CryptoProvider>> {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("aes") && has!("pclmulqdq") && has!("bmi1") && has!("bmi2") && has!("adx") && has!("avx2") {
            return Some(Arc::new(rustls_graviola::default_provider()));
        }
    }
    #[cfg(target_arch = "aarch64")]
    {
        use std::arch::is_aarch64_feature_detected as has;
        if has!("neon") && has!("aes") && has!("pmull") && has!("sha2") {
            return Some(Arc::new(rustls_graviola::default_provider()));
        }
    }
    None
}
