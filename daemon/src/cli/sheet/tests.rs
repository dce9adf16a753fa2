use super::*;

const CLEAN: &str = "name,mac,ip,bmc_ip,rack\nn1,0c:c4:7a:00:00:01,192.0.2.11,192.0.2.51,r1\nn2,0c:c4:7a:00:00:02,192.0.2.12,,\n";

fn read(bytes: impl AsRef<[u8]>) -> Result<Sheet> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    parse(&crate::text::read(file.path())?)
}

fn nodes(bytes: impl AsRef<[u8]>) -> serde_json::Value {
    let sheet = read(bytes).unwrap();
    assert_eq!(sheet.faults, []);
    sheet.rows.into_iter().map(|row| serde_json::json!([row.name, row.patch])).collect()
}

#[test]
fn a_clean_file_gives_its_nodes() {
    let expected = serde_json::json!([
        ["n1", {"mac": "0c:c4:7a:00:00:01", "ip": "192.0.2.11", "bmc_ip": "192.0.2.51", "labels": {"rack": "r1"}}],
        ["n2", {"mac": "0c:c4:7a:00:00:02", "ip": "192.0.2.12"}],
    ]);
    assert_eq!(nodes(CLEAN), expected);
}

#[test]
fn a_file_as_people_save_it_gives_the_same_nodes() {
    let rows = CLEAN.split_once('\n').unwrap().1;
    for text in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " ,\u{a0}").replace('\n', ",,\n\n , ,\n"),
        format!("Rack 7, delivered in May\n\nname of site:,Example\n{CLEAN}"),
        format!("# Columns: serial, name, mac, ip\n{CLEAN}#n3,0c:c4:7a:00:00:03,192.0.2.13\n# end\n"),
        format!("# {CLEAN}"),
        format!(" Host Name ,MAC Address,IPv4-Address,iDRAC IP address,RACK\n{rows}"),
        CLEAN
            .replace("0c:c4:7a:00:00:01", "\"=\"\"0CC47A000001\"\"\"")
            .replace("0c:c4:7a:00:00:02", "'0cc4.7a00.0002"),
        CLEAN.replace("n1,", "\"N1\",").replace("12,,", "12,N/A"),
        CLEAN.replace("\nn2", "\nname,mac,ip,bmc_ip,rack\nn2"),
    ] {
        assert_eq!(nodes(&text), nodes(CLEAN), "{text:?}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(nodes(utf16), nodes(CLEAN));
}

#[test]
fn passwords_and_unnamed_columns_are_left_out_with_a_note() {
    let sheet = read(",name,mac,ip,BMC Password\n#1,n1,0cc47a000001,192.0.2.11,hunter2\n").unwrap();
    assert!(sheet.rows[0].patch.labels.is_empty());
    assert_eq!(
        sheet.notes,
        [
            "column 1 was left out, as it has no heading",
            "column \"BMC Password\" was left out, as labels are not secret"
        ]
    );
}

#[test]
fn a_doubtful_row_is_named_with_its_line() {
    for (row, cause) in [
        ("r1,n1,0cc47a000001,192.000.002.011", "leading zeros"),
        ("r1,n1,0cc47a000001,192.0.2.11/24", "prefix length"),
        ("r1,n1.example,0cc47a000001,192.0.2.11", "without dots"),
        ("r1,n1,0cc47a000001,192.0.2.11,row 2", "more cells than the header"),
        ("#r1,n1,0cc47a000001,192.0.2.11", "may be a comment"),
        ("\"19 inch,n1,0cc47a000001,192.0.2.11\nr1,n2,0cc47a000002,192.0.2.12", "quote is not closed"),
    ] {
        let faults =
            read(format!("rack,name,mac,ip\n\n\"two\nlines\",n0,0cc47a000000,192.0.2.10\n\n{row}\n"))
                .unwrap()
                .faults;
        assert!(matches!(&faults[..], [(Some(6), fault)] if fault.contains(cause)), "{row}: {faults:?}");
    }
}

#[test]
fn a_file_that_is_no_list_of_nodes_is_refused() {
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (b"name,mac,ip\n", "no nodes"),
        (b"n1,0cc47a000001,192.0.2.11\n", "no header row"),
        (b"title\nname,mac\n", "line 2: the header has no column ip"),
        (b"name,mac,ip,Rack,rack \n", "two columns are called rack"),
        (b"name,mac,ip,room\nn1,0cc47a000001,192.0.2.11,B\xfcro\n", "line 2: this is not UTF-8"),
    ] {
        let error = format!("{:#}", read(bytes).err().unwrap());
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_node_can_have_only_ipv6_or_an_address_from_another_server() {
    let addresses = |text: &str| {
        let sheet = parse(text).unwrap();
        let rows = sheet.rows.iter().map(|row| format!("{:?} {:?}", row.patch.ip, row.patch.ipv6));
        rows.chain(sheet.faults.into_iter().map(|(_, fault)| fault)).collect::<Vec<_>>()
    };
    assert_eq!(
        addresses("name,Port GUID,IPv6 Address\nn1,0x0c42a10300123456,2001:DB8::11"),
        ["None Some(2001:db8::11)"]
    );
    assert_eq!(
        addresses(
            "name,mac,ip,ipv6\nn1,020000000001,,2001:db8::11\nn2,020000000002,DHCP,\nn3,020000000003,192.0.2.3,-"
        ),
        ["None Some(2001:db8::11)", "None None", "Some(192.0.2.3) None"]
    );
    for (text, cause) in [
        ("name,mac,ip,ipv6\nn1,020000000001,,", "ip is empty"),
        ("name,mac,ipv6\nn1,020000000001,", "ipv6 is empty"),
        ("name,mac,ip\nn1,020000000001,2001:db8::11", "a column called ipv6"),
        ("name,mac,ipv6\nn1,020000000001,2001:db8::11/64", "leave out the prefix length"),
    ] {
        assert!(addresses(text).last().unwrap().contains(cause), "{text}");
    }
}
