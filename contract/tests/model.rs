//! Selectors, resolution, templates and the rules of an edit.

use rackboot_contract::addressing::{Addressing, Subnet};
use rackboot_contract::edit::{self, Context, Report};
use rackboot_contract::intent::Intent;
use rackboot_contract::model::{Node, NodeId};
use rackboot_contract::selector::{Selector, fold};
use serde_json::{Value, json};

struct Site {
    intent: Intent,
    addressing: Addressing,
    edits: u64,
}

fn node(name: &str, number: u8, labels: Value) -> Value {
    json!({"name": name, "labels": labels, "interfaces": [{"mac": format!("2:0:0:0:0:{number:x}"), "ip": format!("192.0.2.{number}")}]})
}

impl Site {
    fn new() -> Self {
        let server = "192.0.2.1".parse().unwrap();
        let subnet = Subnet {
            proxy: false,
            net: "192.0.2.0/24".parse().unwrap(),
            pool: "192.0.2.200-192.0.2.250".parse().ok(),
            router: "192.0.2.254".parse().ok(),
            server: Some(server),
        };
        let addressing = Addressing {
            subnets: vec![subnet],
            own_addresses: vec![server],
            domain: "cluster.internal".into(),
            http_port: 80,
        };
        let mut site = Self { intent: Intent::default(), addressing, edits: 0 };
        let nodes = [
            node("r1n01", 11, json!({"rack": "r1", "cores": "64"})),
            node("r1n02", 12, json!({"rack": "r1", "cores": "128"})),
            node("r2n01", 21, json!({"rack": "r2", "cores": "many"})),
            node("login9", 9, json!({})),
            node("login10", 10, json!({})),
        ];
        site.edit(json!({"apply": {"nodes": nodes}})).unwrap();
        site
    }

    fn edit(&mut self, edit: Value) -> Result<Report, String> {
        self.edits += 1;
        let context = Context {
            addressing: &self.addressing,
            leases: &[("192.0.2.199".parse().unwrap(), "2:0:0:0:9:9".parse().unwrap())].into(),
            now_unix_ms: 0,
            first_new_id: NodeId(self.edits << 32),
            sheets: None,
        };
        let plan = edit::plan(&self.intent, serde_json::from_value(edit).unwrap(), context);
        let plan =
            plan.map_err(|problems| problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))?;
        self.intent = plan.next;
        Ok(plan.report)
    }

    fn set(&mut self, nodes: &str, patch: Value) -> Result<Report, String> {
        self.edit(json!({"set_nodes": {"nodes": nodes, "patch": patch}}))
    }

    fn profile(&mut self, name: &str, mut patch: Value) -> Result<Report, String> {
        patch["kernel"] = json!({"source": "/k", "sha256": "ab".repeat(32), "size": 1});
        self.edit(json!({"set_profile": {"name": name, "patch": patch}}))
    }

    fn select(&self, selector: &str) -> String {
        fold(selector.parse::<Selector>().unwrap().select(&self.intent.inventory).map(|node| node.name()))
    }

    fn boots(&self, name: &str) -> String {
        let resolution = self.intent.resolve(self.intent.inventory.node(name).unwrap());
        format!("{}: {resolution}", resolution.profile().map_or("disk", |live| live.name()))
    }
}

#[track_caller]
fn assert_refused(outcome: Result<Report, String>, cause: &str) {
    let problems = outcome.expect_err(cause);
    assert!(problems.contains(cause), "expected {cause:?} in: {problems}");
}

#[test]
fn selectors_choose_by_name_range_and_label() {
    let mut site = Site::new();
    site.set("login9", json!({"aliases": ["head"]})).unwrap();
    for (selector, chosen) in [
        ("all", "login[9-10],r1n[01-02],r2n01"),
        ("R1N01, head", "login9,r1n01"),
        ("r[1-2]n[01,03-40]", "r1n01,r2n01"),
        ("r1n[1-2]", ""),
        ("login[9-10]", "login[9-10]"),
        ("login[09-10]", "login10"),
        ("*n01", "r1n01,r2n01"),
        ("r*,!r1n[01-09]", "r2n01"),
        ("rack=r1", "r1n[01-02]"),
        ("rack=r[2-9]", "r2n01"),
        ("rack!=*", "login[9-10]"),
        ("rack=r1,cores>64", "r1n02"),
        ("cores>=64,cores<=64", "r1n01"),
        ("r2n01,r1n01,rack != r2", "r1n01"),
    ] {
        assert_eq!(site.select(selector), chosen, "{selector}");
    }
}

