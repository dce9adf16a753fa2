//! `/bootscript`: which record a node gets, and what BSS adds to it.

use serde_json::{Value, json};

use super::{Bss, Storage};
use crate::stand_in::smd::Smd;
use crate::stand_in::{Request, Response, string};

const CHAIN: &str = "chain https://cloud.example/apis/bss/boot/v1/bootscript";

impl Bss {
    pub(super) fn script(&self, request: &Request, smd: &Smd) -> Response {
        let (key, asked) = match ["mac", "name", "nid"].map(|key| request.parameter(key)) {
            [Some(mac), ..] => ("macs", json!(mac)),
            [_, Some(name), _] => ("hosts", json!(name)),
            [_, _, Some(nid)] => ("nids", json!(nid.parse::<u64>().ok())),
            _ => return Response::problem(400, "Need a mac=, name=, or nid= parameter"),
        };
        let node = find_node(smd, key, &asked)
            .filter(|node| smd.component_endpoints.contains_key(string(&node["ID"])));
        let record = node.and_then(|node| match self.storage {
            Storage::Postgres => self.record(key, &asked),
            Storage::Etcd => [&node["ID"], &asked, &node["Role"], &json!("Default")]
                .iter()
                .find_map(|host| self.record("hosts", host)),
        });
        let Some((node, record)) = node.zip(record.filter(|record| record["kernel"].is_string())) else {
            return self.script_for_unknown(string(&asked), request.parameter("arch"));
        };

        let cmdline = self.cmdline(record, node, request.parameter("mac"));
        let [kernel, initrd] = ["kernel", "initrd"].map(|key| presigned(string(&record[key])));
        if request.parameter("json").is_some() {
            let params = format!("kernel {cmdline}");
            return Response::json(
                200,
                json!({"params": params, "kernel": {"path": kernel}, "initrd": {"path": initrd}}),
            );
        }
        let mut script = format!("#!ipxe\nkernel --name kernel {kernel} {cmdline} || goto boot_retry\n");
        if !initrd.is_empty() {
            script += &format!("initrd --name initrd {initrd} || goto boot_retry\n");
        }
        let mac =
            smd.interfaces_of(string(&node["ID"])).next().map_or("", |first| string(&first["MACAddress"]));
        Response::new(
            200,
            format!("{script}boot || goto boot_retry\n:boot_retry\nsleep 30\n{CHAIN}?mac={mac}&retry=1\n\n"),
        )
    }

    fn cmdline(&self, record: &Value, node: &Value, mac: Option<&str>) -> String {
        let initrd = record["initrd"].is_string().then(|| "initrd=initrd".to_owned());
        let mut words: Vec<String> =
            initrd.into_iter().chain(string(&record["params"]).split_whitespace().map(presigned)).collect();
        let additions = [
            ("xname=", Some(string(&node["ID"]).to_owned())),
            ("nid=", node["NID"].as_u64().map(|nid| nid.to_string())),
            ("bss_referral_token=", (self.storage == Storage::Etcd).then(|| fastrand::u64(..).to_string())),
            ("BOOTIF=", mac.map(|mac| format!("01-{}", mac.replace(':', "-")))),
            ("ds=", Some(format!("nocloud-net;s={}/", self.advertised))),
        ];
        for (key, value) in additions {
            if !words.iter().any(|word| word.starts_with(key)) {
                words.extend(value.map(|value| format!("{key}{value}")));
            }
        }
        words.join(" ")
    }

    fn script_for_unknown(&self, mac: &str, architecture: Option<&str>) -> Response {
        match (architecture, self.storage) {
            (None, _) => Response::new(
                200,
                format!("#!ipxe\nsleep 10\n{CHAIN}?mac={mac}&arch=${{buildarch}}&ts=0\n\n"),
            ),
            (Some(_), Storage::Postgres) => Response::new(500, ""),
            (Some(architecture), Storage::Etcd) => Response::problem(
                404,
                &format!(
                    "Unknown MAC {mac} architecture {architecture}: this host not configured for booting."
                ),
            ),
        }
    }
}

/// The node that one entry of a selector names.
pub(super) fn find_node<'a>(smd: &'a Smd, key: &str, value: &Value) -> Option<&'a Value> {
    match key {
        "macs" => {
            let owner = string(&smd.interface_with(string(value))?["ComponentID"]);
            smd.components.get(owner).filter(|node| node["State"] != "Empty")
        }
        "nids" => smd.components.values().find(|node| node["NID"] == *value),
        _ => smd.components.get(string(value)),
    }
}

/// The shape of a signed URL. Nothing follows it.
fn presigned(word: &str) -> String {
    let Some((before, object)) = word.split_once("s3://") else { return word.into() };
    format!(
        "{before}http://127.0.0.1:9000/{object}?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=example\
        &X-Amz-Date=0&X-Amz-Expires=86400&X-Amz-SignedHeaders=host&X-Amz-Signature=0"
    )
}
