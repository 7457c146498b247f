//! Broken connections, refusals and silence.

use std::time::Duration;

use ebbdb_base::{ErrorKind, Result};
use ebbdb_checkpoint::{CheckpointStore, HeadVersion};

use crate::assert_fails;
use crate::server::{Answer, Request, Server, refusal, response, store_with, success};

const MIB: usize = 1 << 20;

fn object(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

fn read(store: &CheckpointStore, start: usize, end: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    store.backend().read("name", start as u64..end as u64, &mut |piece| {
        assert!(piece.len() <= 2 * MIB);
        bytes.extend_from_slice(piece);
        Ok(())
    })?;
    Ok(bytes)
}

/// Takes a multipart upload, but for the requests whose line has `refused` in it.
fn multipart_server(refused: &'static str) -> Server {
    Server::start(move |request| match &request.line {
        line if line.contains(refused) => refusal(400, "InvalidRequest"),
        line if line.contains("?uploads") => success("<Result><UploadId>7</UploadId></Result>"),
        _ => success("<Result><ETag>tag</ETag></Result>"),
    })
}

fn methods(server: &Server) -> Vec<String> {
    server.requests().iter().map(|request| request.line.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn a_read_resumes_after_more_broken_connections_than_one_request_retries() {
    let bytes = object(12 * MIB);
    let served = bytes.clone();
    let server = Server::start(move |request| Answer::Closing(request.part_of(&served, 3 * MIB / 2)));
    assert!(read(&server.store(), 100, 11 * MIB).unwrap() == bytes[100..11 * MIB]);
    let starts: Vec<_> = server.requests().iter().map(|request| request.range().start).collect();
    assert!(starts.len() > 3 && starts[1..].iter().all(|&start| start > 100), "{starts:?}");
}

#[test]
fn a_read_that_gets_nowhere_fails_and_is_not_taken_for_damage() {
    let server = Server::start(|request| Answer::Closing(request.part_of(&object(1000), 0)));
    assert_fails(read(&server.store(), 0, 1000), ErrorKind::Io, "s3://bucket/job/objects/name: cannot read");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn silence_ends_in_an_error() {
    let impatient = |server: &Server| store_with(&server.settings().timeout(Duration::from_millis(50)));
    let mute = Server::start(|_| Answer::Stalling(Vec::new()));
    assert_fails(impatient(&mute).list(), ErrorKind::Io, "cannot read the head");
    assert_fails(impatient(&mute).backend().swap_head(None, b"head"), ErrorKind::Io, "cannot write the head");
    let halting = Server::start(|request| Answer::Stalling(request.part_of(&object(1000), 10)));
    assert_fails(read(&impatient(&halting), 0, 1000), ErrorKind::Io, "cannot read");
}

#[test]
fn a_busy_server_is_asked_again() {
    let server = Server::start(|request| match request.number {
        0 => refusal(503, "SlowDown"),
        1 => Answer::Closing(Vec::new()),
        _ => success(""),
    });
    let store = server.store();
    let mut upload = store.backend().create("name").unwrap();
    upload.write(b"bytes").unwrap();
    upload.finish().unwrap();
    assert_eq!(server.requests().iter().map(|request| request.body_bytes).collect::<Vec<_>>(), [5; 3]);
}

#[test]
fn a_refusal_says_what_to_do() {
    for (status, code, kind, words) in [
        (404, "NoSuchBucket", ErrorKind::NotFound, "no such bucket"),
        (403, "AccessDenied", ErrorKind::Io, "403 Forbidden (AccessDenied); check the keys"),
        (400, "AuthorizationHeaderMalformed", ErrorKind::Io, "check the region"),
        (301, "PermanentRedirect", ErrorKind::Io, "region"),
        (501, "NotImplemented", ErrorKind::Unsupported, "NotImplemented"),
        (500, "InternalError", ErrorKind::Io, "InternalError"),
    ] {
        let store = Server::start(move |_| refusal(status, code)).store();
        assert_fails(store.list(), kind, words);
        assert_fails(read(&store, 0, 1), kind, words);
        assert_fails(store.backend().swap_head(Some(&HeadVersion("tag".to_owned())), b"head"), kind, words);
    }
}

#[test]
fn a_large_object_goes_in_equal_parts_while_it_is_written() {
    let server = multipart_server("nothing");
    let store = server.store();
    let mut upload = store.backend().create("name").unwrap();
    let sizes = || server.requests().into_iter().filter(|request| request.line.starts_with("PUT"));
    let sizes = || sizes().map(|request: Request| request.body_bytes).collect::<Vec<_>>();
    for written in (3..=27).step_by(3) {
        upload.write(&vec![0; 3 * MIB]).unwrap();
        assert!(written * MIB - sizes().iter().sum::<usize>() <= 16 * MIB, "more than two parts are held");
    }
    upload.finish().unwrap();
    assert_eq!(sizes(), [8 * MIB, 8 * MIB, 8 * MIB, 3 * MIB]);
    assert_eq!(methods(&server).last().unwrap(), "POST");
}

#[test]
fn an_upload_that_is_dropped_or_fails_is_aborted() {
    for (refused, expected) in [
        ("nothing", &["POST", "PUT", "DELETE"][..]),
        ("partNumber=2", &["POST", "PUT", "PUT", "DELETE"]),
        ("POST /bucket/job/objects/name?uploadId", &["POST", "PUT", "PUT", "POST", "DELETE"]),
    ] {
        let server = multipart_server(refused);
        let store = server.store();
        let mut upload = store.backend().create("name").unwrap();
        upload.write(&vec![0; 9 * MIB]).unwrap();
        match refused {
            "nothing" => drop(upload),
            _ => assert_fails(upload.finish(), ErrorKind::Io, "InvalidRequest"),
        }
        assert_eq!(methods(&server), expected);
    }
}

#[test]
fn only_an_object_in_the_same_bucket_is_copied() {
    let server = Server::start(|_| Answer::Closing(response(200, "", b"<CopyObjectResult/>")));
    let (store, at) = (server.store(), |address| CheckpointStore::in_s3(address, &server.settings()).unwrap());
    assert!(!store.backend().copy_from(at("s3://other/old").backend(), "from", "to").unwrap());
    assert!(store.backend().copy_from(at("s3://bucket/old/").backend(), "from", "to").unwrap());
    let [request] = &server.requests()[..] else { panic!("one request copies") };
    assert_eq!(request.line, "PUT /bucket/job/objects/to");
    assert_eq!(request.headers["x-amz-copy-source"], "bucket/old/objects/from");
}

#[test]
fn a_store_is_made_used_and_dropped_inside_an_async_runtime() {
    let server = Server::start(|request| Answer::Closing(request.part_of(&object(1000), usize::MAX)));
    for mut builder in [tokio::runtime::Builder::new_current_thread(), tokio::runtime::Builder::new_multi_thread()] {
        let (runtime, settings) = (builder.build().unwrap(), server.settings());
        let task = runtime.spawn(async move { read(&store_with(&settings), 0, 1000) });
        assert_eq!(runtime.block_on(task).unwrap().unwrap(), object(1000));
    }
}
