//! Telling SMD what its nodes are made of.

use rackboot_contract::api::Hardware;
use rackboot_contract::model::NodeId;
use reqwest::Method;
use serde_json::{Value, json};

use super::api::Api;
use super::not_stored;
use super::write_back::write;
use crate::hardware::views::outlines;
use crate::serve::Shared;
use crate::sync::web::Trouble;
use crate::xname::Xname;

const NODES_PER_CALL: usize = 200;

/// None if no more is known of it than how it asks for an address.
fn location(xname: &Xname, Hardware { serial, summary, .. }: Hardware) -> Option<Value> {
    summary.model.as_ref().or(summary.cpu.as_ref())?;
    let word = |text: &Option<String>| {
        text.as_deref().unwrap_or_default().replace(|letter: char| !letter.is_ascii_alphanumeric(), "")
    };
    let ordinal = xname.rsplit_once('n').and_then(|(_, number)| number.parse::<u32>().ok()).unwrap_or(0);
    let unit = match &serial {
        Some(_) => format!("Node.{}.{}", word(&summary.vendor), word(&serial)),
        None => format!("FRUIDfor{}", &**xname),
    };
    // Twins in one chassis can share a serial number, and SMD takes one id for one part.
    let unit = if ordinal > 0 && serial.is_some() { format!("{unit}.n{ordinal}") } else { unit };
    Some(json!({
        "ID": &**xname, "Type": "Node", "Ordinal": ordinal, "Status": "Populated",
        "HWInventoryByLocationType": "HWInvByLocNode",
        "NodeLocationInfo": {
            "Id": ordinal.to_string(), "Name": &**xname,
            "ProcessorSummary": {"Count": summary.sockets.unwrap_or(0), "Model": summary.cpu.unwrap_or_default()},
            "MemorySummary": {"TotalSystemMemoryGiB": summary.memory_gib.unwrap_or(0)},
        },
        "PopulatedFRU": {
            "FRUID": unit, "Type": "Node", "HWInventoryByFRUType": "HWInvByFRUNode",
            "NodeFRUInfo": {
                "Manufacturer": summary.vendor.unwrap_or_default(), "Model": summary.model.unwrap_or_default(),
                "SerialNumber": serial.unwrap_or_default(), "BiosVersion": summary.bios.unwrap_or_default(),
            },
        },
    }))
}

pub(super) async fn write_changed(shared: &Shared, api: &Api<'_>) -> Result<(), Trouble> {
    let (sync, intent) = (&shared.sync, shared.tables.load().intent.clone());
    let due = std::mem::take(&mut sync.hardware.lock().unwritten);
    if due.is_empty() {
        return Ok(());
    }
    let mut left: Vec<NodeId> = due.iter().copied().collect();
    let outcome = async {
        let outlines = outlines(shared, &intent.inventory, &|id| due.contains(&id)).map_err(not_stored)?;
        let nodes = intent
            .inventory
            .nodes()
            .filter_map(|node| Some((node.id(), Xname::parse(node.label("xname")?).filter(Xname::is_node)?)));
        let nodes: Vec<_> = nodes.filter_map(|(id, xname)| Some((id, xname, outlines.get(&id)?))).collect();
        let (mut refused, mut failure) = (Vec::new(), None);
        for part in nodes.chunks(NODES_PER_CALL) {
            let entries = part.iter().filter_map(|(_, xname, outline)| {
                outline.brief(shared).map(|brief| location(xname, brief)).transpose()
            });
            let entries: Vec<Value> = entries.collect::<Result<_, _>>().map_err(not_stored)?;
            if !entries.is_empty()
                && let Err(cause) =
                    write(api, Method::POST, "Inventory/Hardware", json!({"Hardware": entries})).await?
            {
                refused.extend(part.iter().map(|(id, ..)| *id));
                failure = Some(format!("cannot write hardware to SMD: {cause}"));
            }
        }
        (left, sync.contact.lock().write_failures[2]) = (refused, failure);
        Ok(())
    }
    .await;
    sync.hardware.lock().unwritten.extend(left);
    outcome
}
