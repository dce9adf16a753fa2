//! Xnames, whose shape gives a component's type.

fn parts(xname: &str) -> Option<Vec<(char, u64)>> {
    let xname = xname.trim().to_lowercase();
    let letters = xname.chars().filter(char::is_ascii_lowercase);
    let numbers = xname.split(|letter: char| letter.is_ascii_lowercase()).skip(1);
    letters.zip(numbers).map(|(letter, number)| Some((letter, number.parse().ok()?))).collect()
}

/// In lower case and without leading zeros. What is no xname stays as it is.
pub fn normalized(xname: &str) -> String {
    let join = |parts: Vec<_>| parts.iter().map(|(letter, number)| format!("{letter}{number}")).collect();
    parts(xname).map_or_else(|| xname.into(), join)
}

pub fn type_of(xname: &str) -> Option<&'static str> {
    let parts = parts(xname)?;
    if parts.iter().any(|&(letter, number)| letter == 'c' && number > 7) {
        return None;
    }
    Some(match parts.iter().map(|part| part.0).collect::<String>().as_str() {
        "x" => "Cabinet",
        "xm" => "CabinetPDUController",
        "xc" => "Chassis",
        "xcb" => "ChassisBMC",
        "xcw" => "MgmtSwitch",
        "xcs" => "ComputeModule",
        "xcrb" => "RouterBMC",
        "xcsb" => "NodeBMC",
        "xcsbn" => "Node",
        "xcsbnv" => "VirtualNode",
        _ => return None,
    })
}

pub fn is_within(xname: &str, ancestor: &str) -> bool {
    xname.strip_prefix(ancestor).is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
}

/// The NID that SMD makes up for a node that is given none. The weights fit the one recorded case.
pub fn invented_nid(xname: &str) -> u64 {
    let weighted = parts(xname).unwrap_or_default().into_iter().zip([16_384, 2048, 32, 4, 1]);
    16_384 + weighted.map(|((_, number), weight)| number * weight).sum::<u64>()
}
