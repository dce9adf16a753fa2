use std::net::{IpAddr, Ipv4Addr};

use rackboot_contract::model::Firmware;
use rackboot_netboot::event::{Assignment, BootOffer, Ignored, Interruption, Lookup, Nak, Protocol, Refusal};

use super::*;

const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 11));
pub const SUBJECTS: [Subject; 4] =
    [Subject::Node(1), Subject::Bmc(1), Subject::Mac([2, 0, 0, 0, 1, 1]), Subject::Address(ADDRESS)];

impl History {
    fn record_at(&self, subject: Subject, event: Event, unix_ms: u64) {
        self.queue.lock().push(subject, Entry::new(event, unix_ms));
    }

    fn lines(&self, subject: Subject) -> Vec<(Event, u32)> {
        self.timeline(&[subject])
            .into_iter()
            .map(|(_, entry)| (entry.event.clone(), entry.view(subject).count))
            .collect()
    }
}

fn sent(number: u64) -> Event {
    Event::Sent { protocol: Protocol::Http, file: format!("files/{number}").into(), bytes: number }
}

fn on_disk() -> (History, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (History::new(Database::at(folder.path().join("history.redb"))), folder)
}

/// Every variant of every stored enum, for the format's sample: some in folded timelines, and some in the log.
pub fn write_every_event(database: Database) {
    use {BootOffer::*, Firmware::*, Ignored::*, Protocol::*};
    let file = || Box::<str>::from("files/a");
    let boots = [
        NotAsked,
        TftpLoader(Bios),
        HttpLoader(UefiX64),
        Script,
        ScriptAfterLoop,
        LoaderMissing(UefiIa32),
        TftpLoader(UefiArm64),
        UnsupportedArchitecture(27),
        NotReserved,
        TftpShim(UefiX64),
        HttpShim(UefiArm64),
        ShimMissing(UefiX64),
        OwnDisk { is_over_http: true },
        OfClass { has_url: true },
    ];
    let silences = [
        Malformed,
        NotARequest,
        Bootp,
        NotEthernet,
        UnservedInterface,
        UnknownRelay(ADDRESS),
        UnknownMachine,
        WrongNetwork(ADDRESS),
        NoReservedAddress,
        UnusableReservation(ADDRESS),
        PoolExhausted,
        ChoseOtherServer(ADDRESS),
        NoRecord(ADDRESS),
        LeaseStoreFailing,
        IntentLost,
        Repeated,
        Busy,
        NoIdentity,
        NotBooting,
        UnknownToProxy,
        ChoseOtherServerV6,
        NoAddressAsked,
    ];
    let refusals = {
        use Refusal::*;
        [
            NotFound,
            OutsideServedFolders,
            UnservedAddress,
            NotANode,
            ReadOnly,
            TextMode,
            Unreadable,
            Damaged,
            BadRequest,
            BadRange,
            NotItsOwn,
            NotArmed,
            TemplateFails,
            NotStored,
            BadFacts,
            FactsNotStored,
            Incomplete,
            Optional,
            Garbled,
            LoaderMissing,
            OwnDisk,
            DiffersByArchitecture,
        ]
    };
    let interruptions = [
        Interruption::Silence,
        Interruption::ClientLeft,
        Interruption::ClientError(3),
        Interruption::Unreadable,
    ];
    let mut events = vec![
        Event::Acknowledged(Assignment { address: ADDRESS, boot: Script, omitted_option: Some(119) }),
        Event::Renewed(ADDRESS),
        Event::Informed(ADDRESS),
        Event::Declined(ADDRESS),
        Event::Released(ADDRESS),
        Event::AddressInUse(ADDRESS),
        Event::SizeAsked { protocol: Tftp, file: file() },
        Event::Started { protocol: Http, file: file() },
        Event::Script { protocol: Http, profile: Some(("compute".into(), 6)) },
        Event::ScriptFailed { protocol: Http, cause: file() },
        Event::Ignored { protocol: Dns, reason: Busy },
        Event::Up,
        Event::InstallStarted,
        Event::ProbeScript { protocol: Http },
        Event::FactsReceived,
        Event::Enrolled([2, 0, 0, 0, 0, 0x11]),
        Event::Replaced { old: "SN0".into(), new: "SN1".into() },
        Event::Power("power on: on".into()),
        Event::Proxied(Script),
        Event::KernelLacking { protocol: Tftp, architecture: "arm64".into() },
        Event::TookAddress("2001:db8::11".parse().unwrap()),
    ];
    events.extend(
        boots.map(|boot| Event::Offered(Assignment { address: ADDRESS, boot, omitted_option: None })),
    );
    events.extend(
        [Nak::HasOtherAddress(ADDRESS), Nak::Taken, Nak::NotOffered, Nak::WrongNetwork]
            .map(|reason| Event::Nak { wanted: ADDRESS, reason }),
    );
    events.extend(silences.map(|reason| Event::Ignored { protocol: Dhcp, reason }));
    events.extend(Lookup::ALL.map(|result| Event::Lookup { name: "n1".into(), result }));
    events.extend(interruptions.map(|reason| Event::Interrupted {
        protocol: Tftp,
        file: file(),
        bytes: 7,
        reason,
    }));
    events.extend(refusals.map(|reason| Event::Refused { protocol: Http, file: file(), reason }));

    let history = History::new(database);
    (1_800_000_000_000..).zip(events).for_each(|(time, event)| history.record_at(SUBJECTS[0], event, time));
    for min_log_bytes in [0, usize::MAX] {
        history.stored.lock().file.min_log_bytes = min_log_bytes;
        for (subject, time) in SUBJECTS
            .into_iter()
            .flat_map(|subject| [(subject, 1_800_000_001_000), (subject, 1_800_000_002_000)])
        {
            history.record_at(subject, sent(min_log_bytes as u64), time);
            history.flush(true, None, |_| ()).unwrap();
        }
    }
}

