//! `/groups`, `/partitions` and `/memberships`.

use serde_json::{Value, json};

use super::{Members, Smd, conflict, created};
use crate::stand_in::{Request, Response, list, string};

impl Smd {
    pub(super) fn answer_memberships(&mut self, request: &Request, path: &[&str], body: &Value) -> Response {
        match (request.method.as_str(), path) {
            ("GET", ["groups"]) => Response::json(200, self.groups.iter().map(group).collect()),
            ("GET", ["partitions"]) => Response::json(200, self.partitions.iter().map(partition).collect()),
            ("GET", ["partitions", name]) => match self.partitions.get_key_value(*name) {
                Some(found) => Response::json(200, partition(found)),
                None => Response::problem(404, &format!("No such partition: {name}")),
            },
            ("GET", ["memberships"]) => {
                Response::json(200, self.components.keys().map(|id| self.membership(id)).collect())
            }
            ("GET", ["memberships", id]) => Response::json(200, self.membership(id)),
            ("POST", ["groups"]) => {
                let label = string(&body["label"]).to_lowercase();
                if self.groups.contains_key(&label) {
                    return conflict("group that has the same label or duplicate ids found in request");
                }
                let members = members(body);
                if !members.ids.iter().all(|id| self.components.contains_key(id)) {
                    return no_component();
                }
                self.groups.insert(label.clone(), members);
                created(&format!("groups/{label}"))
            }
            ("POST", ["partitions"]) => {
                self.partitions.insert(string(&body["name"]).into(), members(body));
                created(&format!("partitions/{}", string(&body["name"])))
            }
            (method, ["groups", label, rest @ ..]) => {
                self.answer_group(method, &label.to_lowercase(), rest, body)
            }
            _ => Response::no_route(),
        }
    }

    fn answer_group(&mut self, method: &str, label: &String, path: &[&str], body: &Value) -> Response {
        let Some(found) = self.groups.get_mut(label) else {
            return Response::problem(404, &format!("No such group: {label}"));
        };
        match (method, path) {
            ("GET", []) => Response::json(200, group((label, found))),
            ("GET", ["members"]) => Response::json(200, json!({"ids": found.ids})),
            ("PATCH", []) => {
                found.description = string(&body["description"]).into();
                Response::new(204, "")
            }
            ("POST", ["members"]) => match string(&body["id"]) {
                id if !self.components.contains_key(id) => no_component(),
                id if found.ids.insert(id.into()) => created(&format!("groups/{label}/members/{id}")),
                _ => conflict("member in the same group"),
            },
            ("PUT", ["members"]) => {
                found.ids = members(&json!({"members": body})).ids;
                let uri = |id| json!({"URI": format!("/hsm/v2/groups/{label}/members/{id}")});
                Response::json(201, found.ids.iter().map(uri).collect())
            }
            _ => Response::no_route(),
        }
    }

    pub fn groups_of(&self, xname: &str) -> Vec<&str> {
        self.groups
            .iter()
            .filter(|(_, group)| group.ids.contains(xname))
            .map(|(label, _)| label.as_str())
            .collect()
    }

    /// Makes the group if need be.
    pub fn add_to_group(&mut self, label: &str, xnames: impl IntoIterator<Item = String>) {
        self.groups.entry(label.into()).or_default().ids.extend(xnames);
    }

    fn membership(&self, id: &str) -> Value {
        let partition = self.partitions.iter().find(|(_, partition)| partition.ids.contains(id));
        json!({"id": id, "groupLabels": self.groups_of(id), "partitionName": partition.map_or("", |(name, _)| name)})
    }
}

fn group((label, members): (&String, &Members)) -> Value {
    json!({"label": label, "description": members.description, "members": {"ids": members.ids}})
}

fn partition((name, members): (&String, &Members)) -> Value {
    json!({"name": name, "members": {"ids": members.ids}})
}

fn members(body: &Value) -> Members {
    let ids = list(&body["members"]["ids"]).iter().map(|id| string(id).into()).collect();
    Members { description: string(&body["description"]).into(), ids }
}

fn no_component() -> Response {
    Response::problem(400, "linked component does not exist")
}
