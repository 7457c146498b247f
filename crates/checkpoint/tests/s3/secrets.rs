//! Credentials stay out of errors, logs and debug output, and go to no other server.

use std::fmt::{Debug, Write};

use ebbdb_base::{Error, ErrorKind};
use ebbdb_checkpoint::{CheckpointStore, S3Settings};
use parking_lot::Mutex;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::assert_fails;
use crate::server::{Answer, KEY_ID, SECRET, Server, TOKEN, response, store_with, success};

/// All that any crate logs, at any level.
static LOG: Mutex<String> = Mutex::new(String::new());

struct Recorder;

fn log(item: &impl Debug) {
    writeln!(LOG.lock(), "{item:?}").unwrap();
}

impl Subscriber for Recorder {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        log(span);
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, values: &Record<'_>) {
        log(values);
    }

    fn event(&self, event: &Event<'_>) {
        log(event);
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[track_caller]
fn assert_discreet(shown: impl Debug) {
    let text = format!("{shown:?}");
    assert!(![KEY_ID, SECRET, TOKEN].iter().any(|secret| text.contains(secret)), "{text}");
}

#[test]
fn a_server_that_quotes_the_request_gets_no_credential_into_an_error_or_the_log() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
    for status in [400, 403, 503] {
        let server = Server::start(move |request| {
            assert!(request.headers["authorization"].contains(KEY_ID));
            assert_eq!(request.headers["x-amz-security-token"], TOKEN);
            if request.line.contains("?uploads") {
                return success("<Result><UploadId>7</UploadId></Result>");
            }
            let body = format!("<Error><Code>SignatureDoesNotMatch</Code><Message>{request:?}</Message></Error>");
            Answer::Closing(response(status, "", body.as_bytes()))
        });
        let store = store_with(&server.settings().retries(1));
        let backend = store.backend();
        let write = |len| {
            let mut upload = backend.create("name")?;
            upload.write(&vec![0; len])?;
            upload.finish()
        };
        let errors: [Error; 8] = [
            backend.read_head().unwrap_err(),
            backend.swap_head(None, b"head").unwrap_err(),
            backend.list().unwrap_err(),
            backend.read("name", 0..1, &mut |_| Ok(())).unwrap_err(),
            backend.copy_from(backend, "from", "to").unwrap_err(),
            backend.remove("name").unwrap_err(),
            write(1).unwrap_err(),
            write(9 << 20).unwrap_err(),
        ];
        assert!(errors.iter().all(|error| error.to_string().contains("SignatureDoesNotMatch")), "{errors:?}");
        assert_discreet((errors, &store, server.settings()));
    }
    let log = LOG.lock().clone();
    assert!(log.contains("backing off") && log.contains("cannot abort the upload"), "the log was not recorded");
    assert_discreet(log);
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Server::start(|_| success(""));
    let location = format!("Location: {}/\r\n", elsewhere.endpoint);
    let server = Server::start(move |_| Answer::Closing(response(307, &location, b"")));
    assert_fails(server.store().list(), ErrorKind::Io, "check the region");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn bad_settings_and_addresses_are_refused_without_being_repeated() {
    let server = Server::start(|_| success(""));
    let check = |address: &str, settings: S3Settings, words| {
        let opened = CheckpointStore::in_s3(address, &settings);
        assert_discreet((&opened, settings));
        assert_fails(opened, ErrorKind::InvalidInput, words);
    };
    for (address, words) in [
        (format!("s3://{KEY_ID}:{SECRET}@bucket/job"), "belong in the settings"),
        (format!("s3://bucket/job?token={TOKEN}"), "belong in the settings"),
        ("s3:///job".to_owned(), "bucket's name"),
        ("s3://../job".to_owned(), "bucket's name"),
        ("s3://bucket/job/../other".to_owned(), "the prefix"),
        ("bucket/job".to_owned(), "starts with"),
    ] {
        check(&address, server.settings(), words);
    }
    let with_keys = server.endpoint.replace("://", &format!("://{KEY_ID}:{TOKEN}@"));
    let secure = server.endpoint.replace("http:", "https:");
    for (settings, words) in [
        (S3Settings::default().endpoint(&server.endpoint), "AWS_ACCESS_KEY_ID"),
        (server.settings().endpoint(with_keys), "endpoint"),
        (server.settings().endpoint(server.endpoint.replace("http://", "")), "endpoint"),
        (server.settings().keys(format!("{KEY_ID}\n"), SECRET), "access key id"),
        (server.settings().session_token(format!("{TOKEN}\n")), "session token"),
        (server.settings().region("eu west"), "region"),
        (server.settings().endpoint(&secure).ca_bundle("absent.pem"), "absent.pem"),
        (server.settings().endpoint(&secure).ca_bundle("Cargo.toml"), "no certificate"),
    ] {
        check("s3://bucket/job", settings, words);
    }
    assert!(server.requests().is_empty());
}
