//! Which service gets a request, and what a test can put in its way.

use serde_json::Value;

use super::boot_service::BootService;
use super::cloud_init::{CloudInit, Generation};
use super::images::Images;
use super::smd::Smd;
use super::tokens::Tokens;
use super::{Bss, Request, Response};

type Fault = Box<dyn FnMut(&Request) -> Option<Response> + Send>;

/// A service that is `None` is not deployed.
#[derive(Default)]
pub struct Services {
    pub smd: Smd,
    pub bss: Option<Bss>,
    pub boot_service: Option<BootService>,
    pub cloud_init: CloudInit,
    pub tokens: Tokens,
    pub images: Images,
    /// Whether the gateway puts the client's own address in `X-Forwarded-For`.
    pub strips_forwarded_for: bool,
    /// Each request, with the status of its answer.
    pub log: Vec<(Request, u16)>,
    faults: Vec<Fault>,
}

impl Services {
    /// Lets `fault` answer ahead of the services, until [`Self::repair`].
    pub fn intercept(&mut self, fault: impl FnMut(&Request) -> Option<Response> + Send + 'static) {
        self.faults.push(Box::new(fault));
    }

    /// Gives this answer to all requests whose path has `part` in it.
    pub fn break_route(&mut self, part: &'static str, status: u16, body: &'static str) {
        self.intercept(move |request| request.path.contains(part).then(|| Response::new(status, body)));
    }

    pub fn repair(&mut self) {
        self.faults.clear();
    }

    /// The logged requests whose path has `part` in it.
    pub fn requests(&self, part: &str) -> Vec<Request> {
        self.log
            .iter()
            .map(|(request, _)| request)
            .filter(|request| request.path.contains(part))
            .cloned()
            .collect()
    }

    pub fn answer(&mut self, mut request: Request) -> Response {
        if self.strips_forwarded_for {
            request.headers.remove("x-forwarded-for");
        }
        let response = match self.faults.iter_mut().find_map(|fault| fault(&request)) {
            Some(response) => response,
            None if needs_token(&request) && !self.tokens.admits(&request) => {
                Response::new(401, "token is unauthorized\n")
            }
            None => self.route(&request),
        };
        self.log.push((request, response.status));
        response
    }

    /// Acts as the site's administrator, who needs no token and is not logged.
    #[track_caller]
    pub fn administer(&mut self, method: &str, target: &str, body: Value) -> String {
        let response = self.route(&Request::new(method, target, &body.to_string()));
        assert!(response.status < 300, "{method} {target}: {} {}", response.status, response.text());
        response.text()
    }

    fn route(&mut self, request: &Request) -> Response {
        let path: Vec<&str> = request.path.split('/').skip(1).collect();
        let response = match path[..] {
            ["hsm", "v2", ref rest @ ..] => Some(reshuffled(self.smd.answer(request, rest))),
            ["boot", "v1", ref rest @ ..] | ["apis", "bss", "boot", "v1", ref rest @ ..] => {
                self.bss.as_mut().map(|bss| reshuffled(bss.answer(request, rest, &self.smd)))
            }
            ["boot-service", ref rest @ ..] => {
                self.boot_service.as_ref().map(|service| reshuffled(service.answer(request, rest, &self.smd)))
            }
            ["cloud-init", ref rest @ ..] if self.cloud_init.generation == Generation::Legacy => {
                Some(self.cloud_init.answer(request, rest, &self.smd))
            }
            ["metadata-service", ref rest @ ..]
                if self.cloud_init.generation == Generation::MetadataService =>
            {
                Some(self.cloud_init.answer(request, rest, &self.smd))
            }
            ["tokensmith" | "oauth2", ..] => Some(self.tokens.answer(request)),
            _ => self.images.answer(request),
        };
        response.unwrap_or_else(Response::no_route)
    }
}

fn needs_token(request: &Request) -> bool {
    match request.path.strip_prefix("/hsm/v2") {
        Some("/service/ready" | "/State/Components" | "/Inventory/EthernetInterfaces") => !request.is_read(),
        Some(_) => true,
        None => request.path.ends_with("/boot/v1/bootparameters"),
    }
}

/// The services promise no order, so each answer has another. That of an interface's addresses has meaning.
fn reshuffled(response: Response) -> Response {
    fn shuffle(value: &mut Value) {
        match value {
            Value::Array(entries) => {
                fastrand::shuffle(entries);
                entries.iter_mut().for_each(shuffle);
            }
            Value::Object(fields) => {
                fields
                    .iter_mut()
                    .filter(|(key, _)| *key != "IPAddresses")
                    .for_each(|(_, field)| shuffle(field));
            }
            _ => {}
        }
    }
    let Ok(mut body) = serde_json::from_slice(&response.body) else { return response };
    shuffle(&mut body);
    Response { body: format!("{body}\n").into(), ..response }
}
