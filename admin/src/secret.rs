//! Making secrets and ids that no one can guess.

use rackboot_contract::model::Digest;
use rackboot_contract::sync::Nonce;
use sha2::{Digest as _, Sha256};

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

pub fn new_nonce() -> Nonce {
    Nonce(random())
}

pub fn new_secret() -> String {
    new_nonce().to_string()
}

/// Secrets are random, so a plain hash hides them as well as a slow one would.
pub fn digest_of(bytes: impl AsRef<[u8]>) -> Digest {
    Digest(Sha256::digest(bytes).into())
}
