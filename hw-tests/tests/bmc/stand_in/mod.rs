//! A Redfish BMC over TLS. It serves a [`Tree`] as the standard says, until a test gives it a habit.

#[path = "../../openchami/stand_in/http.rs"]
#[allow(dead_code, reason = "it is another suite's, and this one uses a part")]
mod http;
mod service;
mod tree;

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub use http::{Request, Response};
use rackboot_lab::Host;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
pub use service::{PASSWORD, SESSIONS, Service, USER, error};
use socket2::SockRef;
pub use tree::{MANAGER, RESET, ROOT, SYSTEM, SYSTEMS, Tree, link};

use crate::fixture::Identity;

/// Where it gives no answer, the service does.
type Habit = Box<dyn FnMut(&Request, &mut Service) -> Option<Response> + Send>;

/// As a status, it has the connection ended in place of an answer.
pub const HANG_UP: u16 = 0;

struct State {
    service: Service,
    habit: Option<Habit>,
    requests: Vec<Request>,
    tls: Arc<ServerConfig>,
    pin: String,
}

/// It stops listening when dropped.
pub struct Bmc {
    pub host: Host,
    listener: TcpListener,
    state: Arc<Mutex<State>>,
}

fn new_key() -> (Arc<ServerConfig>, String) {
    // A BMC's certificate is self-signed, and often for another name and long expired.
    let identity = Identity::generate();
    (identity.server(identity.certificate(2015)), identity.pin())
}

fn converse(stream: TcpStream, state: &Mutex<State>) {
    stream.set_nodelay(true).unwrap();
    let tls = ServerConnection::new(state.lock().unwrap().tls.clone()).unwrap();
    let _ = http::serve(StreamOwned::new(tls, &stream), |mut request| {
        request.path = request.path.trim_end_matches('/').into();
        let State { service, habit, requests, .. } = &mut *state.lock().unwrap();
        requests.push(request.clone());
        let habitual = habit.as_mut().and_then(|habit| habit(&request, service));
        let response = habitual.unwrap_or_else(|| service.answer(&request));
        if response.status == HANG_UP {
            SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
            let _ = stream.shutdown(Shutdown::Both);
        }
        response
    });
}

impl Bmc {
    pub fn start(host: &Host, port: u16, tree: Tree) -> Self {
        let listener = host.enter(|| TcpListener::bind(("0.0.0.0", port))).unwrap();
        let (tls, pin) = new_key();
        let state = State { service: Service::new(tree), habit: None, requests: Vec::new(), tls, pin };
        let state = Arc::new(Mutex::new(state));
        let (incoming, shared) = (listener.try_clone().unwrap(), state.clone());
        std::thread::spawn(move || {
            while let Ok((stream, _)) = incoming.accept() {
                let state = shared.clone();
                std::thread::spawn(move || converse(stream, &state));
            }
        });
        Self { host: host.clone(), listener, state }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Replaces the habit that it had.
    pub fn habit(&self, habit: impl FnMut(&Request, &mut Service) -> Option<Response> + Send + 'static) {
        self.state().habit = Some(Box::new(habit));
    }

    /// Has the next requests of `method` for `path` answered so, one each.
    pub fn answer_next(&self, method: &'static str, path: &str, responses: impl Into<Vec<Response>>) {
        let (path, mut responses) = (path.to_owned(), responses.into().into_iter());
        self.habit(move |request, _| {
            (request.method == method && request.path == path).then(|| responses.next()).flatten()
        });
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Service) -> T) -> T {
        work(&mut self.state().service)
    }

    pub fn pin(&self) -> String {
        self.state().pin.clone()
    }

    pub fn change_key(&self) {
        let state = &mut *self.state();
        (state.tls, state.pin) = new_key();
    }

    pub fn share_key_of(&self, other: &Self) {
        let (own, other) = (&mut *self.state(), other.state());
        (own.tls, own.pin) = (other.tls.clone(), other.pin.clone());
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    pub fn count(&self, test: impl Fn(&Request) -> bool) -> usize {
        self.state().requests.iter().filter(|request| test(request)).count()
    }

    /// How many requests had a password or a session's token.
    pub fn secrets_received(&self) -> usize {
        self.count(|request| {
            request.header("authorization").or(request.header("x-auth-token")).is_some()
                || request.body.contains("Password")
        })
    }

    /// The reset types and boot targets that it took, in order.
    pub fn commands(&self) -> Vec<String> {
        self.with(|service| service.commands.iter().map(|command| command.word.clone()).collect())
    }
}

impl Drop for Bmc {
    fn drop(&mut self) {
        let _ = SockRef::from(&self.listener).shutdown(Shutdown::Both);
    }
}
