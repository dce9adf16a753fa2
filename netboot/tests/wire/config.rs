//! A wrong configuration is refused with its cause.

use rackboot_netboot::config::Config;

const NETWORK: &str = "[[network]]\ninterface = 'prov0'\nsubnet = '192.0.2.0/24'\n";

const SIX: &str = "[[network]]\ninterface = 'prov0'\nsubnet = '2001:db8::/64'\n";
const CLASS: &str = "[[class]]\nname = 'leaf'\n";

#[test]
fn each_mistake_is_named() {
    let record = |name: &str, kind: &str, value: &str| {
        format!("[[dns_record]]\nname = '{name}'\ntype = '{kind}'\nvalue = '{value}'\n")
    };
    for (text, cause) in [
        (String::new(), "no network to serve"),
        (format!("colour = 1\n{NETWORK}"), "unknown field `colour`"),
        (format!("{NETWORK}gateway = '192.0.2.1'"), "unknown field `gateway`"),
        (format!("dns_domain = 'a b'\n{NETWORK}"), "not a domain name"),
        (format!("dns_forwarders = ['dns.example']\n{NETWORK}"), "not an IP address"),
        ("[[network]]\nsubnet = '192.0.2.1/24'".into(), "write subnet = \"192.0.2.0/24\""),
        ("[[network]]\nlease_time = 60".into(), "needs a subnet, an interface or both"),
        ("[[network]]\ninterface = 'a'\npool = '192.0.2.5-192.0.2.6'".into(), "need a subnet"),
        (format!("{NETWORK}[[network]]\nsubnet = '192.0.2.128/25'"), "overlaps"),
        (format!("{NETWORK}pool = '192.0.2.200-250'"), "two whole addresses"),
        (format!("{NETWORK}pool = '192.0.2.9-192.0.2.5'"), "above its last"),
        (format!("{NETWORK}pool = '192.0.2.200-192.0.2.255'"), "pool: 192.0.2.255 is not a host address"),
        (format!("{NETWORK}pool = '0.0.0.0-255.255.255.255'"), "more than 262,144"),
        (format!("{NETWORK}router = '192.0.3.1'"), "router: 192.0.3.1"),
        (format!("{NETWORK}lease_time = '1y'"), "not a length of time"),
        (
            format!("{NETWORK}options = [{{ code = 54, ips = ['192.0.2.9'] }}]"),
            "option 54 is one that rackboot works out",
        ),
        (format!("{NETWORK}options = [{{ code = 17 }}]"), "exactly one of"),
        (format!("{NETWORK}mtu = 1400\noptions = [{{ code = 26, u16 = 9000 }}]"), "option 26 is set twice"),
        (
            format!("{NETWORK}options = [{{ code = 224, text = '{}' }}]", "x".repeat(1000)),
            "has room for 1000",
        ),
        (format!("{NETWORK}options = [{{ code = 300, u8 = 1 }}]"), "past 255"),
        (format!("{NETWORK}proxy = true\npool = '192.0.2.5-192.0.2.6'"), "pool is for the other DHCP server"),
        (
            format!("{NETWORK}proxy = true\n[[network]]\ninterface = 'prov0'\nsubnet = '10.0.0.0/24'"),
            "both or neither",
        ),
        (format!("{NETWORK}router_advertisements = true"), "an IPv6 subnet"),
        (format!("{NETWORK}dns = ['2001:db8::1']"), "other IP version"),
        (format!("{SIX}router = '2001:db8::fe'"), "router is only for IPv4"),
        (format!("{SIX}pool = '2001:db8::1:0-2001:db8::ffff:0:0'"), "more than 262,144"),
        (format!("{SIX}pool = '192.0.2.5-2001:db8::9'"), "mixes"),
        (format!("{SIX}pool = '192.0.2.5-192.0.2.6'"), "not a host address"),
        (format!("{SIX}options = [{{ code = 59, text = 'x' }}]"), "option 59 is one that rackboot works out"),
        (SIX.replace("2001:db8", "fe80"), "unique local"),
        (format!("{NETWORK}{CLASS}url = '/files/x'"), "it needs a kind"),
        (format!("{NETWORK}{CLASS}kind = 'cisco'"), "expected one of `onie`"),
        (format!("{NETWORK}{CLASS}vendor_class = 'Arista*'"), "without a *"),
        (format!("{NETWORK}{CLASS}kind = 'onie'\nurl = 'installer.bin'"), "/files/NAME"),
        (format!("{NETWORK}{CLASS}kind = 'onie'\nurl = '/files/{{serial}}'"), "only {name} and {mac}"),
        (
            format!("{NETWORK}{CLASS}kind = 'arista'\nurl = '/files/x'\nboots = true"),
            "cannot go in option 67",
        ),
        (format!("{NETWORK}{CLASS}kind = 'onie'\n{CLASS}kind = 'sonic'"), "two classes are named leaf"),
        (format!("{NETWORK}{}", record("a.b", "A", "192.0.2.5")), "ambiguous"),
        (format!("{NETWORK}{}", record("a", "SRV", "6817 head")), "0 0 6817 head1"),
        (
            format!("{NETWORK}{}{}", record("a", "CNAME", "b"), record("a", "A", "192.0.2.5")),
            "no other record",
        ),
    ] {
        let error = Config::parse(&text).and_then(|config| config.check()).expect_err(&text).to_string();
        assert!(error.contains(cause), "{text}\ngave: {error}");
    }
}
