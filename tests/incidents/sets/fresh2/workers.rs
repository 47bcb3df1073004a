// A paced producer feeds a bounded channel, whose consumers share it under a mutex.
include!("../../programs/span.rs");

use std::sync::{mpsc, Arc, Mutex};

fn main() {
    let (sender, receiver) = mpsc::sync_channel(16);
    let receiver = Arc::new(Mutex::new(receiver));
    for i in 0..6 {
        let receiver = receiver.clone();
        spawn(format!("worker-{i}"), move || loop {
            let sent_ns = receiver.lock().unwrap().recv().unwrap();
            while now_ns() < sent_ns + 1_000_000 {}
            log_span("request", sent_ns, now_ns());
        });
    }
    loop {
        sender.send(now_ns()).unwrap();
        sleep_ms(120);
    }
}
