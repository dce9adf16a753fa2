//! Running machines that are taken in over SSH. One command runs at a time, on one host at a time.

mod records;
mod remote;
mod session;
mod ssh;

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_admin::http::{answer, blocking, json};
use rackboot_admin::secret::new_nonce;
use rackboot_admin::{Actor, Error};
use rackboot_contract::api::{ActionView, Adoption, HostCommand, HostOrder, HostState, HostView, Issued};
use rackboot_contract::sync::{Nonce, Outcome, OutcomeState};

pub use self::records::Host;
use self::session::Session;
use self::ssh::Ssh;
use crate::jobs::{OnEnd, Results, job};
use crate::serve::Shared;

pub struct Hosts {
    /// Of the SSH key. It is held while that is made.
    folder: tokio::sync::Mutex<PathBuf>,
    turn: tokio::sync::Mutex<()>,
}

impl Hosts {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder: folder.into(), turn: tokio::sync::Mutex::default() }
    }
}

struct Failure {
    state: HostState,
    message: String,
    /// Whether the site's script is at fault, and so may be on the next host too.
    is_of_script: bool,
}

impl Failure {
    fn of(state: HostState, message: impl Into<String>) -> Self {
        Self { state, message: message.into(), is_of_script: false }
    }

    fn new(message: impl Into<String>) -> Self {
        Self::of(HostState::Failed, message)
    }

    fn of_script(self) -> Self {
        Self { is_of_script: true, ..self }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(problems) => {
                Self::new(problems.into_iter().map(|one| one.message).collect::<Vec<_>>().join("; "))
            }
            other => Self::new(other.to_string()),
        }
    }
}

pub fn views(shared: &Shared) -> Result<Vec<HostView>, Error> {
    let is_idle = shared.hosts.turn.try_lock().is_ok();
    let intent = shared.tables.load().intent.clone();
    let view = |host: Host| match (host.view.state, host.node(&intent).is_some(), host.view) {
        (HostState::Ready, false, view) => HostView {
            state: HostState::Failed,
            message: "its node was removed; release it, or adopt it again".into(),
            ..view
        },
        (HostState::Working, _, view) if is_idle => HostView {
            state: HostState::Failed,
            message: format!("the controller stopped while {}", view.message),
            ..view
        },
        (.., view) => view,
    };
    Ok(records::all(shared)?.into_iter().map(view).collect())
}

fn record_for(adoption: &Adoption, known: &[Host]) -> Host {
    let before = known.iter().find(|host| host.view.is_called(&adoption.login.to_string())).cloned();
    let (login, state) = (adoption.login.clone(), HostState::Working);
    let view = HostView {
        login,
        name: None,
        system: None,
        state,
        message: String::new(),
        version: None,
        key: None,
        domain: None,
    };
    before.unwrap_or(Host { view, node: None, may_be_marked: false })
}

/// The hosts that a command is for, each once. A name that fits none, or several, refuses it whole.
fn chosen(command: &HostCommand, known: Vec<Host>) -> Result<Vec<(Host, Option<&Adoption>)>, Error> {
    let called =
        |text: &String| match known.iter().filter(|host| host.view.is_called(text)).collect::<Vec<_>>()[..] {
            [only] => Ok((only.clone(), None)),
            [] => Err(Error::NotFound(format!("no adopted host is {text:.80?}; see `rackboot host list`"))),
            _ => Err(Error::Conflict(format!(
                "several hosts are {text:.80?}; give the name, or the login with its port"
            ))),
        };
    let all = match command {
        HostCommand::Key => Vec::new(),
        HostCommand::Adopt(adoptions) => {
            adoptions.iter().map(|one| (record_for(one, &known), Some(one))).collect()
        }
        HostCommand::Upgrade { .. } => {
            known.iter().filter(|host| host.may_be_marked).map(|host| (host.clone(), None)).collect()
        }
        HostCommand::Refresh { hosts, .. } | HostCommand::Release { hosts, .. } => {
            hosts.iter().map(called).collect::<Result<_, _>>()?
        }
    };
    let mut seen = hashbrown::HashSet::new();
    Ok(all
        .into_iter()
        .filter(|(host, _)| seen.insert((host.view.login.address.clone(), host.view.login.port)))
        .collect())
}

