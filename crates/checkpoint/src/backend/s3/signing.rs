//! The hashes that sign a request, from RustCrypto.

use hmac::{Hmac, KeyInit, Mac};
use object_store::client::{CryptoProvider, DigestAlgorithm, DigestContext, HmacContext, Signer, SigningAlgorithm};
use object_store::{Error, Result};
use sha2::{Digest, Sha256};

#[derive(Debug)]
pub(super) struct RustCrypto;

struct Hashing<State> {
    state: State,
    output: [u8; 32],
}

fn unsupported() -> Error {
    Error::NotSupported { source: "requests are signed only with SHA-256 and its HMAC".into() }
}

impl CryptoProvider for RustCrypto {
    fn digest(&self, algorithm: DigestAlgorithm) -> Result<Box<dyn DigestContext>> {
        let state = (algorithm == DigestAlgorithm::Sha256).then(Sha256::new).ok_or_else(unsupported)?;
        Ok(Box::new(Hashing { state, output: [0; 32] }))
    }

    fn hmac(&self, algorithm: DigestAlgorithm, secret: &[u8]) -> Result<Box<dyn HmacContext>> {
        let state = Hmac::<Sha256>::new_from_slice(secret).ok().filter(|_| algorithm == DigestAlgorithm::Sha256);
        Ok(Box::new(Hashing { state: state.ok_or_else(unsupported)?, output: [0; 32] }))
    }

    fn sign(&self, _: SigningAlgorithm, _: &[u8]) -> Result<Box<dyn Signer>> {
        Err(unsupported())
    }
}

impl DigestContext for Hashing<Sha256> {
    fn update(&mut self, bytes: &[u8]) {
        self.state.update(bytes);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        self.output = self.state.clone().finalize().into();
        Ok(&self.output)
    }
}

impl HmacContext for Hashing<Hmac<Sha256>> {
    fn update(&mut self, bytes: &[u8]) {
        self.state.update(bytes);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        self.output = self.state.clone().finalize().into_bytes().into();
        Ok(&self.output)
    }
}
