//! One machine's network stack, and the way its firmware waits on it.

use std::cell::{RefCell, RefMut};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::net::Ipv4Addr;
use std::task::Poll;
use std::time::{Duration, Instant};

use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::phy::{self, DeviceCapabilities};
use smoltcp::socket::{AnySocket, tcp, udp};
use smoltcp::wire::{EthernetAddress, IpEndpoint, Ipv4Cidr};

use crate::cable::MAX_FRAME;
use crate::frames;

pub struct Nic(RefCell<Stack>);

pub struct Stack {
    interface: Interface,
    sockets: SocketSet<'static>,
    pub queues: Queues,
    pub dhcp_replies: VecDeque<Vec<u8>>,
    /// Every frame that arrived before this time has been handled. Timeouts are judged by it rather than by
    /// the clock, so that a reply which waited for the simulator does not count as late.
    pub heard_until: Instant,
    /// When the firmware's present wait ends.
    deadline: Option<Instant>,
    last_port: u16,
}

impl Nic {
    pub fn new(mac: EthernetAddress, random_seed: u64) -> Self {
        let (mut config, mut queues, now) = (Config::new(mac.into()), Queues::default(), Instant::now());
        config.random_seed = random_seed;
        Self(RefCell::new(Stack {
            interface: Interface::new(config, &mut queues, now.into()),
            sockets: SocketSet::new(Vec::new()),
            queues,
            dhcp_replies: VecDeque::new(),
            heard_until: now,
            deadline: None,
            last_port: 1024,
        }))
    }

    pub fn stack(&self) -> RefMut<'_, Stack> {
        self.0.borrow_mut()
    }

    /// Tries `check` after each frame until it yields something, or the deadline passes.
    pub async fn wait<T>(
        &self,
        deadline: Instant,
        mut check: impl FnMut(&mut Stack) -> Option<T>,
    ) -> Option<T> {
        poll_fn(|_| {
            let stack = &mut *self.stack();
            let found = check(stack);
            let is_over = found.is_some() || deadline <= stack.heard_until;
            stack.deadline = (!is_over).then_some(deadline);
            if is_over { Poll::Ready(found) } else { Poll::Pending }
        })
        .await
    }

    pub async fn sleep(&self, time: Duration) {
        self.wait(Instant::now() + time, |_| None::<()>).await;
    }

    pub fn bind(&self) -> Udp<'_> {
        // The firmware reads after every frame, so little room is needed.
        let buffer = || udp::PacketBuffer::new(vec![udp::PacketMetadata::EMPTY; 8], vec![0; 2 * MAX_FRAME]);
        let mut socket = udp::Socket::new(buffer(), buffer());
        let mut stack = self.stack();
        socket.bind(stack.fresh_port()).expect("a new socket binds");
        Socket { nic: self, handle: stack.sockets.add(socket), kind: PhantomData }
    }

    pub fn connect(&self, mut socket: tcp::Socket<'static>, server: IpEndpoint) -> Tcp<'_> {
        let stack = &mut *self.stack();
        let port = stack.fresh_port();
        socket.connect(stack.interface.context(), server, port).expect("a new socket connects");
        Socket { nic: self, handle: stack.sockets.add(socket), kind: PhantomData }
    }
}

impl Stack {
    pub fn address(&self) -> Option<Ipv4Addr> {
        self.interface.ipv4_addr()
    }

    /// Also forgets the neighbours, as each stage of a boot starts without them.
    pub fn set_address(&mut self, address: Option<Ipv4Cidr>) {
        self.interface.update_ip_addrs(|addresses| {
            addresses.clear();
            addresses.extend(address.map(Into::into));
        });
    }

    pub fn receive(&mut self, frame: Vec<u8>, now: Instant) {
        if let Some(message) = frames::dhcp_payload(&frame) {
            self.dhcp_replies.push_back(message.to_vec());
        } else {
            self.queues.incoming = Some(frame);
            self.interface.poll_ingress_single(now.into(), &mut self.queues, &mut self.sockets);
        }
    }

    pub fn transmit(&mut self) {
        self.interface.poll(Instant::now().into(), &mut self.queues, &mut self.sockets);
    }

    /// When the firmware or the stack next has something to do, if no frame comes.
    pub fn next_alarm(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let delay = self.interface.poll_delay(now.into(), &self.sockets);
        delay.map(|delay| now + delay.into()).into_iter().chain(self.deadline).min()
    }

    fn fresh_port(&mut self) -> u16 {
        self.last_port += 1;
        self.last_port
    }
}

/// A socket that leaves the stack, without a word to its peer, when it is dropped.
pub struct Socket<'a, Kind> {
    nic: &'a Nic,
    handle: SocketHandle,
    kind: PhantomData<Kind>,
}

pub type Tcp<'a> = Socket<'a, tcp::Socket<'static>>;
pub type Udp<'a> = Socket<'a, udp::Socket<'static>>;

impl<Kind: AnySocket<'static>> Socket<'_, Kind> {
    pub fn with<T>(&self, work: impl FnOnce(&mut Kind) -> T) -> T {
        work(self.nic.stack().sockets.get_mut(self.handle))
    }

    pub async fn wait<T>(
        &self,
        deadline: Instant,
        mut check: impl FnMut(&mut Kind) -> Option<T>,
    ) -> Option<T> {
        self.nic.wait(deadline, |stack| check(stack.sockets.get_mut(self.handle))).await
    }
}

impl<Kind> Drop for Socket<'_, Kind> {
    fn drop(&mut self) {
        self.nic.stack().sockets.remove(self.handle);
    }
}

impl Udp<'_> {
    pub fn send(&self, datagram: &[u8], peer: IpEndpoint) {
        self.with(|socket| socket.send_slice(datagram, peer)).expect("room for all tries of one datagram");
        self.nic.stack().transmit();
    }

    pub async fn receive(&self, deadline: Instant) -> Option<(Vec<u8>, IpEndpoint)> {
        self.wait(deadline, |socket| socket.recv().ok().map(|(bytes, from)| (bytes.to_vec(), from.endpoint)))
            .await
    }
}

#[derive(Default)]
pub struct Queues {
    incoming: Option<Vec<u8>>,
    pub outgoing: Vec<Vec<u8>>,
}

pub struct Arrived(Vec<u8>);
pub struct Outbox<'a>(&'a mut Vec<Vec<u8>>);

impl phy::Device for Queues {
    type RxToken<'a> = Arrived;
    type TxToken<'a> = Outbox<'a>;

    fn receive(&mut self, _: smoltcp::time::Instant) -> Option<(Arrived, Outbox<'_>)> {
        Some((Arrived(self.incoming.take()?), Outbox(&mut self.outgoing)))
    }

    fn transmit(&mut self, _: smoltcp::time::Instant) -> Option<Outbox<'_>> {
        Some(Outbox(&mut self.outgoing))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.max_transmission_unit = MAX_FRAME;
        capabilities
    }
}

impl phy::RxToken for Arrived {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl phy::TxToken for Outbox<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, write: F) -> R {
        let mut frame = vec![0; length];
        let result = write(&mut frame);
        self.0.push(frame);
        result
    }
}
