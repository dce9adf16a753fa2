//! What every handler and every admin socket needs.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Request};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::middleware::{map_request, map_response};
use axum::response::{IntoResponse, Response};
use axum::serve::IncomingStream;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use nix::unistd::{Uid, User};
use rackboot_contract::api::Failure;
use serde::Serialize;
use tokio::net::UnixListener;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::{Actor, Error};

const LINGER: Duration = Duration::from_secs(5);
const JSON: &str = "application/json";

/// Runs `work` off the runtime's thread.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        // A panic ends the process, so the runtime is shutting down.
        Err(_) => std::future::pending().await,
    }
}

/// Runs `work` off the runtime's thread, and answers with the JSON that it returns.
pub async fn answer(work: impl FnOnce() -> Result<Vec<u8>, Error> + Send + 'static) -> Response {
    // Boxed, so that the runtime's task code exists once and not for each handler.
    let work: Box<dyn FnOnce() -> _ + Send> = Box::new(work);
    blocking(work).await.map(|body| ([(CONTENT_TYPE, JSON)], body)).into_response()
}

pub type Parts = Box<dyn Iterator<Item = Result<Vec<u8>, Error>> + Send>;

/// Like [`answer`], for JSON that is too long to hold whole. A failure after the first part breaks the answer off.
pub async fn answer_in_parts(work: impl FnOnce() -> Result<Parts, Error> + Send + 'static) -> Response {
    let begun = blocking(move || work().and_then(|mut parts| Ok((parts.next().transpose()?, parts)))).await;
    let next = |mut parts: Parts| blocking(move || Some((parts.next()?, parts)));
    let body = |(first, parts): (Option<Vec<u8>>, _)| {
        Body::from_stream(stream::iter(first.map(Ok)).chain(stream::unfold(parts, next)))
    };
    begun.map(|begun| ([(CONTENT_TYPE, JSON)], body(begun))).into_response()
}

struct BodyWriter(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(bytes.into())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A body that `work` writes off the runtime's thread, as fast as the client reads. A failure breaks it off.
pub fn written_body(work: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static) -> Body {
    let (sender, mut pieces) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let mut writer = BufWriter::with_capacity(256 << 10, BodyWriter(sender.clone()));
        if let Err(error) = work(&mut writer).and_then(|()| writer.flush()) {
            let _ = sender.blocking_send(Err(error));
        }
    });
    Body::from_stream(stream::poll_fn(move |context| pieces.poll_recv(context)))
}

pub fn json(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    Ok(serde_json::to_vec(value).expect("our types have only text keys"))
}

/// Reads a body from a blocking thread.
pub struct BodyReader {
    body: Body,
    rest: Bytes,
}

impl BodyReader {
    pub fn new(body: Body) -> Self {
        Self { body, rest: Bytes::new() }
    }
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.rest.is_empty() {
            let Some(frame) = Handle::current().block_on(self.body.frame()) else { return Ok(0) };
            self.rest = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        (&self.rest.split_to(self.rest.len().min(buffer.len()))[..]).read(buffer)
    }
}

/// What every router needs, outermost.
pub fn with_manners(routes: Router) -> Router {
    let linger = async |request: Request| request.map(|body| Body::new(Lingering(body)));
    routes.layer(map_request(linger)).layer(map_response(as_failure))
}

/// A request's body that is read on for a while if it is refused unread. Closing at once would reset the connection,
/// and a client that is still sending would never see why.
struct Lingering(Body);

impl HttpBody for Lingering {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.0).poll_frame(context)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        if let (false, Ok(runtime)) = (self.0.is_end_stream(), Handle::try_current()) {
            let mut body = std::mem::take(&mut self.0);
            let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
            runtime.spawn(async { tokio::time::timeout(LINGER, drain).await });
        }
    }
}

/// Gives axum's own refusals, which are plain text, the form of all others.
async fn as_failure(response: Response) -> Response {
    let is_json = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == JSON);
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let text = axum::body::to_bytes(body, 64 << 10).await.unwrap_or_default();
    let error = match String::from_utf8_lossy(&text) {
        _ if text.is_empty() && head.status == StatusCode::NOT_FOUND => {
            "this server has no such operation".into()
        }
        _ if text.is_empty() => head.status.to_string(),
        text => text.into_owned(),
    };
    if head.status == StatusCode::UNPROCESSABLE_ENTITY {
        head.status = StatusCode::BAD_REQUEST;
    }
    head.headers.remove(CONTENT_TYPE);
    head.headers.remove(CONTENT_LENGTH);
    let code = (text.is_empty() && head.status == StatusCode::NOT_FOUND).then(|| NO_SUCH_OPERATION.into());
    (head, Json(Failure { error, code, problems: Vec::new() })).into_response()
}

/// The `code` with which a controller answers what is for the plane, and the reverse.
pub const NO_SUCH_OPERATION: &str = "no_such_operation";

impl Actor {
    pub fn of_user(id: Uid) -> Self {
        Self(format!(
            "user {}",
            User::from_uid(id).ok().flatten().map_or_else(|| id.to_string(), |user| user.name)
        ))
    }
}

impl Connected<IncomingStream<'_, UnixListener>> for Actor {
    fn connect_info(stream: IncomingStream<'_, UnixListener>) -> Self {
        stream
            .io()
            .peer_cred()
            .map_or(Self("an unknown user".into()), |peer| Self::of_user(peer.uid().into()))
    }
}

/// Serves `routes` on an admin socket. Whoever may open it may do everything.
pub fn serve_socket(path: &Path, routes: Router) -> io::Result<()> {
    let name_actor = async |ConnectInfo(actor): ConnectInfo<Actor>, mut request: Request<Body>| {
        request.extensions_mut().insert(actor);
        request
    };
    let routes = with_manners(routes.layer(map_request(name_actor)));
    tokio::spawn(
        axum::serve(bind(path)?, routes.into_make_service_with_connect_info::<Actor>()).into_future(),
    );
    Ok(())
}

fn bind(path: &Path) -> io::Result<UnixListener> {
    fs::create_dir_all(path.parent().unwrap_or(path)).map_err(|error| {
        io::Error::other(format!("run as root, or set socket to a path that you own: {error}"))
    })?;
    if let Ok(left_over) = fs::symlink_metadata(path) {
        if !left_over.file_type().is_socket() {
            return Err(io::Error::other("another kind of file has that name"));
        }
        if UnixStream::connect(path).is_ok() {
            return Err(io::Error::other(
                "another rackboot is using it; stop that one, or set another socket",
            ));
        }
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o660))?;
    Ok(listener)
}
