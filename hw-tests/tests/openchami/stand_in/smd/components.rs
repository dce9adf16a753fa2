//! `/State/Components`.

use serde_json::{Value, json};

use super::{Members, Smd, copy, deleted, xname};
use crate::stand_in::{Request, Response, list, string};

const STATES: [&str; 8] = ["Unknown", "Empty", "Populated", "Off", "On", "Standby", "Halt", "Ready"];

impl Smd {
    pub(super) fn answer_components(&mut self, request: &Request, path: &[&str], body: &Value) -> Response {
        let absent = || Response::problem(404, "no such xname.");
        match (request.method.as_str(), path) {
            ("GET", []) => self.list_components(request, ""),
            ("GET", ["Query", ancestor]) if request.parameter("type").is_some() => {
                self.list_components(request, ancestor)
            }
            (_, ["Query", ..]) => Response::json(200, json!({"Components": []})),
            ("GET", [id]) => {
                let found = self.components.get(&xname::normalized(id));
                found.map_or_else(absent, |component| Response::json(200, component.clone()))
            }
            ("DELETE", [id]) => self.components.remove(*id).map_or_else(absent, |_| deleted()),
            ("POST", []) => self.add_components(list(&body["Components"]), body["Force"] == true),
            ("PATCH", ["BulkNID"]) => {
                for change in list(&body["Components"]) {
                    if let Some(component) = self.components.get_mut(string(&change["ID"])) {
                        copy(&["NID"], change, component);
                    }
                }
                Response::new(204, "")
            }
            ("PATCH", ["BulkStateData"]) => self.set_state(list(&body["ComponentIDs"]), body),
            ("PATCH", [id, "StateData"]) if self.components.contains_key(*id) => {
                self.set_state(&[json!(id)], body)
            }
            ("PATCH", [_, "StateData"]) => absent(),
            _ => Response::no_route(),
        }
    }

    fn list_components(&self, request: &Request, ancestor: &str) -> Response {
        if !request
            .lets_through("type", |kind| ["node", "nodebmc", "virtualnode"].contains(&&*kind.to_lowercase()))
        {
            return Response::problem(400, "bad query param: Argument was not a valid HMS Type");
        }
        let passes = |id: &str, component: &Value| {
            let has = |members: Option<&Members>| members.is_some_and(|members| members.ids.contains(id));
            let passes_field =
                |key| request.lets_through(key, |value| string(&component[key]).eq_ignore_ascii_case(value));
            xname::is_within(id, ancestor)
                && ["ID", "Type", "State", "Role"].into_iter().all(passes_field)
                && request.lets_through("nid", |nid| component["NID"].as_u64() == nid.parse().ok())
                && request.lets_through("group", |label| has(self.groups.get(label)))
                && request.lets_through("partition", |name| has(self.partitions.get(name)))
        };
        let shown = |component: &Value| match request.parameter("nidonly") {
            Some("true") => {
                json!({"ID": component["ID"], "Type": component["Type"], "NID": component["NID"]})
            }
            _ => component.clone(),
        };
        let found = self.components.iter().filter(|(id, component)| passes(id, component));
        Response::json(
            200,
            json!({"Components": found.map(|(_, component)| shown(component)).collect::<Value>()}),
        )
    }

    fn add_components(&mut self, components: &[Value], is_forced: bool) -> Response {
        let invalid =
            |what| Response::problem(400, &format!("couldn't validate components: {what} is invalid"));
        for component in components {
            let (id, state) = (string(&component["ID"]), string(&component["State"]));
            if xname::type_of(id).is_none() {
                return invalid(format!("xname ID '{id}'"));
            }
            if !STATES.contains(&state) {
                return invalid(format!("state '{state}'"));
            }
        }
        for given in components {
            let id = xname::normalized(string(&given["ID"]));
            match self.components.get_mut(&id) {
                Some(component) if is_forced => {
                    component["Flag"] = "OK".into();
                    copy(&["State", "Flag", "Arch"], given, component);
                }
                Some(_) => {}
                None => {
                    let mut component =
                        json!({"ID": id, "Type": xname::type_of(&id), "Flag": "OK", "Enabled": true});
                    if component["Type"] == "Node" {
                        component["Role"] = "Compute".into();
                        component["NID"] = xname::invented_nid(&id).into();
                    }
                    copy(
                        &["State", "Enabled", "Role", "SubRole", "NID", "Arch", "Class"],
                        given,
                        &mut component,
                    );
                    self.components.insert(id, component);
                }
            }
        }
        Response::new(204, "")
    }

    fn set_state(&mut self, ids: &[Value], change: &Value) -> Response {
        let state = string(&change["State"]);
        if !STATES.contains(&state) {
            return Response::problem(400, "invalid state");
        }
        for id in ids {
            // A transition that is not allowed is left out, and the answer does not tell.
            if let Some(component) = self.components.get_mut(string(id))
                && (change["Force"] == true || may_pass(string(&component["State"]), state))
            {
                component["State"] = state.into();
            }
        }
        Response::new(204, "")
    }
}

fn may_pass(from: &str, to: &str) -> bool {
    match to {
        "Off" | "Ready" => ["Off", "On", "Standby", "Halt", "Ready"].contains(&from),
        "On" => ["Off", "On", "Standby", "Halt"].contains(&from),
        "Standby" | "Halt" => from == "Ready",
        _ => false,
    }
}
