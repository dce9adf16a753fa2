//! One transfer. It counts blocks from 1 in 64 bits; only the wire wraps.

use std::ops::Range;
use std::time::Duration;

use tftpd::{Opcode, OptionType, Packet, TransferOption};

use super::{DATA_HEADER_LEN, ReadRequest};
use crate::event::Interruption;

/// IP, UDP and TFTP.
const OVERHEAD_V4: u16 = 32;
const OVERHEAD_V6: u16 = 52;
/// Unless the client names a timeout, the wait doubles from the first value to the second.
const FIRST_TIMEOUT: Duration = Duration::from_millis(500);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(4);
const PATIENCE: Duration = Duration::from_secs(30);
/// How soon a window is sent again after the client has reported a gap at its start.
const GAP_TIMEOUT: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub path_mtu: u16,
    pub is_ipv6: bool,
    pub max_block_size: u16,
    /// The number of the block after 65535.
    pub rollover: u8,
}

/// What the caller owes the transfer. After any but the last three, it waits for a packet or the deadline.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    SendOptions(Vec<u8>),
    SendBlocks(Range<u64>),
    Wait,
    Done,
    /// UEFI asks for the size, aborts, and then asks for the file. Nothing has failed.
    SizeProbed,
    Failed(Interruption),
}

pub struct Transfer {
    size: u64,
    block_size: u64,
    window: u64,
    rollover: u64,
    fixed_timeout: Option<Duration>,
    /// Emptied once the client has acknowledged them.
    options: Vec<TransferOption>,
    acknowledged: u64,
    sent: u64,
    retries: u32,
    last_progress: Duration,
    deadline: Duration,
}

impl Transfer {
    pub const MAX_WINDOW: usize = 32;

    pub fn start(request: &ReadRequest, size: u64, limits: Limits, now: Duration) -> (Self, Step) {
        let mut transfer = Self {
            size,
            block_size: 512,
            window: 1,
            rollover: limits.rollover.into(),
            fixed_timeout: None,
            options: Vec::new(),
            acknowledged: 0,
            sent: 0,
            retries: 0,
            last_progress: now,
            deadline: now,
        };
        // Clients reject an option that they did not ask for, and a value above their own.
        for &TransferOption { option, value } in &request.options {
            let value = match (option, value) {
                (OptionType::BlockSize, 8..) => {
                    let overhead = if limits.is_ipv6 { OVERHEAD_V6 } else { OVERHEAD_V4 };
                    let largest =
                        limits.max_block_size.min(limits.path_mtu.saturating_sub(overhead)).max(512);
                    transfer.block_size = value.min(largest.into());
                    transfer.block_size
                }
                (OptionType::WindowSize, 1..) => {
                    transfer.window = value.min(Self::MAX_WINDOW as u64);
                    transfer.window
                }
                (OptionType::Timeout, 1..=255) => {
                    transfer.fixed_timeout.insert(Duration::from_secs(value)).as_secs()
                }
                (OptionType::TransferSize, _) => size,
                _ => continue,
            };
            transfer.options.push(TransferOption { option, value });
        }
        let step = transfer.send(now);
        (transfer, step)
    }

    pub fn deadline(&self) -> Duration {
        self.deadline
    }

    pub fn block_size(&self) -> usize {
        self.block_size as usize
    }

    pub fn bytes_acknowledged(&self) -> u64 {
        (self.acknowledged * self.block_size).min(self.size)
    }

    /// Which bytes of the file `blocks` hold. Every block but the file's last is full.
    pub fn bytes_of(&self, blocks: &Range<u64>) -> Range<u64> {
        (blocks.start - 1) * self.block_size..((blocks.end - 1) * self.block_size).min(self.size)
    }

    pub fn data_header(&self, block: u64) -> [u8; DATA_HEADER_LEN] {
        let ([high, low], [number_high, number_low]) =
            (Opcode::Data.as_bytes(), self.wire_number(block).to_be_bytes());
        [high, low, number_high, number_low]
    }

    fn wire_number(&self, block: u64) -> u16 {
        block.checked_sub(self.rollover).map_or(0, |past| past % (0x1_0000 - self.rollover) + self.rollover)
            as u16
    }

    /// A file that fills its blocks ends with an empty one.
    fn last_block(&self) -> u64 {
        self.size / self.block_size + 1
    }

    fn send(&mut self, now: Duration) -> Step {
        let backoff = || (FIRST_TIMEOUT * (1 << self.retries.min(8))).min(LONGEST_TIMEOUT);
        self.deadline = (now + self.fixed_timeout.unwrap_or_else(backoff)).min(self.last_progress + PATIENCE);
        if !self.options.is_empty() {
            return Step::SendOptions(Packet::Oack(self.options.clone()).serialize().unwrap_or_default());
        }
        self.sent = (self.acknowledged + self.window).min(self.last_block());
        Step::SendBlocks(self.acknowledged + 1..self.sent + 1)
    }

    pub fn handle_packet(&mut self, datagram: &[u8], now: Duration) -> Step {
        match *datagram {
            [0, 4, high, low, ..] => self.handle_ack(u16::from_be_bytes([high, low]), now),
            [0, 5, ..] if self.options.iter().any(|asked| asked.option == OptionType::TransferSize) => {
                Step::SizeProbed
            }
            [0, 5, high, low, ..] => Step::Failed(Interruption::ClientError(u16::from_be_bytes([high, low]))),
            _ => Step::Wait,
        }
    }

    fn handle_ack(&mut self, number: u16, now: Duration) -> Step {
        match (self.acknowledged..=self.sent).rfind(|&block| self.wire_number(block) == number) {
            Some(block) if block == self.last_block() => {
                self.acknowledged = block;
                Step::Done
            }
            Some(block) if block > self.acknowledged || !self.options.is_empty() => {
                self.options.clear();
                (self.acknowledged, self.retries, self.last_progress) = (block, 0, now);
                self.send(now)
            }
            // Answering a repeated ACK with data would double every later packet (RFC 1123 §4.2.3.1). In a
            // window it may mean that the first block was lost, so it brings the timer forward instead.
            Some(_) if self.window > 1 => {
                self.deadline = self.deadline.min(now + GAP_TIMEOUT);
                Step::Wait
            }
            _ => Step::Wait,
        }
    }

    pub fn handle_timeout(&mut self, now: Duration) -> Step {
        if now < self.deadline {
            return Step::Wait;
        }
        if now >= self.last_progress + PATIENCE {
            return Step::Failed(Interruption::Silence);
        }
        self.retries += 1;
        self.send(now)
    }
}
