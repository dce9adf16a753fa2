//! `apply`, and requests that are refused.

use serde_json::json;

use crate::fixture::assert_says;
use crate::rack::attempt;
use crate::rig::*;

const CLUSTER: &str = "
allocations:
  - name: cluster
    replicas: 2
    pack: chassis
    parts:
      - {name: head, count: 1, select: 'role=head', launch: {profile: linux, start: manual}}
      - {name: workers, count: 1, launch: {profile: job}}
";

#[test]
fn apply_makes_it_once_and_export_leaves_it_out() {
    let controller = lone(4);
    let (daemon, bmcs) = (&controller.daemon, controller.bmcs(1..=4));
    for edit in ["n[1,3] --label chassis=a", "n[2,4] --label chassis=b", "n[1-2] --label role=head"] {
        daemon.cli(&format!("node set {edit}"));
    }
    controller.write("cluster.yaml", CLUSTER);
    daemon.cli("apply cluster.yaml --dry-run");
    assert!(listed(daemon).is_empty());

    daemon.cli("apply cluster.yaml");
    let made = view(daemon, "cluster");
    assert_eq!(members(&made), ["n1", "n3", "n2", "n4"]);
    assert_eq!(daemon.cli("group export ranges allocation.part=workers").trim(), "n[3-4]");
    bmcs[2..].iter().for_each(wait_for_launch);
    assert_eq!([1, 3].map(|number| controller.boot(number).cmdline), ["host=n1", "job=n3"]);

    daemon.cli("apply cluster.yaml");
    controller.write("changed.yaml", CLUSTER.replace("replicas: 2", "replicas: 1"));
    assert_says(&daemon.refusal("apply changed.yaml"), "remove it first");
    assert_eq!(view(daemon, "cluster")["id"], made["id"]);
    assert_eq!(bmcs.iter().map(|bmc| bmc.commands().len()).collect::<Vec<_>>(), [0, 0, 3, 3]);
    assert!(!daemon.cli("export").contains("allocation"));
}

#[test]
fn one_file_can_bring_an_allocation_and_its_profile() {
    let controller = lone(1);
    let part = json!({"name": "main", "count": 1, "launch": {"profile": "fresh", "start": "manual"}});
    let objects = json!({
        "allocations": [{"name": "train", "parts": [part]}],
        "profiles": [{"name": "fresh", "kernel": "vmlinuz", "cmdline": "fresh"}],
    });
    controller.write("all.json", objects.to_string());
    controller.daemon.cli("apply all.json --dry-run");
    controller.daemon.cli("apply all.json");
    assert_eq!(controller.boot(1).cmdline, "fresh");
}

#[test]
fn bad_arguments_are_refused_at_either_end() {
    let (controller, site) = (lone(1), site_with(&[1]));
    controller.daemon.cli("profile set alma --install --kernel vmlinuz");
    site.set_profile("alma --install");
    for server in [&*controller.daemon, &*site.plane] {
        for (arguments, words) in [
            ("--count 0 --profile job", "above zero"),
            ("--count 4294967295 --replicas 1000 --profile job", "nodes"),
            ("--count 1 --profile none", "there is no profile none"),
            ("--count 1 --profile alma", "installer"),
            ("--count 1 --profile job --select @none", "there is no group none"),
            ("--count 1 --profile job --device-profile none", "there is no device profile none"),
            ("--count 1 --profile job --replicas 0", "1 to 1000 replicas"),
            ("--count 1 --profile job --replicas 1001", "1 to 1000 replicas"),
            ("--count 1 --profile job --lifetime 0", "above zero"),
        ] {
            assert_says(&server.refusal(&format!("allocation add bad {arguments}")), words);
        }
        for arguments in ["--lifetime soon", "--lifetime 99999d", "--start kick", "--pack a --spread b"] {
            let output = attempt(server, &format!("allocation add bad --count 1 --profile job {arguments}"));
            assert_eq!(output.status.code(), Some(2), "{output:?}");
        }
        for verb in ["show", "remove"] {
            assert_says(&server.refusal(&format!("allocation {verb} bad")), "no allocation bad");
        }
        assert!(listed(server).is_empty());
    }
}

#[test]
fn bad_files_are_refused() {
    let controller = lone(1);
    let part =
        |name: &str| json!({"name": name, "count": 1, "launch": {"profile": "job", "start": "manual"}});
    let many: Vec<_> = (0..17).map(|number| part(&format!("p{number}"))).collect();
    for (mut allocation, words) in [
        (json!({"parts": []}), "1 to 16 parts"),
        (json!({"parts": many}), "1 to 16 parts"),
        (json!({"parts": [part("a"), part("a")]}), "a name of its own"),
        (json!({"parts": [part("a")], "spread": "rack", "strict": true}), "or spread"),
        (json!({"parts": [part("a")], "priority": 1}), "priority"),
        (json!({"parts": [{"name": "a", "count": 1}]}), "launch"),
    ] {
        allocation["name"] = json!("bad");
        controller.write("bad.json", json!({"allocations": [allocation]}).to_string());
        assert_says(&controller.daemon.refusal("apply bad.json"), words);
    }
    assert!(listed(&controller.daemon).is_empty());
}

#[test]
fn one_bad_allocation_in_a_file_keeps_the_others_from_being_made() {
    let controller = lone(2);
    let daemon = &controller.daemon;
    let one = |name, profile| {
        format!("{{name: {name}, parts: [{{name: p, count: 1, launch: {{profile: {profile}}}}}]}}")
    };
    for (second, words) in [(one("b", "jb"), "no profile jb"), (one("a", "linux"), "another has that name")] {
        std::fs::write(daemon.path("two.yaml"), format!("allocations: [{}, {second}]", one("a", "job")))
            .unwrap();
        for line in ["apply two.yaml --dry-run", "apply two.yaml"] {
            let message = daemon.refusal(line);
            [words, "no allocation was made"].iter().for_each(|words| assert_says(&message, words));
        }
    }
    assert!(listed(daemon).is_empty());
}

#[test]
fn slips_are_named() {
    let controller = lone(2);
    let daemon = &controller.daemon;
    assert_says(
        &daemon.refusal("allocation add a --count 1 --profile job --spread rakc"),
        "no node has the label rakc",
    );
    daemon.cli("node set n2 --label allocatable=no");
    for (name, words) in [("n9", "no node matches part main"), ("n2", "has allocatable=true")] {
        let view = add_manual(daemon, &format!("{name} --count 1 --select {name}"));
        assert_says(view["message"].as_str().unwrap(), words);
    }
    assert_says(&daemon.refusal("profile set job --install"), "not as an installer");
}
