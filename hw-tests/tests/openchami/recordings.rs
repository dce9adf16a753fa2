//! The stand-in against what real SMD and BSS answered. `exchanges/README.md` says how that was recorded.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::stand_in::{Bss, StandIn, Storage};

/// Routes that rackboot does not use, and the stand-in lacks.
const LEFT_OUT: [(&str, &[usize]); 3] =
    [("/ComponentEndpoints", &[8, 23, 24]), ("/Subscriptions", &[10, 135]), ("?newerthan=", &[102, 103])];
/// Values in scripts that come of the clock or of chance.
const VARYING: [&str; 5] =
    ["&ts=", "bss_referral_token=", "X-Amz-Date=", "X-Amz-Credential=", "X-Amz-Signature="];

/// Exchange `N` is at `N - 1`.
pub fn exchanges() -> Vec<Value> {
    let folder =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/openchami/exchanges")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort();
    paths.iter().map(|path| serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()).collect()
}

/// Sends the requests in order, and returns how many answers were compared. The last BSS that was asked stays.
pub fn replay(stand_in: &StandIn, exchanges: &[Value]) -> usize {
    let [postgres, mut spare] = [Storage::Postgres, Storage::Etcd].map(|storage| {
        let mut bss = Bss::new(storage);
        bss.advertised = "http://172.16.0.254:8081/cloud-init".into();
        Some(bss)
    });
    stand_in.services().bss = postgres;
    let (mut deployed, mut compared) = ("bss", 0);
    for (number, exchange) in (1..).zip(exchanges) {
        let (request, recorded) = (&exchange["request"], &exchange["response"]);
        let [service, path] = [&exchange["service"], &request["path"]].map(|text| text.as_str().unwrap());
        if LEFT_OUT.iter().any(|(route, numbers)| numbers.contains(&number) && path.contains(route)) {
            continue;
        }
        if service != "smd" && service != deployed {
            std::mem::swap(&mut stand_in.services().bss, &mut spare);
            deployed = service;
        }
        let (status, body) = send(stand_in, request);
        assert_eq!(status, recorded["status"], "exchange {number}, {path}: {body}");
        assert_eq!(
            essence(&body),
            essence(recorded["body_text"].as_str().unwrap()),
            "exchange {number}, {path}"
        );
        compared += 1;
    }
    compared
}

fn send(stand_in: &StandIn, request: &Value) -> (u16, String) {
    let body = match &request["body"] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        json => json.to_string(),
    };
    let [method, path] = ["method", "path"].map(|key| request[key].as_str().unwrap());
    let mut stream = stand_in.host.enter(|| TcpStream::connect("127.0.0.1:8081")).unwrap();
    let head = format!("{method} {path} HTTP/1.1\r\nconnection: close\r\ncontent-length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}

/// The JSON documents of a body, or else its text, without what differs from one run to the next.
fn essence(body: &str) -> Value {
    let documents: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(body).into_iter().collect();
    match documents {
        Ok(documents) => documents.into_iter().map(settled).collect(),
        Err(_) => VARYING.iter().fold(body.to_owned(), |text, key| without_values(&text, key)).into(),
    }
}

fn settled(value: Value) -> Value {
    match value {
        Value::Array(entries) => {
            let mut entries: Vec<Value> = entries.into_iter().map(settled).collect();
            entries.sort_by_cached_key(Value::to_string);
            entries.into()
        }
        Value::Object(mut fields) => {
            fields.sort_keys();
            let settle = |(key, field): (String, Value)| match key.as_str() {
                "LastUpdate" => (key, field.is_string().into()),
                "IPAddresses" => (key, field),
                _ => (key, settled(field)),
            };
            fields.into_iter().map(settle).collect()
        }
        other => other,
    }
}

fn without_values(text: &str, key: &str) -> String {
    let mut parts = text.split(key);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| text + key + part.trim_start_matches(|next| !" &\n".contains(next)))
}

#[test]
fn the_stand_in_answers_as_smd_and_bss_did() {
    let exchanges = exchanges();
    assert_eq!((replay(&StandIn::start(), &exchanges), exchanges.len()), (142, 149));
}