async fn carry_out(
    session: &mut Session<'_>,
    command: &HostCommand,
    adoption: Option<&Adoption>,
) -> Result<String, Failure> {
    let result = match (command, adoption) {
        (_, Some(adoption)) => session.adopt(adoption).await,
        (HostCommand::Release { force, .. }, _) => session.release(*force).await,
        (HostCommand::Refresh { new_key, .. }, _) => {
            if *new_key {
                session.drop_pin();
            }
            session.refresh().await
        }
        _ => session.upgrade(*command == HostCommand::Upgrade { force: true }).await,
    };
    let (state, message) = match &result {
        Err(failure) => (failure.state, &*failure.message),
        Ok(_) if session.is_unconfigured() => (HostState::Failed, "it is not configured; use `host upgrade`"),
        Ok(_) => (HostState::Ready, ""),
    };
    session.note(state, message).await.and(result)
}

async fn run(shared: &Arc<Shared>, id: Nonce, command: &HostCommand) -> Result<Outcome, Failure> {
    let (ssh, own) = (Ssh::open(shared.hosts.folder.lock().await.clone()).await?, shared.clone());
    if *command == HostCommand::Key {
        return Ok(Outcome::new(OutcomeState::Done, &ssh.public_key));
    }
    let _turn = shared.hosts.turn.lock().await;
    let hosts = chosen(command, blocking(move || records::all(&own)).await?)?;
    let (mut results, mut stopped_at) = (Results::of(hosts.len()), None);
    for (host, adoption) in hosts {
        if let Some(name) = &stopped_at {
            results.add(&host.title(), Err(format!("not tried, since a script failed on {name}")));
            continue;
        }
        let mut session = Session::new(shared, &ssh, host);
        let result = Box::pin(carry_out(&mut session, command, adoption)).await;
        let name = session.host.title();
        stopped_at = result.as_ref().is_err_and(|failure| failure.is_of_script).then(|| name.clone());
        let result = result.map_err(|failure| failure.message);
        tracing::info!("host {name}: {:?}", result.as_ref().unwrap_or_else(|message| message));
        results.add(&name, result);
        shared.jobs.set(id, results.so_far());
        shared.sync.notice_change();
    }
    Ok(results.finish())
}

pub fn start_job(
    shared: &Arc<Shared>,
    id: Nonce,
    command: HostCommand,
    on_end: Option<OnEnd>,
) -> Result<ActionView, Error> {
    shared.check_is_primary("adopts hosts")?;
    let count = chosen(&command, records::all(shared)?)?.len();
    let (shared, started) = (shared.clone(), job(id, command.describe(), Results::of(count).so_far()));
    shared.jobs.add(started.clone());
    shared.bmcs.lane().clone().spawn(async move {
        let outcome = run(&shared, id, &command)
            .await
            .unwrap_or_else(|failure| Outcome::new(OutcomeState::Failed, &failure.message));
        blocking(move || crate::jobs::end(&shared, id, outcome, on_end)).await;
    });
    Ok(started)
}

/// Adopt, refresh, upgrade or release hosts.
#[utoipa::path(
    post,
    path = "/v1/hosts",
    request_body = HostOrder,
    responses((status = 200, description = "One action, which has begun", body = Issued)),
)]
pub async fn command_hosts(
    State(shared): State<Arc<Shared>>,
    Extension(who): Extension<Actor>,
    Json(order): Json<HostOrder>,
) -> Response {
    answer(move || {
        if order.domain.is_some() {
            return Err(Error::BadRequest("--domain is for a plane".into()));
        }
        let job = start_job(&shared, new_nonce(), order.command, None)?;
        tracing::info!("{}: {:?}", who.0, job.what);
        json(&Issued { effect: None, actions: vec![job] })
    })
    .await
}
