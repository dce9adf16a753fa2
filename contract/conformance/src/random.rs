//! Random content, so that no run meets the names, credentials or files of another.

pub fn bytes(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).expect("the system has random bytes");
    bytes
}

/// 128 bits in hexadecimal.
pub fn id() -> String {
    hex::encode(bytes(16))
}
