// feed publisher|subscriber PORT: prices over TCP, to a subscriber that stops reading at times.
include!("../../programs/span.rs");

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::io::AsRawFd;

extern "C" {
    fn setsockopt(fd: i32, level: i32, name: i32, value: *const i32, size: u32) -> i32;
}
const SOL_SOCKET: i32 = 1;
const SO_RCVBUF: i32 = 8;

#[inline(never)]
fn publish_tick(subscriber: &mut TcpStream) -> bool {
    let start_ns = now_ns();
    let sent = subscriber.write_all(&[0; 65536]).is_ok();
    log_span("wait", start_ns, now_ns());
    sent
}

#[inline(never)]
fn recompute_risk() {
    let end_ns = now_ns() + 900_000_000;
    while now_ns() < end_ns {
        for i in 0..100_000 {
            std::hint::black_box(i);
        }
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let address = format!("127.0.0.1:{}", arguments[2]);
    if arguments[1] == "publisher" {
        for subscriber in TcpListener::bind(address).unwrap().incoming() {
            let mut subscriber = subscriber.unwrap();
            spawn("publish".into(), move || {
                while publish_tick(&mut subscriber) {
                    sleep_ms(1);
                }
            });
        }
        return;
    }
    let mut publisher = TcpStream::connect(address).unwrap();
    // Left alone, the buffer grows until it holds most of a pause.
    unsafe { setsockopt(publisher.as_raw_fd(), SOL_SOCKET, SO_RCVBUF, &200_000, 4) };
    loop {
        for _ in 0..600 {
            publisher.read_exact(&mut [0; 65536]).unwrap();
        }
        recompute_risk();
    }
}
