//! What a BMC without habits answers.

use std::collections::BTreeSet;
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{ROOT, Request, Response, Tree};

pub const USER: &str = "admin";
pub const PASSWORD: &str = "tr0ub4dor:and-3";
/// It is not the usual path, so a client must follow the root's link.
pub const SESSIONS: &str = "/redfish/v1/Logins";

pub struct Command {
    pub at: Instant,
    /// The system that was switched, or the resource that was patched.
    pub path: String,
    /// A reset type or a boot target.
    pub word: String,
}

pub struct Service {
    pub tree: Tree,
    pub password: String,
    pub takes_basic: bool,
    /// The tokens of those that are open.
    pub sessions: BTreeSet<String>,
    pub sessions_opened: usize,
    pub commands: Vec<Command>,
    /// Without this it takes a reset, and the machine stays as it is.
    pub obeys: bool,
}

pub fn error(status: u16, message_id: &str) -> Response {
    let info = json!([{"MessageId": message_id}]);
    Response::json(status, json!({"error": {"code": "Base.1.8.GeneralError", "@Message.ExtendedInfo": info}}))
}

impl Service {
    pub fn new(tree: Tree) -> Self {
        Self {
            tree,
            password: PASSWORD.into(),
            takes_basic: true,
            sessions: BTreeSet::new(),
            sessions_opened: 0,
            commands: Vec::new(),
            obeys: true,
        }
    }

    pub fn answer(&mut self, request: &Request) -> Response {
        let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
        let is_json = request.header("content-type").is_some_and(|kind| kind.starts_with("application/json"));
        match (request.method.as_str(), request.path.as_str()) {
            ("GET", ROOT) => self.read(request),
            ("POST" | "PATCH", _) if !is_json => error(415, "Base.1.8.HeaderInvalid"),
            ("POST", SESSIONS) => self.open_session(&body),
            _ if !self.admits(request) => error(401, "Base.1.8.NoValidSession"),
            ("GET", _) => self.read(request),
            ("POST", path) => self.reset(path, &body["ResetType"]),
            ("PATCH", path) => self.set_boot(path, &body),
            ("DELETE", path) if self.sessions.remove(path.trim_start_matches(SESSIONS).trim_matches('/')) => {
                Response::new(204, "")
            }
            _ => error(405, "Base.1.8.OperationNotAllowed"),
        }
    }

    fn admits(&self, request: &Request) -> bool {
        let basic = format!("Basic {}", STANDARD.encode(format!("{USER}:{}", self.password)));
        self.takes_basic && request.header("authorization") == Some(&basic)
            || request.header("x-auth-token").is_some_and(|token| self.sessions.contains(token))
    }

    fn open_session(&mut self, body: &Value) -> Response {
        if *body != json!({"UserName": USER, "Password": self.password}) {
            return error(401, "Base.1.8.NoValidSession");
        }
        self.sessions_opened += 1;
        let token = format!("token{}", self.sessions_opened);
        self.sessions.insert(token.clone());
        Response::json(201, json!({}))
            .with("location", format!("{SESSIONS}/{token}"))
            .with("x-auth-token", token)
    }

    fn read(&self, request: &Request) -> Response {
        let mut resource = match self.tree.get(&request.path) {
            None => return error(404, "Base.1.8.ResourceMissingAtURI"),
            Some(recorded) if recorded.get("error").is_some() => {
                return Response::json(404, recorded.clone());
            }
            Some(resource) => resource.clone(),
        };
        if let Some(skip) = request.parameter("$skip") {
            resource["Members"].as_array_mut().unwrap().drain(..skip.parse::<usize>().unwrap());
            resource.as_object_mut().unwrap().remove("Members@odata.nextLink");
        }
        if request.parameter("$expand").is_some() {
            if self.tree[ROOT]["ProtocolFeaturesSupported"]["ExpandQuery"].is_null() {
                return error(501, "Base.1.8.QueryNotSupported");
            }
            for member in resource.get_mut("Members").and_then(Value::as_array_mut).into_iter().flatten() {
                let whole = member["@odata.id"].as_str().and_then(|path| self.tree.get(path));
                if let Some(whole) = whole.filter(|whole| whole.get("error").is_none()) {
                    *member = whole.clone();
                }
            }
        }
        Response::json(200, resource)
    }

    fn reset(&mut self, path: &str, kind: &Value) -> Response {
        let system = path.trim_end_matches("/Actions/ComputerSystem.Reset");
        let Some(action) = self.tree.get(system).map(|system| &system["Actions"]["#ComputerSystem.Reset"])
        else {
            return error(404, "Base.1.8.ResourceMissingAtURI");
        };
        let allowed = match action["@Redfish.ActionInfo"].as_str() {
            Some(info) => &self.tree[info]["Parameters"][0]["AllowableValues"],
            None => &action["ResetType@Redfish.AllowableValues"],
        };
        if !allowed.as_array().is_some_and(|allowed| allowed.contains(kind)) {
            return error(400, "Base.1.8.ActionParameterValueNotInList");
        }
        let word = kind.as_str().unwrap().to_owned();
        if self.obeys {
            let is_off = ["ForceOff", "Off", "GracefulShutdown"].contains(&&*word);
            self.tree[system]["PowerState"] = json!(if is_off { "Off" } else { "On" });
        }
        self.commands.push(Command { at: Instant::now(), path: system.into(), word });
        Response::new(204, "")
    }

    /// It takes only an override for one boot, without other fields.
    fn set_boot(&mut self, path: &str, body: &Value) -> Response {
        let target = &body["Boot"]["BootSourceOverrideTarget"];
        let has_override =
            self.tree.get(path).is_some_and(|own| own["Boot"]["BootSourceOverrideTarget"].is_string());
        let only = json!({"Boot": {"BootSourceOverrideTarget": target, "BootSourceOverrideEnabled": "Once"}});
        match target.as_str() {
            Some(word) if has_override && *body == only => {
                self.commands.push(Command { at: Instant::now(), path: path.into(), word: word.into() });
                Response::new(204, "")
            }
            _ => error(400, "Base.1.8.PropertyNotWritable"),
        }
    }
}
