//! UEFI firmware's TFTP client, which behaves as EDK2's Mtftp4Dxe does.

use std::time::{Duration, Instant};

use smoltcp::wire::IpEndpoint;
use tftpd::{ErrorCode, OptionType, Packet, TransferOption};

use super::{Failure, Firmware, Lease, Outcome, expect_equal, expect_next};
use crate::Stage;
use crate::nic::Udp;

/// PXEBC_MTFTP_TIMEOUT and PXEBC_MTFTP_RETRIES, which hold for each packet sent.
const TIMEOUT: Duration = Duration::from_secs(4);
const TRIES: u32 = 6;
const BLOCK_SIZE: TransferOption = TransferOption { option: OptionType::BlockSize, value: 1468 };
const WINDOW_SIZE: TransferOption = TransferOption { option: OptionType::WindowSize, value: 4 };
const FILE_SIZE: TransferOption = TransferOption { option: OptionType::TransferSize, value: 0 };

pub async fn fetch_loader(firmware: &Firmware, lease: &Lease) -> Outcome {
    probe_size(firmware, lease).await?;
    download(firmware, lease).await
}

async fn probe_size(firmware: &Firmware, lease: &Lease) -> Outcome {
    let mut transfer = Transfer::request(firmware, lease, vec![FILE_SIZE, BLOCK_SIZE, WINDOW_SIZE]);
    let size = match transfer.receive().await? {
        Packet::Oack(options) => value_of(&options, OptionType::TransferSize),
        _ => None,
    };
    transfer.send(&Packet::Error { code: ErrorCode::RefusedOption, msg: "User aborted the transfer".into() });
    expect_equal("the loader's size", size, Some(firmware.files.loader.len()))
}

async fn download(firmware: &Firmware, lease: &Lease) -> Outcome {
    let mut transfer = Transfer::request(firmware, lease, vec![BLOCK_SIZE, WINDOW_SIZE]);
    let mut rest = firmware.files.loader.as_slice();
    let (mut block_size, mut window_size) = (512, 1);
    let (mut received, mut acknowledged) = (0u16, 0u16);
    loop {
        match transfer.receive().await? {
            Packet::Oack(options) if received == 0 => {
                block_size = value_of(&options, OptionType::BlockSize).unwrap_or(block_size);
                window_size = value_of(&options, OptionType::WindowSize).unwrap_or(window_size);
            }
            Packet::Oack(_) => continue,
            Packet::Data { block_num, data } if block_num == received + 1 => {
                expect_next(&mut rest, &data, "the loader")?;
                received = block_num;
                if data.len() < block_size {
                    transfer.send(&Packet::Ack(received));
                    return expect_equal("the length of the loader's missing end", rest.len(), 0);
                }
                if usize::from(received - acknowledged) < window_size {
                    continue;
                }
                firmware.pass(Stage::MidTftp).await;
            }
            // Each block out of order gets an acknowledgement of its own.
            Packet::Data { .. } => {}
            other => return Err(Failure::Wrong(format!("TFTP answered {other:?}"))),
        }
        transfer.send(&Packet::Ack(received));
        acknowledged = received;
    }
}

fn value_of(options: &[TransferOption], kind: OptionType) -> Option<usize> {
    options.iter().find(|option| option.option == kind).map(|option| option.value as usize)
}

struct Transfer<'a> {
    socket: Udp<'a>,
    server: IpEndpoint,
    has_answered: bool,
    last_sent: Vec<u8>,
    tries: u32,
    deadline: Instant,
}

impl<'a> Transfer<'a> {
    fn request(firmware: &'a Firmware, lease: &Lease, options: Vec<TransferOption>) -> Self {
        let mut transfer = Self {
            socket: firmware.nic.bind(),
            server: (lease.next_server, 69).into(),
            has_answered: false,
            last_sent: Vec::new(),
            tries: 0,
            deadline: Instant::now(),
        };
        transfer.send(&Packet::Rrq { filename: lease.boot_file.clone(), mode: "octet".into(), options });
        transfer
    }

    fn send(&mut self, packet: &Packet) {
        self.last_sent = packet.serialize().expect("a TFTP packet");
        self.tries = 0;
        self.send_last();
    }

    fn send_last(&mut self) {
        self.socket.send(&self.last_sent, self.server);
        self.tries += 1;
        self.deadline = Instant::now() + TIMEOUT;
    }

    /// The next packet from the port that answered first.
    async fn receive(&mut self) -> Outcome<Packet> {
        loop {
            match self.socket.receive(self.deadline).await {
                Some((datagram, sender)) if !self.has_answered || sender == self.server => {
                    (self.server, self.has_answered) = (sender, true);
                    return Packet::deserialize(&datagram)
                        .map_err(|error| Failure::Wrong(format!("a malformed TFTP packet: {error}")));
                }
                Some(_) => {}
                None if self.tries < TRIES => self.send_last(),
                None => return Err(Failure::GaveUp("TFTP")),
            }
        }
    }
}
