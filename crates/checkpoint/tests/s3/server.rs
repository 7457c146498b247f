//! An HTTP server that takes one request on each connection, and answers as a script says.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::sync::Arc;
use std::thread;

use ebbdb_checkpoint::{CheckpointStore, S3Settings};
use parking_lot::Mutex;

pub const KEY_ID: &str = "AKIA-TEST-KEY-ID";
pub const SECRET: &str = "test/secret+key";
pub const TOKEN: &str = "test-session-token";

#[derive(Clone, Debug)]
pub struct Request {
    /// How many came before it.
    pub number: usize,
    /// The method and the target.
    pub line: String,
    pub headers: BTreeMap<String, String>,
    pub body_bytes: usize,
}

pub enum Answer {
    /// These bytes, and then the connection is closed.
    Closing(Vec<u8>),
    /// These bytes, and then silence.
    Stalling(Vec<u8>),
}

pub fn response(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
    [head.as_bytes(), body].concat()
}

pub fn success(body: &str) -> Answer {
    Answer::Closing(response(200, "ETag: \"tag\"\r\n", body.as_bytes()))
}

pub fn refusal(status: u16, code: &str) -> Answer {
    Answer::Closing(response(status, "", format!("<Error><Code>{code}</Code></Error>").as_bytes()))
}

impl Request {
    pub fn range(&self) -> Range<usize> {
        let (first, last) = self.headers["range"].strip_prefix("bytes=").unwrap().split_once('-').unwrap();
        first.parse().unwrap()..last.parse::<usize>().unwrap() + 1
    }

    /// The response with the range of `object` that was asked for, broken off after `sent_max` bytes of that.
    pub fn part_of(&self, object: &[u8], sent_max: usize) -> Vec<u8> {
        let Range { start, end } = self.range();
        let headers = format!("ETag: \"tag\"\r\nContent-Range: bytes {start}-{}/{}\r\n", end - 1, object.len());
        let mut response = response(206, &headers, &object[start..end]);
        response.truncate(response.len() - (end - start).saturating_sub(sent_max));
        response
    }

    fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let line = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?.replace(" HTTP/1.1", "");
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()));
        let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        let body_bytes = io::copy(&mut reader.take(length), &mut io::sink())? as usize;
        Ok(Self { number: 0, line, headers, body_bytes })
    }
}

pub struct Server {
    pub endpoint: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// It serves until the tests end.
    pub fn start(script: impl Fn(&Request) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { endpoint: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        thread::spawn(move || {
            let mut stalled = Vec::new();
            for mut stream in listener.incoming().map(Result::unwrap) {
                let Ok(mut request) = Request::read(&stream) else { continue };
                request.number = requests.lock().len();
                requests.lock().push(request.clone());
                let answer = script(&request);
                let (Answer::Closing(bytes) | Answer::Stalling(bytes)) = &answer;
                _ = stream.write_all(bytes);
                if matches!(answer, Answer::Stalling(_)) {
                    stalled.push(stream);
                }
            }
        });
        server
    }

    pub fn settings(&self) -> S3Settings {
        S3Settings::default().endpoint(&self.endpoint).keys(KEY_ID, SECRET).session_token(TOKEN).retries(2)
    }

    pub fn store(&self) -> CheckpointStore {
        store_with(&self.settings())
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }
}

pub fn store_with(settings: &S3Settings) -> CheckpointStore {
    CheckpointStore::in_s3("s3://bucket/job", settings).unwrap()
}