#[test]
fn a_wrong_selector_says_why() {
    for (selector, cause) in [
        ("", "empty term"),
        ("n1 n2", "commas"),
        ("n[1-", "do not pair"),
        ("n[9-1]", "backwards"),
        ("n[1-05]", "padded differently"),
        ("n[a-c]", "not a range"),
        ("n[0-9999][0-9999]", "million"),
        ("cores>many", "needs a number"),
        ("@g.pu", "not a usable name"),
        ("!n1&@gpu", "an exclusion cannot"),
    ] {
        assert!(selector.parse::<Selector>().unwrap_err().to_string().contains(cause), "{selector}");
    }
}

#[test]
fn folded_names_select_exactly_those_names() {
    for seed in 0..200 {
        let (mut random, mut site) = (fastrand::Rng::with_seed(seed), Site::new());
        let mut name = |_| {
            let (number, width) = (random.u32(..12) + 92 * u32::from(random.bool()), random.usize(..4));
            format!(
                "{}{number:0width$}{}",
                ["n", "n1x", "", "n-"][random.usize(..4)],
                ["", "", "b"][random.usize(..3)]
            )
        };
        let names: std::collections::BTreeSet<String> = (0..60).map(&mut name).collect();
        let nodes: Vec<Value> =
            (30..).zip(&names).map(|(number, name)| node(name, number, json!({}))).collect();
        site.edit(json!({"apply": {"nodes": nodes}})).unwrap();
        let wanted: Vec<&str> = names.iter().map(String::as_str).filter(|_| random.u8(..4) > 0).collect();
        let selector: Selector = fold(wanted.iter().copied()).parse().unwrap();
        assert_eq!(
            selector.select(&site.intent.inventory).map(|node| node.name()).collect::<Vec<_>>(),
            wanted,
            "seed {seed}"
        );
        assert_eq!(selector.unknown_names(&site.intent.inventory), [""; 0], "seed {seed}");
    }
}

#[test]
fn a_node_comes_back_whole_after_edits_of_its_neighbours() {
    let mut site = Site::new();
    let whole = json!({
        "name": "full", "aliases": ["a", "b"], "profile": "local-disk", "firmware": "bios", "local_boot": "exit",
        "interfaces": [{"name": "eth0", "mac": "02:00:00:00:01:01", "ip": "192.0.2.50", "ipv6": "2001:db8::1"}, {"name": "ib0", "ip": "10.0.0.1"}],
        "bmc": {"mac": "02:00:00:00:01:02"}, "labels": {"größe": "zwölf", "empty": ""}, "vars": {"key": "line\nline"},
    });
    site.edit(json!({"apply": {"nodes": [whole]}})).unwrap();
    site.set("r1n01", json!({"labels": {"longer": "than before"}})).unwrap();
    site.edit(json!({"remove_nodes": {"nodes": "login*"}})).unwrap();
    let inventory = &site.intent.inventory;
    assert_eq!(inventory.node("full").unwrap().to_node(), serde_json::from_value::<Node>(whole).unwrap());
    assert_eq!(inventory.by_name(b"full-ib0").unwrap().ip(), "10.0.0.1".parse().ok());
    assert!(inventory.node("a").is_none() && inventory.node("login9").is_none());
}

#[test]
fn a_renamed_node_keeps_its_id_and_a_repeated_edit_changes_nothing() {
    let mut site = Site::new();
    let id = site.intent.inventory.node("login9").unwrap().id();
    assert_eq!(site.set("login9", json!({"name": "head"})).unwrap().changed_nodes.len(), 1);
    assert_eq!(site.intent.inventory.node("head").unwrap().id(), id);
    assert_eq!(
        site.set("rack=r1", json!({"labels": {"rack": "r1"}})).unwrap(),
        Report { unchanged: 2, ..Report::default() }
    );
}

#[test]
fn two_nodes_can_swap_addresses_in_one_edit() {
    let rows = json!([["r1n01", {"ip": "192.0.2.12"}], ["r1n02", {"ip": "192.0.2.11"}]]);
    assert_eq!(Site::new().edit(json!({"import_nodes": rows})).unwrap().changed_nodes.len(), 2);
}

