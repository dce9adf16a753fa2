//! The nodes and domains that the plane is given.

use std::net::Ipv4Addr;
use std::ops::Range;

use rackboot_benchmark::site::Node;
use serde_json::{Value, json};

const FIRST_BMC: Ipv4Addr = Ipv4Addr::new(10, 16, 0, 1);
const NODES_PER_CHASSIS: u32 = 4;

/// A domain, which selects its nodes by their label `rack`.
#[derive(Clone)]
pub struct Rack {
    pub name: String,
    pub numbers: Range<u32>,
}

impl Rack {
    /// Shares the nodes of these numbers evenly between `count` racks.
    pub fn row(numbers: Range<u32>, count: u32) -> Vec<Self> {
        let edge = |rack| numbers.start + (numbers.len() as u64 * u64::from(rack) / u64::from(count)) as u32;
        (0..count)
            .map(|rack| Self { name: format!("r{rack:04}"), numbers: edge(rack)..edge(rack + 1) })
            .collect()
    }

    pub fn size(&self) -> usize {
        self.numbers.len()
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        self.numbers.clone().map(Node)
    }

    /// The names of its nodes, folded.
    pub fn host_range(&self) -> String {
        let [first, last] = [self.numbers.start, self.numbers.end - 1].map(|number| Node(number).name());
        if first == last { first } else { format!("n[{}-{}]", &first[1..], &last[1..]) }
    }

    /// One of its nodes, as an intent has it.
    pub fn record(&self, node: Node) -> Value {
        json!({
            "name": node.name(),
            "interfaces": [{ "mac": node.mac_text(), "ip": node.address() }],
            "bmc": { "mac": bmc_mac(node), "ip": bmc_address(node) },
            "labels": { "rack": self.name, "chassis": chassis(node), "role": "compute", "model": "x4200" },
        })
    }

    fn csv_row(&self, node: Node) -> String {
        let interface = format!("{},{}", node.mac_text(), node.address());
        let bmc = format!("{},{}", bmc_mac(node), bmc_address(node));
        format!("{},{interface},{bmc},{},{},compute,x4200\n", node.name(), self.name, chassis(node))
    }
}

fn bmc_mac(node: Node) -> String {
    node.mac_text().replacen("02:00", "02:01", 1)
}

fn bmc_address(node: Node) -> Ipv4Addr {
    Ipv4Addr::from_bits(FIRST_BMC.to_bits() + node.0)
}

fn chassis(node: Node) -> String {
    format!("c{}", node.0 / NODES_PER_CHASSIS)
}

/// For `node import`.
pub fn nodes_file(racks: &[Rack]) -> String {
    let rows: String = racks.iter().flat_map(|rack| rack.nodes().map(|node| rack.csv_row(node))).collect();
    format!("name,mac,ip,bmc_mac,bmc_ip,rack,chassis,role,model\n{rows}")
}

/// For `apply`.
pub fn domains_file(racks: &[Rack]) -> String {
    let domain = |rack: &Rack| json!({ "name": rack.name, "select": format!("rack={}", rack.name) });
    json!({ "domains": racks.iter().map(domain).collect::<Vec<_>>() }).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_each_node_once_though_they_do_not_divide_evenly() {
        let numbers: Vec<_> = Rack::row(100..110, 3).into_iter().map(|rack| rack.numbers).collect();
        assert_eq!(numbers, [100..103, 103..106, 106..110]);
    }
}
