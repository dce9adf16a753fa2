//! A web server for kernels and root images.

use std::collections::BTreeMap;

use super::{Request, Response};

/// How the server lets a client see that a file has changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Validator {
    #[default]
    Etag,
    Date,
    Neither,
}

#[derive(Debug, Default)]
pub struct Images {
    pub validator: Validator,
    /// By path: the content, and how many times it was replaced.
    files: BTreeMap<String, (Vec<u8>, u8)>,
}

impl Images {
    pub fn put(&mut self, path: &str, content: impl Into<Vec<u8>>) {
        let version = self.files.get(path).map_or(0, |(_, version)| version + 1);
        self.files.insert(path.into(), (content.into(), version));
    }

    pub fn get(&self, path: &str) -> &[u8] {
        &self.files[path].0
    }

    pub(super) fn answer(&self, request: &Request) -> Option<Response> {
        let (content, version) = self.files.get(&request.path)?;
        let validator = match self.validator {
            Validator::Etag => Some(("etag", "if-none-match", format!("\"v{version}\""))),
            Validator::Date => Some((
                "last-modified",
                "if-modified-since",
                format!("Thu, 01 Jan 2026 12:{version:02}:00 GMT"),
            )),
            Validator::Neither => None,
        };
        let Some((header, condition, value)) = validator else { return Some(part(request, content)) };
        let response = if request.header(condition) == Some(&value) {
            Response::new(304, "")
        } else if request.header("if-range").is_some_and(|other| other != value) {
            Response::new(200, content.clone())
        } else {
            part(request, content)
        };
        Some(response.with(header, value))
    }
}

fn part(request: &Request, content: &[u8]) -> Response {
    let Some((first, last)) =
        request.header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'))
    else {
        return Response::new(200, content).with("accept-ranges", "bytes");
    };
    let start: usize = first.parse().unwrap();
    let end = last.parse().map_or(content.len(), |last: usize| content.len().min(last + 1));
    if start >= end {
        return Response::new(416, "");
    }
    Response::new(206, &content[start..end])
        .with("content-range", format!("bytes {start}-{}/{}", end - 1, content.len()))
}
