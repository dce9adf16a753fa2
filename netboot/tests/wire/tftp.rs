//! TFTP transfers, packet by packet.

use std::collections::VecDeque;
use std::time::Duration;

use rackboot_netboot::event::{Ignored, Interruption, Refusal};
use rackboot_netboot::tftp::{Limits, ReadRequest, Step, Transfer, error_packet};

pub const ETHERNET: Limits = Limits { path_mtu: 1500, is_ipv6: false, max_block_size: 65_464, rollover: 0 };
const START: Duration = Duration::ZERO;

/// `options` has spaces where the packet has NULs.
fn start(options: &str, size: u64, limits: Limits) -> (Transfer, Step) {
    let request = format!("\0\x01name octet {options}").replace(' ', "\0");
    Transfer::start(&ReadRequest::parse(request.as_bytes()).unwrap(), size, limits, START)
}

fn oack(options: &str) -> Step {
    Step::SendOptions(format!("\0\x06{options} ").replace(' ', "\0").into())
}

fn ack(transfer: &mut Transfer, number: u16) -> Step {
    transfer.handle_packet(&[[0, 4], number.to_be_bytes()].concat(), START)
}

#[test]
fn t1_an_abort_is_a_failure_only_after_the_size_is_taken() {
    let (mut transfer, step) = start("tsize 0 ", 5_000_000_000, ETHERNET);
    assert_eq!(step, oack("tsize 5000000000"));
    ack(&mut transfer, 0);
    assert_eq!(
        transfer.handle_packet(b"\0\x05\0\x03full\0", START),
        Step::Failed(Interruption::ClientError(3))
    );
}

#[test]
fn t2_only_requested_options_are_acknowledged() {
    assert_eq!(start("", 2000, ETHERNET).1, Step::SendBlocks(1..2));
    assert_eq!(
        start("multicast  blksize 0 timeout 256 windowsize -1 ", 2000, ETHERNET).1,
        Step::SendBlocks(1..2)
    );
    assert_eq!(start("TIMEOUT 3 unknown 1 BlkSize 1024", 2000, ETHERNET).1, oack("timeout 3 blksize 1024"));
}

#[test]
fn t3_the_block_size_is_lowered_to_fit_and_never_raised() {
    let jumbo = Limits { path_mtu: 9000, ..ETHERNET };
    for (asked, limits, granted) in [
        (99_999, ETHERNET, 1468),
        (65_464, jumbo, 8968),
        (1468, Limits { max_block_size: 1024, ..jumbo }, 1024),
        (64, jumbo, 64),
    ] {
        assert_eq!(start(&format!("blksize {asked} "), 0, limits).1, oack(&format!("blksize {granted}")));
    }
}

#[test]
fn t4_block_numbers_wrap_while_offsets_go_on() {
    for (rollover, after_wrap) in [(0, 0), (1, 1)] {
        let (mut transfer, _) = start("", 512 * 70_000, Limits { rollover, ..ETHERNET });
        (1..65_535).for_each(|number| drop(ack(&mut transfer, number)));
        assert_eq!(ack(&mut transfer, 65_535), Step::SendBlocks(65_536..65_537));
        assert_eq!(
            (transfer.data_header(65_536), transfer.bytes_of(&(65_536..65_537)).start),
            ([0, 3, 0, after_wrap], 512 * 65_535)
        );
        assert_eq!(ack(&mut transfer, after_wrap.into()), Step::SendBlocks(65_537..65_538));
    }
}

#[test]
fn t5_a_window_is_capped_and_resumes_after_the_last_acknowledged_block() {
    assert_eq!(start("windowsize 65535 ", 0, ETHERNET).1, oack("windowsize 32"));
    let (mut transfer, _) = start("windowsize 4 ", 512 * 9 + 1, ETHERNET);
    assert_eq!(ack(&mut transfer, 0), Step::SendBlocks(1..5));
    assert_eq!(ack(&mut transfer, 2), Step::SendBlocks(3..7));
    assert_eq!(ack(&mut transfer, 2), Step::Wait);
    assert_eq!(transfer.handle_timeout(Duration::from_millis(50)), Step::SendBlocks(3..7));
    assert_eq!(
        [ack(&mut transfer, 9), ack(&mut transfer, 6), ack(&mut transfer, 10)],
        [Step::Wait, Step::SendBlocks(7..11), Step::Done]
    );
}