#[test]
fn each_clash_and_misplaced_address_is_refused() {
    let mut site = Site::new();
    for (patch, cause) in [
        (json!({"mac": "02:00:00:00:00:0c"}), "r1n01: MAC address 02:00:00:00:00:0c is also used by r1n02"),
        (json!({"bmc_ip": "192.0.2.12"}), "r1n01: address 192.0.2.12 is also used by r1n02"),
        (json!({"bmc_ip": "192.0.2.11"}), "address 192.0.2.11 is given twice"),
        (json!({"aliases": ["r1n02"]}), "name r1n02 is also used by r1n02"),
        (json!({"name": "r1n02"}), "name r1n02 is also used"),
        (json!({"ip": "192.0.3.5"}), "is in no subnet"),
        (json!({"ip": "192.0.2.200"}), "is in the pool 192.0.2.200-192.0.2.250"),
        (json!({"bmc_ip": "192.0.2.1"}), "BMC address 192.0.2.1 is the server's own"),
        (json!({"ip": "192.0.2.254"}), "is the router"),
        (json!({"ip": "192.0.2.255"}), "broadcast address"),
        (json!({"ip": "192.0.2.199"}), "still leased to 02:00:00:00:09:09"),
        (json!({"profile": "nope"}), "there is no profile nope"),
        (json!({"unset": ["mac", "ip"]}), "needs a MAC or an IP address"),
        (json!({"unset": ["colour"]}), "cannot unset"),
        (json!({"labels": {"long": "x".repeat(256)}}), "longer than 255 bytes"),
    ] {
        assert_refused(site.set("r1n01", patch), cause);
    }
    assert_refused(site.set("r1n[01-04]", json!({})), "no node is named r1n[03-04]");
    assert_refused(site.set("all,!r1n[1-2]", json!({})), "an exclusion in all,!r1n[1-2] matches no node");
    assert_refused(site.set("rak!=r1", json!({})), "no node has the label rak");
    site.set("login9", json!({"ip": "192.0.2.199", "mac": "2:0:0:0:9:9"})).unwrap();
    assert_refused(site.set("rack=r9", json!({})), "no node matches");
    assert!(site.set("r1n01", json!({"bmc_ip": "10.0.0.1"})).unwrap().notes[0].contains("no DHCP"));
}

#[test]
fn a_pin_beats_priority_which_beats_the_disk_and_a_tie_is_refused() {
    let mut site = Site::new();
    site.profile("base", json!({"select": "r*"})).unwrap();
    assert_refused(
        site.profile("big", json!({"select": "cores>64"})),
        "r1n02: profiles base and big both select it",
    );
    let report = site.profile("big", json!({"select": "cores>64", "priority": 1})).unwrap();
    assert_eq!(json!(report.next_boots), json!([{"profile": "big", "revision": 1, "nodes": ["r1n02"]}]));
    site.set("r1n01", json!({"profile": "big"})).unwrap();
    assert_eq!(
        ["r1n01", "r1n02", "r2n01", "login9"].map(|name| site.boots(name)),
        ["big: pinned", "big: selected by cores>64", "base: selected by r*", "disk: no profile selects it"]
    );

    site.set("r2n01", json!({"profile": "local-disk"})).unwrap();
    assert_eq!(site.boots("r2n01"), "disk: pinned to local-disk");
    assert_refused(
        site.edit(json!({"remove_profile": {"name": "big"}})),
        "r1n01: it is pinned to profile big",
    );
    site.profile("spare", json!({"select": "role=spare"})).unwrap();
    assert_refused(site.set("r1n02", json!({"labels": {"role": "spare", "cores": "1"}})), "both select it");
}

#[test]
fn each_change_of_a_profile_is_a_revision_and_five_are_kept() {
    let mut site = Site::new();
    for number in [1, 2, 2, 3, 4, 5, 6, 7] {
        site.profile("p", json!({"cmdline": format!("v={number}")})).unwrap();
    }
    assert_eq!(
        site.intent.profiles["p"].revisions.iter().map(|revision| revision.number).collect::<Vec<_>>(),
        [3, 4, 5, 6, 7]
    );
}