#[test]
fn repeats_fold_alike_in_memory_in_the_log_and_in_a_record() {
    let events = [1, 1, 2, 1, 2, 1, 3, 2];
    for (flush_every, min_log_bytes) in [(100, usize::MAX), (1, usize::MAX), (1, 0), (3, 0)] {
        let (history, _folder) = on_disk();
        history.stored.lock().file.min_log_bytes = min_log_bytes;
        for (time, number) in (1..).zip(events) {
            history.record_at(SUBJECTS[0], sent(number), time);
            if time % flush_every == 0 {
                history.flush(false, None, |_| ()).unwrap();
            }
        }
        assert_eq!(history.lines(SUBJECTS[0]), [(sent(2), 2), (sent(1), 4), (sent(3), 1), (sent(2), 1)]);
        assert_eq!(
            history
                .latest(SUBJECTS)
                .into_iter()
                .map(|(subject, entry)| (subject, entry.unix_ms))
                .collect::<Vec<_>>(),
            [(SUBJECTS[0], 8)]
        );
    }
}

#[test]
fn a_clock_that_steps_back_keeps_the_order() {
    let (history, _folder) = on_disk();
    [(1, 5000), (2, 10), (3, 20)]
        .into_iter()
        .for_each(|(number, time)| history.record_at(SUBJECTS[0], sent(number), time));
    assert_eq!(history.lines(SUBJECTS[0]), [1, 2, 3].map(|number| (sent(number), 1)));
}

#[test]
fn noise_and_strangers_are_bounded_and_evict_no_node() {
    let (history, folder) = on_disk();
    history.stored.lock().file.min_log_bytes = 16 * 1024;
    let (quiet, noisy) = (Subject::Node(1), Subject::Node(2));
    let stranger = |number: u64| Subject::Mac(number.to_be_bytes()[2..].try_into().unwrap());
    history.record_at(quiet, sent(0), 0);
    for number in 0..150_000 {
        history.record_at(noisy, sent(number), number);
        history.record_at(stranger(number), Event::Renewed(ADDRESS), number);
        if number % 1000 == 999 {
            assert!(history.queue.lock().len() <= 1001 + 64);
            history.flush(number % 10_000 == 9999, None, |_| ()).unwrap();
        }
    }
    assert_eq!(history.lines(quiet), [(sent(0), 1)]);
    assert_eq!((history.lines(noisy).len(), history.lines(noisy).pop()), (128, Some((sent(149_999), 1))));
    let kept = history.latest((0..150_000).map(stranger));
    assert!(
        (32_768..50_000).contains(&kept.len()) && kept.contains_key(&stranger(149_999)),
        "{}",
        kept.len()
    );
    assert!(std::fs::metadata(folder.path().join("history.redb")).unwrap().len() < 10 << 20);
}

#[test]
fn a_removed_node_s_timeline_goes_when_its_shard_is_folded() {
    let (history, _folder) = on_disk();
    history.stored.lock().file.min_log_bytes = 0;
    history.record_at(SUBJECTS[0], sent(1), 1);
    history.flush(true, Some(&Inventory::default()), |_| ()).unwrap();
    assert_eq!(history.lines(SUBJECTS[0]), []);
}
