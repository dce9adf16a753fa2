//! TFTP, read-only (RFC 1350), with blksize, tsize, timeout and windowsize (RFC 2347-2349, RFC 7440).

mod packet;
mod transfer;

pub use packet::{ReadRequest, error_packet};
pub use transfer::{Limits, Step, Transfer};

pub const PORT: u16 = 69;
/// RFC 2348.
pub const MAX_BLOCK_SIZE: u16 = 65464;
/// The opcode and the block number.
pub const DATA_HEADER_LEN: usize = 4;