#[test]
fn every_template_value_renders() {
    let mut site = Site::new();
    site.set(
        "r1n01",
        json!({"aliases": ["a"], "ipv6": "2001:db8::1", "bmc_ip": "192.0.2.99", "vars": {"v": "1"}}),
    )
    .unwrap();
    let template = "{{name}} {{aliases[0]}} {{mac}} {{ip}}/{{prefix}} {{ipv6}} {{netmask}} {{router}} {{bmc_ip}} {{labels.rack|upper}}\n\
                    {{vars.v}} {{vars.none|default('d')}} {% if vars.none %}x{% endif %} {{domain}} {{server}} {{server_url}} {{profile}}.{{revision}}";
    site.profile("p", json!({"cmdline": template, "select": "r1n01"})).unwrap();
    let lines: Vec<_> = site.intent.live_profiles()[0]
        .cmdlines(site.intent.inventory.node("r1n01").unwrap(), &site.addressing)
        .collect();
    let expected = "r1n01 a 02:00:00:00:00:0b 192.0.2.11/24 2001:db8::1 255.255.255.0 192.0.2.254 192.0.2.99 R1 1 d cluster.internal 192.0.2.1 http://192.0.2.1 p.1";
    assert_eq!(lines, [Ok(expected.into())]);
}

#[test]
fn a_command_line_that_would_fail_or_act_is_refused_when_it_is_written() {
    let mut site = Site::new();
    for (cmdline, cause) in [
        ("{{ name", "not a valid template"),
        ("{{ hostname }}", "uses `hostname`, but the values are: name,"),
        ("{{ labels.rack }}", "login9: the command line of profile p has no value for `labels.rack`"),
        ("a || shell", "lone `||`"),
        ("ip=${ip}", "iPXE would expand"),
        ("quiet #x", "comment"),
        ("initrd=x", "names the initrds itself"),
        ("“quiet”", "not plain ASCII"),
        ("{{ name * 500 }}", "keeps only 2047"),
        (
            "{% for a in range(9999) %}{% for b in range(9999) %}{{ name }}{% endfor %}{% endfor %}",
            "limit of work",
        ),
    ] {
        assert_refused(site.profile("p", json!({"cmdline": cmdline, "select": "all"})), cause);
    }
    site.profile("p", json!({"cmdline": "{{ labels.rack }}", "select": "r*"})).unwrap();
    assert_refused(site.set("r1n01", json!({"labels": {"rack": "a && shell"}})), "lone `&&`");
    assert_refused(site.set("r1n01", json!({"unset": ["labels.rack"]})), "no value");
}

#[test]
fn the_index_of_domains_places_a_node_where_trying_each_selector_would() {
    let selectors = [
        "all",
        "r1n01",
        "r[1-2]n01",
        "login*,r2n01",
        "*9",
        "rack=r1",
        "rack=r*",
        "rack=*,cores>64",
        "rack!=r1",
        "r1*,cores=64",
        "!login9",
    ];
    for (first, second) in
        selectors.iter().flat_map(|first| selectors.iter().map(move |second| (first, second)))
    {
        let mut site = Site::new();
        let matches = |text: &str, node| text.parse::<Selector>().unwrap().matches(node);
        let overlap = site.intent.inventory.nodes().any(|node| matches(first, node) && matches(second, node));
        let domains = json!([{"name": "a", "select": first}, {"name": "b", "select": second}]);
        match site.edit(json!({"apply": {"domains": domains}})) {
            Err(refusal) => assert!(overlap && refusal.contains("two domains, a and b"), "{first} {second}"),
            Ok(_) => {
                site.set("login10", json!({"vars": {"moved": "last"}})).unwrap();
                let names = |domain| fold(site.intent.nodes_in(domain).map(|node| node.name()));
                assert_eq!(
                    (overlap, names("a"), names("b")),
                    (false, site.select(first), site.select(second))
                );
            }
        }
    }
}

#[test]
fn only_a_root_image_beyond_the_served_networks_needs_the_uplink() {
    let line = "root=live:https://u:p@images.example:8443/r fetch=http://192.0.2.1/r url=http://repo.Cluster.internal/r \
                inst.repo=nfs://head/r inst.ks=http://10.0.0.1/ks log=https://logs.example root=/dev/sda";
    let far =
        rackboot_contract::template::root_hosts(line).filter(|host| !Site::new().addressing.is_near(host));
    assert_eq!(far.collect::<Vec<_>>(), ["images.example", "10.0.0.1"]);
}
