//! Asking this machine's own BMC for its addresses, through the kernel's IPMI device. It only reads.
#![allow(unsafe_code)]

use std::fs::File;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};

use nix::poll::{PollFd, PollFlags, poll};
use rackboot_contract::hardware::{Features, feature, known};
use rackboot_contract::model::Mac;

use super::tree::shown;

/// Network functions and commands, and parameters of the last (IPMI 2.0 §20.1, §23.2).
const GET_DEVICE_ID: (u8, u8) = (0x06, 0x01);
const GET_LAN_PARAMETER: (u8, u8) = (0x0c, 0x02);
const IP_ADDRESS: u8 = 3;
const MAC_ADDRESS: u8 = 5;
const PATIENCE_MS: u16 = 3000;

// These four are the structures of <linux/ipmi.h>.
#[repr(C)]
struct Address {
    kind: libc::c_int,
    channel: libc::c_short,
    lun: u8,
}

#[repr(C)]
struct Message {
    function: u8,
    command: u8,
    length: u16,
    data: *mut u8,
}

#[repr(C)]
struct Request {
    address: *mut Address,
    address_len: libc::c_uint,
    id: libc::c_long,
    message: Message,
}

#[repr(C)]
struct Reply {
    kind: libc::c_int,
    request: Request,
}

nix::ioctl_read!(send_command, b'i', 13, Request);
nix::ioctl_readwrite!(receive_message, b'i', 11, Reply);

/// The answer, after its completion code.
fn ask((function, command): (u8, u8), data: &[u8]) -> Option<Vec<u8>> {
    // Opened anew each time, so that a late answer is never taken for the next one.
    let device = File::open("/dev/ipmi0").ok()?;
    let (mut address, mut buffer) = (Address { kind: 0x0c, channel: 0x0f, lun: 0 }, [0; 64]);
    buffer[..data.len()].copy_from_slice(data);
    let message = Message { function, command, length: data.len() as u16, data: buffer.as_mut_ptr() };
    let mut request =
        Request { address: &raw mut address, address_len: size_of::<Address>() as _, id: 1, message };
    // SAFETY: the request points at `address` and `buffer`, which outlive the call and have the stated lengths.
    unsafe { send_command(device.as_raw_fd(), &mut request) }.ok()?;
    poll(&mut [PollFd::new(device.as_fd(), PollFlags::POLLIN)], PATIENCE_MS)
        .ok()
        .filter(|&ready| ready > 0)?;
    request.message.length = 64;
    let mut reply = Reply { kind: 0, request };
    // SAFETY: likewise; the kernel writes no more than those lengths.
    unsafe { receive_message(device.as_raw_fd(), &mut reply) }.ok()?;
    Some(buffer.get(..reply.request.message.length.into())?.strip_prefix(&[0])?.into())
}

pub fn collect(features: &mut Features) {
    let Some([_, _, major, minor, ..]) =
        ask(GET_DEVICE_ID, &[]).as_deref().and_then(<[u8]>::first_chunk::<5>).copied()
    else {
        return;
    };
    features.set(feature::BMC, vec![("ipmi_firmware", Some(format!("{}.{minor:02x}", major & 0x7f)))]);
    let interface = |channel: u8| {
        let parameter = |number| Some(ask(GET_LAN_PARAMETER, &[channel, number, 0, 0])?.get(1..)?.to_vec());
        let mac = Some(Mac(*parameter(MAC_ADDRESS)?.first_chunk()?)).filter(|mac| mac.is_unicast())?;
        let ip = parameter(IP_ADDRESS).and_then(|bytes| Some(Ipv4Addr::from(*bytes.first_chunk::<4>()?)));
        ip.is_none_or(|ip| !ip.is_link_local()).then_some((ip.filter(|ip| !ip.is_unspecified()), mac))
    };
    let mut interfaces: Vec<_> = (1..=11).filter_map(interface).collect();
    interfaces.sort_by_key(|(ip, _)| ip.is_none());
    let described =
        interfaces.iter().map(|&(ip, mac)| known(vec![("mac", Some(mac.to_string())), ("ip", shown(ip))]));
    features.set_instances(feature::BMC_INTERFACES, (!interfaces.is_empty()).then(|| described.collect()));
}