#[test]
fn t8_a_name_is_bytes() {
    let path = |request: &[u8]| ReadRequest::parse(request).unwrap().path;
    assert_eq!(path(b"\0\x01ipxe/snponly.efi\xff\0octet\0").as_bytes(), b"ipxe/snponly.efi");
    assert_eq!(&*path(b"\0\x01caf\xe9\x1b[2J\0OCTET").printable(), r"caf\xe9\x1b[2J");
}

#[test]
fn t9_a_repeated_ack_sends_nothing() {
    let (mut transfer, _) = start("", 5000, ETHERNET);
    assert_eq!(ack(&mut transfer, 1), Step::SendBlocks(2..3));
    assert_eq!([ack(&mut transfer, 1), ack(&mut transfer, 0)], [Step::Wait, Step::Wait]);
    assert_eq!(transfer.deadline(), Duration::from_millis(500));
}

#[test]
fn t10_a_file_that_fills_its_blocks_ends_with_an_empty_one() {
    let (mut transfer, _) = start("", 512, ETHERNET);
    assert_eq!((ack(&mut transfer, 1), transfer.bytes_of(&(2..3))), (Step::SendBlocks(2..3), 512..512));
    assert_eq!(ack(&mut transfer, 2), Step::Done);
}

#[test]
fn a_silent_client_is_retried_at_its_own_timeout_and_then_given_up() {
    let (mut transfer, first) = start("timeout 7 ", 512, ETHERNET);
    for second in [7, 14, 21, 28] {
        assert_eq!(transfer.deadline().as_secs(), second);
        assert_eq!(transfer.handle_timeout(transfer.deadline()), first);
    }
    assert_eq!(
        [transfer.deadline(), start("timeout 255 ", 512, ETHERNET).0.deadline()],
        [Duration::from_secs(30); 2]
    );
    assert_eq!(transfer.handle_timeout(transfer.deadline()), Step::Failed(Interruption::Silence));
}

#[test]
fn writes_and_text_mode_are_refused_and_an_error_names_no_path() {
    let refusal = |request: &[u8]| ReadRequest::parse(request).map(|request| request.refusal);
    assert_eq!(refusal(b"\0\x02name\0octet\0"), Ok(Some(Refusal::ReadOnly)));
    assert_eq!(refusal(b"\0\x01name\0netascii\0"), Ok(Some(Refusal::TextMode)));
    assert_eq!(
        [refusal(b"\0\x01name"), refusal(b"\0\x04\0\x01")],
        [Err(Ignored::Malformed), Err(Ignored::NotARequest)]
    );
    assert_eq!(error_packet(Refusal::NotFound), b"\0\x05\0\x01no such file\0");
}

#[test]
fn every_byte_arrives_once_over_a_link_that_loses_and_repeats() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (size, block_size, window) = (random.u64(..20_000), random.u64(8..600), random.u64(1..9));
        let (mut transfer, mut step) =
            start(&format!("blksize {block_size} windowsize {window} "), size, ETHERNET);
        let (mut now, mut acks, mut received, mut last, mut in_window, mut sent) =
            (START, VecDeque::new(), 0, 0u64, 0, 0);
        let mut copies = || [0, 2].get(random.usize(..30)).copied().unwrap_or(1);
        while step != Step::Done {
            match &step {
                Step::SendOptions(_) => acks.extend(std::iter::repeat_n(0, copies())),
                Step::SendBlocks(blocks) => {
                    for block in blocks
                        .clone()
                        .inspect(|_| sent += 1)
                        .flat_map(|block| std::iter::repeat_n(block, copies()))
                        .collect::<Vec<_>>()
                    {
                        let (bytes, is_next) = (transfer.bytes_of(&(block..block + 1)), block == last + 1);
                        if is_next {
                            assert_eq!(bytes.start, received, "seed {seed}");
                            (received, last, in_window) = (bytes.end, block, in_window + 1);
                        }
                        // Like UEFI, the client acknowledges every block that is out of order.
                        if !is_next || in_window == window || bytes.end - bytes.start < block_size {
                            acks.extend(std::iter::repeat_n(last as u16, copies()));
                            in_window = 0;
                        }
                    }
                }
                other => assert_eq!(*other, Step::Wait, "seed {seed}"),
            }
            step = match acks.pop_front() {
                Some(number) => transfer.handle_packet(&[[0, 4], number.to_be_bytes()].concat(), now),
                None => {
                    now = transfer.deadline();
                    transfer.handle_timeout(now)
                }
            };
        }
        assert_eq!((received, transfer.bytes_acknowledged()), (size, size), "seed {seed}");
        assert!(sent <= 20 + last * (window + 1), "seed {seed}: {sent} packets for {last} blocks");
    }
}
